"""Private. From the rounds of two revisions to a verdict, for measuring and analysis alike."""
