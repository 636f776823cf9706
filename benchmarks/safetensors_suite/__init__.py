"""Benchmarks for loading weights with safetensors, from 0.2.8 on, on fast and slow storage."""

import os

# For `._common`. It has no __init__.py, or asv would import all of it, needed here or not.
__path__.append(os.path.join(os.path.dirname(__path__[0]), "shared"))
