"""Private. What to measure next, from what has been measured. They know no clock or process."""
