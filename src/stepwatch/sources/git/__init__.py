"""Private. Repositories, their commits and their files."""
