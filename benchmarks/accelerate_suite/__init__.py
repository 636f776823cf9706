"""Benchmarks for loading large models with accelerate, from 0.27 on."""

import os

# For `._common`. It has no __init__.py, or asv would import all of it, needed here or not.
__path__.append(os.path.join(os.path.dirname(__path__[0]), "shared"))
