"""Finds the ordinary pytest tests that can serve as benchmarks for a change."""
