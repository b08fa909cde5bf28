"""Notes what a command left in files and links, so that one rewritten with the same bytes is still its own.

The person's `git pull --autostash` does that to every file with uncommitted changes.
"""

import hashlib
import os
import stat
from collections.abc import Collection, Iterable

from sentinel_tui.repo.write_log import file_stamp
from sentinel_tui.sandbox.gitdirs import is_in_git_folder

MAX_SMALL_FILE_BYTES = 256 * 1024
MAX_COMMAND_BYTES = 16 * 1024 * 1024
"""For small files, and as much again for larger ones, so that neither uses up the other's share."""
MIN_COUNTED_BYTES = 16 * 1024
"""Opening a file costs about as much as reading this, so a command that writes many files stops early too."""


class ContentIds:
    """Works out git's blob ids for one command, up to a limit on the work."""

    def __init__(self, git_folders: Collection[str]) -> None:
        self._git_folders = git_folders
        self._paths: set[str] = set()
        self._bytes_left = MAX_COMMAND_BYTES
        self._large_bytes_left = MAX_COMMAND_BYTES

    def expect(self, paths: Iterable[str]) -> None:
        """Only these get an id, which spares build output."""
        if self._bytes_left > 0:
            self._paths.update(path for path in paths if not is_in_git_folder(path, self._git_folders))

    def of(self, path: str, status: os.stat_result | None) -> bytes:
        """Empty if it is not worked out, or if the file is no longer as `status` says."""
        if self._bytes_left <= 0 or status is None or path not in self._paths:
            return b""
        if stat.S_IFMT(status.st_mode) not in (stat.S_IFREG, stat.S_IFLNK):
            return b""
        if status.st_size <= MAX_SMALL_FILE_BYTES:
            self._bytes_left -= max(status.st_size, MIN_COUNTED_BYTES)
        elif status.st_size <= self._large_bytes_left:
            self._large_bytes_left -= status.st_size
        else:
            return b""
        try:
            data = _read_if_unchanged(path, status)
        except OSError:
            return b""
        if data is None:
            return b""
        return hashlib.sha1(b"blob %d\0%s" % (len(data), data), usedforsecurity=False).digest()


def _read_if_unchanged(path: str, status: os.stat_result) -> bytes | None:
    if stat.S_ISLNK(status.st_mode):
        target = os.readlink(os.fsencode(path))
        if file_stamp(os.lstat(path)) != file_stamp(status):
            return None
        return target
    descriptor = os.open(path, os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK)
    try:
        if not os.path.samestat(os.fstat(descriptor), status):
            return None
        data = os.read(descriptor, status.st_size)
        if file_stamp(os.fstat(descriptor)) != file_stamp(status):
            return None
        return data
    finally:
        os.close(descriptor)
