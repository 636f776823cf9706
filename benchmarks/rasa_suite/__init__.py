"""Benchmarks for the dialogue training of Rasa 2.8 and 3.0."""

import os

# Before any module of the suite imports Rasa or TensorFlow.
os.environ["RASA_TELEMETRY_ENABLED"] = "false"
os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "3")
