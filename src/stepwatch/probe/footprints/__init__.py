"""Records which of the project's functions and files an untimed call uses."""
