"""Private. Arguments, progress and exit status."""
