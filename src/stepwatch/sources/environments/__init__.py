"""Private. Interpreters, resolved dependencies and builds."""
