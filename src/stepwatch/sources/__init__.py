"""Private. A revision in, a runnable folder out."""
