"""Private. The story of each command."""
