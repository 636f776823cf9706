"""What one wheel says about a project, and for which other commits that holds."""
