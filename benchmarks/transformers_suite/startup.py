"""What every script pays before it can call `from_pretrained`."""

from ._common.imports import AFTER_TORCH, QUICK_EXIT, Imports
from ._common.versions import version_with_helpers


class Import(Imports):
    def timeraw_import(self):
        """Beyond torch. The bare import is lazy, so this goes on until a model can be loaded."""
        statement = (
            "import transformers; transformers.MBartForConditionalGeneration.from_pretrained"
        )
        return statement, AFTER_TORCH

    def timeraw_bare_import(self):
        """With nothing loaded, so that it shows if torch comes along."""
        return "import transformers", QUICK_EXIT


version_with_helpers(__name__)
