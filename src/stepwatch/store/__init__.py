"""Private. Batch logs, and the asv result files derived from them."""
