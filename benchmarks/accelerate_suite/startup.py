"""What every script pays before it loads a model."""

from ._common.imports import AFTER_TORCH, Imports
from ._common.versions import version_with_helpers


class Import(Imports):
    def timeraw_import(self):
        """Beyond torch, which it cannot do without."""
        return "import accelerate", AFTER_TORCH


version_with_helpers(__name__)
