"""History from other tools and from exports, turned into logs."""
