"""Benchmarks for the dialogue training of Rasa 2.8 and 3.0."""

import os

# For `._common`. It has no __init__.py, or asv would import all of it, needed here or not.
__path__.append(os.path.join(os.path.dirname(__path__[0]), "shared"))

# Before any module of the suite imports Rasa or TensorFlow.
os.environ["RASA_TELEMETRY_ENABLED"] = "false"
os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "3")
