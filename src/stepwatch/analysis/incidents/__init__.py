"""Private. Changes grouped by cause, with their ids and triage."""
