"""On the path while a call is profiled or a training is followed, so that new Pythons join in."""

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
    if "STEPWATCH_STEPS" in os.environ:
        importlib.import_module("stepwatch_probe.training.joining").join()
