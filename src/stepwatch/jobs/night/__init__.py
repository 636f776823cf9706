"""Private. The parts of `stepwatch nightly`."""
