"""Writes that a kill or a power cut leaves whole or absent."""

import os
from pathlib import Path

from sentinel_tui.repo import files


def sync(path: Path | str) -> None:
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)


def write_atomically(path: Path, data: bytes, *, durable: bool = True) -> None:
    """For use under the store's lock. Git passes over the draft, whose name ends in `.lock`."""
    files.write_atomically(path, data, durable=durable, draft=path.with_name(path.name + ".lock"))
