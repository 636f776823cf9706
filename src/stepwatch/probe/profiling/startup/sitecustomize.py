"""On the path while a call is profiled, so that each new interpreter joins in."""

import contextlib
import importlib
import os
import sys

sys.path.remove(os.path.dirname(__file__))
_this = sys.modules.pop(__name__)
with contextlib.suppress(ImportError):
    importlib.import_module(__name__)  # The one that this hides.
sys.modules.setdefault(__name__, _this)

with contextlib.suppress(ImportError, SyntaxError):  # The benchmark may start any Python.
    importlib.import_module("stepwatch_probe.profiling.family").join()
