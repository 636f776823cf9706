"""Private. Pure functions that choose what to measure next, with no clock or process."""
