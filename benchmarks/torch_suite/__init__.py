"""Benchmarks for torch: loading a checkpoint that is too large to load at once."""

import os

# For `._common`. It has no __init__.py, or asv would import all of it, needed here or not.
__path__.append(os.path.join(os.path.dirname(__path__[0]), "shared"))
