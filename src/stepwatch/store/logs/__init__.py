"""Private. Reading the logs: from lines to columns, and the cache of that work."""
