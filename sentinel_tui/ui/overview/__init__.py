"""The list of all sessions and loops, and the view of a session in another terminal."""
