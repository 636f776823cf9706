"""Private. One module for each command, which calls the layers below in order."""
