"""Private. Numbers in, numbers out: nothing here knows of files or revisions."""
