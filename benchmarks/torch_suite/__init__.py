"""Benchmarks for torch: loading a checkpoint that is too large to load at once."""
