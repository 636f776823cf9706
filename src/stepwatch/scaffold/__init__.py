"""Private. What `stepwatch init` writes, and what it learns of a project first."""
