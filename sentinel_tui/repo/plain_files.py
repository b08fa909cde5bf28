"""Reads a file that may be missing or unreadable, or be a pipe that would never answer."""

import os
from contextlib import suppress


def read_plain_file(path: str, max_bytes: int | None = None) -> bytes:
    """Empty for what is no readable plain file."""
    with suppress(OSError):
        if os.path.isfile(path):
            with open(path, "rb") as file:
                return file.read(max_bytes)
    return b""
