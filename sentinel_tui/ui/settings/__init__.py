"""The user's themes and keys."""
