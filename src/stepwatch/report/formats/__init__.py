"""Private. JSON, Markdown, JUnit and terminal text."""
