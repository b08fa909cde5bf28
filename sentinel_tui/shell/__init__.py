"""Command text to segments, shapes and effects."""
