"""Private. Which revisions a bisection measures next. See docs/bisecting.md."""
