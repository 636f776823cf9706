"""The command that reports growth."""
