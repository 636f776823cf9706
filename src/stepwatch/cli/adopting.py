"""The commands that set up a project and check a runner."""
