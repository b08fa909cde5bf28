"""The shadow history of a working tree, and undo."""
