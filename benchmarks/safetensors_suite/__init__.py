"""Benchmarks for loading weights with safetensors, from 0.2.8 on, on fast and slow storage."""
