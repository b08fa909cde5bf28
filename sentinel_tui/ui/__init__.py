"""The terminal app: a view of the events of a session. Holds no policy."""
