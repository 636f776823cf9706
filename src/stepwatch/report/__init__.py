"""Private. Views of the same records: terminal, JSON, Markdown and the site."""
