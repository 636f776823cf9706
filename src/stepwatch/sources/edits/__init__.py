"""Says which functions and other parts of a project differ between two revisions."""
