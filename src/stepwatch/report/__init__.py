"""Private. Views of the same records: terminal, JSON and the site."""
