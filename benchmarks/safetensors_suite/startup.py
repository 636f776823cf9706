"""What a script pays that only reads a file's header."""

from ._common.imports import QUICK_EXIT, Imports
from ._common.versions import version_with_helpers


class Import(Imports):
    def timeraw_bare_import(self):
        """With nothing loaded, so that it shows if a framework comes along."""
        return "import safetensors", QUICK_EXIT


version_with_helpers(__name__)
