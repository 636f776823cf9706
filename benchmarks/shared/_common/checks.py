"""Doing less work must not pass for speed."""


def check(condition, message):
    """Unlike `assert`, it survives `python -O`."""
    if not condition:
        raise AssertionError(message)
