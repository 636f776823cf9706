"""Keeps a revision's rounds away from the user's files, and from those of other revisions."""
