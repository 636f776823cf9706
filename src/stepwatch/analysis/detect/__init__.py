"""Private. The changes in each series, and their causes."""
