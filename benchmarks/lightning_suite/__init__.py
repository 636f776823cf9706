"""Benchmarks for Lightning, from 1.5 on, as `pytorch_lightning` or as `lightning.pytorch`."""
