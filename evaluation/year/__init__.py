"""A simulated year of nights: `story` writes it, `world` plays it, and `judge` checks it."""
