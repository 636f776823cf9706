"""Takes the change between two revisions apart, and makes revisions that hold a part of it."""
