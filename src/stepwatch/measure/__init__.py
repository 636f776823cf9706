"""Private. Schedules rounds and owns the child processes."""
