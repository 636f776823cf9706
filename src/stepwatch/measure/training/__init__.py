"""Measure the steps of training scripts, which stay alive and take turns."""
