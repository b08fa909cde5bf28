"""Remembers what a file held when it last had a given size, inode and times, so that a scan need not read it."""

import hashlib
import os
import struct
import zlib
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from stat import S_ISDIR

import msgspec

from sentinel_tui.checkpoints.durable import write_atomically

RACY_NANOSECONDS = 2_000_000_000
"""A file this young could change again within one tick of a coarse file system clock."""
_STAMP = struct.Struct("<QQdd")


class FolderListing:
    """A folder's names, and the stamp of each that is no folder."""

    def __init__(self, location: str) -> None:
        self.names = os.listdir(location)
        self.stamps: list[bytes] = []
        folder = os.open(location, os.O_RDONLY | os.O_DIRECTORY)
        try:
            # Written out in one expression: a scan spends most of its time here.
            self.stamps = [
                b"" if S_ISDIR(each.st_mode) else _STAMP.pack(each.st_ino, each.st_size, each.st_mtime, each.st_ctime)
                for each in [os.lstat(name, dir_fd=folder) for name in self.names]
            ]
        except OSError:  # the scan meets that name again, and deals with it
            pass
        finally:
            os.close(folder)

    def key(self, tree: bytes) -> bytes:
        parts = (tree, *self.stamps, os.fsencode("/".join(self.names)))
        return hashlib.sha1(b"/".join(parts), usedforsecurity=False).digest()


class StatCache:
    """A lost, stale or damaged cache costs time and nothing else."""

    def __init__(self, path: Path) -> None:
        self._path = path
        self._records: dict[bytes, bytes] = {}
        self._confirmed: set[bytes] = set()
        self.unsaved = 0
        with suppress(OSError, msgspec.DecodeError):
            data = path.read_bytes()
            if _checksum(records := memoryview(data)[4:]) == data[:4]:
                self._records = msgspec.msgpack.decode(records, type=dict[bytes, bytes])

    @property
    def is_worth_saving(self) -> bool:
        """Writing a thousand records takes about as long as reading one small file again."""
        return self.unsaved * 1000 > len(self._records)

    def holds(self, status: os.stat_result, sha: bytes) -> bool:
        stamp = _stamp(status)
        if self._records.get(stamp) != sha:
            return False
        self._confirmed.add(stamp)
        return True

    def others(self, listing: FolderListing, tree: bytes) -> list[str] | None:
        """If the folder's plain files are all as in `tree`, the rest of its names."""
        names = self._records.get(key := listing.key(tree))
        if names is None:
            return None
        self._confirmed.update((key, *listing.stamps))
        if not names:
            return []
        return os.fsdecode(names).split("/")

    def remember_folder(self, listing: FolderListing, tree: bytes, plain: Mapping[str, bytes]) -> None:
        """`plain` has the object of each file that needs no further look while its stamp stays the same."""
        if len(listing.stamps) == len(listing.names):
            pairs = zip(listing.names, listing.stamps, strict=True)
            others = [name for name, stamp in pairs if name not in plain or self._records.get(stamp) != plain[name]]
            if len(others) < len(listing.names):
                self._records[key := listing.key(tree)] = os.fsencode("/".join(others))
                self._confirmed.add(key)
                self.unsaved += 1

    def remember(self, status: os.stat_result, sha: bytes, read_at: int) -> None:
        stamp = _stamp(status)
        if status.st_ctime_ns < read_at - RACY_NANOSECONDS:
            self._records[stamp] = sha
            self._confirmed.add(stamp)
            self.unsaved += 1
        else:
            self._records.pop(stamp, None)

    def forget_unconfirmed(self) -> None:
        """After a whole scan: drops the records that nothing has matched since the scan before."""
        confirmed, self._confirmed = self._confirmed, set()
        if len(self._records) > 1.2 * len(confirmed):
            self._records = {key: value for key, value in self._records.items() if key in confirmed}

    def save(self) -> None:
        with suppress(OSError):
            records = msgspec.msgpack.encode(self._records)
            write_atomically(self._path, _checksum(records) + records, durable=False)
            self.unsaved = 0


def _checksum(data: bytes | memoryview) -> bytes:
    return zlib.crc32(data).to_bytes(4)


def _stamp(status: os.stat_result) -> bytes:
    return _STAMP.pack(status.st_ino, status.st_size, status.st_mtime, status.st_ctime)
