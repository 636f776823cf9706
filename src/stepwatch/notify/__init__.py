"""Private. What is due to each channel, and sending it."""
