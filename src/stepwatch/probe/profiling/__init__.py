"""The views of a call that explanations are made of. No timed round imports this package."""
