"""stepwatch finds performance regressions along a project's revisions.

The public Python API is what `__all__` names. Every submodule is private and may change.
"""

__version__ = "0.1.0"

__all__ = ["__version__"]
