"""Private. An asv config, read and validated."""
