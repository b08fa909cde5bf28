"""A session's spend and its limits."""
