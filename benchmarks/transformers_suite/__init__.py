"""Benchmarks for transformers, from 4.4 on: loading, importing and training."""
