"""A session's checkpoints, the after-check and undo."""
