"""Private. Stock asv's result files: reading them, and deriving them from the logs."""
