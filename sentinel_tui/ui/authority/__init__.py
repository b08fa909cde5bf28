"""Who holds what, where it came from, and what was refused."""
