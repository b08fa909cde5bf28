"""Remembers what a file held when it last had a given size, inode and times, so that a scan need not read it."""

import os
import struct
from contextlib import suppress
from pathlib import Path

import msgspec

from sentinel_tui.checkpoints.durable import write_atomically

RACY_NANOSECONDS = 2_000_000_000
"""A file this young could change again within one tick of a coarse file system clock."""
_STAMP = struct.Struct("<QQdd")


class StatCache:
    """Each record proves itself, so a lost, stale or damaged cache costs time and nothing else."""

    def __init__(self, path: Path) -> None:
        self._path = path
        self._records: dict[bytes, bytes] = {}
        self._confirmed: dict[bytes, bytes] = {}
        self.unsaved = 0
        with suppress(OSError, msgspec.DecodeError):
            self._records = msgspec.msgpack.decode(path.read_bytes(), type=dict[bytes, bytes])

    def holds(self, status: os.stat_result, sha: bytes) -> bool:
        stamp = _stamp(status)
        if self._records.get(stamp) != sha:
            return False
        self._confirmed[stamp] = sha
        return True

    def remember(self, status: os.stat_result, sha: bytes, read_at: int) -> None:
        stamp = _stamp(status)
        if status.st_ctime_ns < read_at - RACY_NANOSECONDS:
            self._records[stamp] = self._confirmed[stamp] = sha
            self.unsaved += 1
        else:
            self._records.pop(stamp, None)

    def forget_unconfirmed(self) -> None:
        """After a whole scan: drops the records that nothing has matched since the scan before."""
        self._records, self._confirmed = self._confirmed, {}

    def save(self) -> None:
        with suppress(OSError):
            write_atomically(self._path, msgspec.msgpack.encode(self._records))
            self.unsaved = 0


def _stamp(status: os.stat_result) -> bytes:
    return _STAMP.pack(status.st_ino, status.st_size, status.st_mtime, status.st_ctime)
