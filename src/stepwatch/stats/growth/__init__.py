"""Private. How a cost grows with a size. See docs/deciding.md."""
