"""Private. What a job hands to its reports."""
