"""Reads one path of the working tree as the history stores it."""

import errno
import os
import stat

from sentinel_tui.checkpoints.records import object_id
from sentinel_tui.checkpoints.trees import Entry


def read_entry(path: str, status: os.stat_result, folder: int | None = None) -> tuple[Entry, bytes]:
    """A file's or a link's bytes, following no link and waiting on no pipe."""
    if stat.S_ISLNK(status.st_mode):
        data = os.fsencode(os.readlink(path, dir_fd=folder))
        return Entry("link", object_id(b"blob", data)), data
    descriptor = os.open(path, os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK, dir_fd=folder)
    try:
        if not stat.S_ISREG(os.fstat(descriptor).st_mode):
            raise OSError(errno.ENOENT, "no longer a file", path)
        with open(descriptor, "rb", buffering=0, closefd=False) as file:
            data = file.readall()
    finally:
        os.close(descriptor)
    return Entry("file", object_id(b"blob", data), stat.S_IMODE(status.st_mode)), data
