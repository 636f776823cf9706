"""Seeded stories, played through the real commands with a simulated sampler."""
