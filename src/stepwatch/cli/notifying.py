"""The commands that tell people."""
