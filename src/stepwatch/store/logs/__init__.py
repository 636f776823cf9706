"""Private. Reading the logs: from lines to tables, and the cache of that work."""
