"""Private. From stored rounds to series, changes and incidents."""
