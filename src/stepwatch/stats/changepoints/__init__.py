"""Private. Steps in a series of single values. See docs/deciding.md."""
