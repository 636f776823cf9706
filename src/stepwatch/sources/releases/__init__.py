"""Private. Published releases on a package index."""
