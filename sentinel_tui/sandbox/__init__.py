"""Contains commands: what they can read, write and reach."""
