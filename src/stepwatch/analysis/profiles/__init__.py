"""Private. Why one revision costs more than another."""
