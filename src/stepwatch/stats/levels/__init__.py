"""Fit one row's level at every revision to pairs of values that were taken together."""
