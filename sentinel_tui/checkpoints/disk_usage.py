"""A running total of the space that a history takes, so that no step has to measure it."""

import math
import os
from contextlib import suppress
from pathlib import Path

_BLOCK_BYTES = 4096
_DIGITS = 20


class DiskUsage:
    """Processes share the total through one file, under the store's lock. Pruning measures it anew."""

    def __init__(self, path: Path) -> None:
        self._path = path
        self._unsaved = 0

    def add_file(self, size: int) -> None:
        self._unsaved += in_whole_blocks(size)

    def total(self) -> int | None:
        """None if it has to be measured."""
        try:
            return int(self._path.read_bytes()) + self._unsaved
        except (OSError, ValueError):
            return None

    def save(self) -> None:
        if self._unsaved:
            total = self.total()
            if total is not None:
                self.reset(total)

    def reset(self, total: int) -> None:
        """Overwrites in place, which needs no free space."""
        with suppress(OSError), open(os.open(self._path, os.O_WRONLY | os.O_CREAT, 0o600), "wb") as file:
            file.write(b"%*d" % (_DIGITS, total))
            file.truncate()
            self._unsaved = 0


def measure(*folders: Path) -> int:
    """The space taken by all files beneath these folders. Files may come and go meanwhile."""
    total = 0
    for folder in folders:
        for parent, _, names in os.walk(folder):
            for name in names:
                with suppress(FileNotFoundError):
                    total += in_whole_blocks(os.lstat(f"{parent}/{name}").st_size)
    return total


def in_whole_blocks(size: int) -> int:
    return math.ceil(size / _BLOCK_BYTES) * _BLOCK_BYTES
