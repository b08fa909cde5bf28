"""Writes that a kill or a power cut leaves whole or absent."""

import os
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

from sentinel_tui.repo import files


def sync(path: Path | str, flush: Callable[[int], None] = files.flush) -> None:
    descriptor = os.open(path, os.O_RDONLY)
    try:
        flush(descriptor)
    finally:
        os.close(descriptor)


def send_to_drive(path: str) -> None:
    """For many files: one `sync` afterwards makes them all last. Another process may have collected the file."""
    with suppress(FileNotFoundError):
        sync(path, os.fsync)


def write_atomically(path: Path, data: bytes, *, durable: bool = True) -> None:
    """For use under the store's lock. Git passes over the draft, whose name ends in `.lock`."""
    files.write_atomically(path, data, durable=durable, draft=path.with_name(path.name + ".lock"))
