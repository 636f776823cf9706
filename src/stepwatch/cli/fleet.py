"""The commands that share work and results between machines."""
