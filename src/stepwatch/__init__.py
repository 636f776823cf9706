"""stepwatch finds performance regressions along a project's revisions.

The public Python API is what `__all__` names. Every submodule is private and may change.
"""

from stepwatch._api import Change, find_changes, load_results
from stepwatch._version import __version__
from stepwatch.errors import StepwatchError

__all__ = ["Change", "StepwatchError", "__version__", "find_changes", "load_results"]
