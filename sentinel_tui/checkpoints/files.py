"""Reads one path of the working tree, following no link."""

import errno
import os
import stat
import sys
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path, PurePosixPath
from typing import BinaryIO

from sentinel_tui.checkpoints.chunks import CHUNK_BYTES, file_id
from sentinel_tui.checkpoints.objects import Objects
from sentinel_tui.checkpoints.records import object_id
from sentinel_tui.checkpoints.trees import Entry
from sentinel_tui.repo import size_limits

IN_THE_WAY = (errno.ENOENT, errno.ENOTDIR, errno.ELOOP, errno.EEXIST, errno.ENOTEMPTY, errno.EISDIR)
"""How a write fails when the path is not what the undo expected."""


def is_real_folder(location: str) -> bool:
    return os.path.isdir(location) and not os.path.islink(location)


@contextmanager
def open_folder(root: Path, names: Iterable[str]) -> Iterator[int]:
    """A descriptor for the folder that `names` lead to from `root`, never through a link."""
    descriptor = os.open(root, os.O_RDONLY | os.O_DIRECTORY)
    try:
        for name in names:
            inner = os.open(name, os.O_RDONLY | os.O_DIRECTORY | os.O_NOFOLLOW, dir_fd=descriptor)
            os.close(descriptor)
            descriptor = inner
        yield descriptor
    finally:
        os.close(descriptor)


def copy_attributes(name: str, folder: int, draft: int) -> None:
    """Gives a draft the extended attributes of the file that it replaces, such as its ACL. Python can only on Linux."""
    if sys.platform == "linux":
        with suppress(OSError), _open_file(name, folder) as file:
            # Privileges were given to the other contents, and any write would have dropped them.
            for attribute in set(os.listxattr(file.fileno())) - {"security.capability"}:
                with suppress(OSError):
                    os.setxattr(draft, attribute, os.getxattr(file.fileno(), attribute))


class SharedDrafts:
    """Names that are hard links to one file, and that get the same contents, stay links to one file."""

    def __init__(self, root: Path) -> None:
        self._root = root
        self._drafts: dict[object, str] = {}

    def link(self, replaced: os.stat_result | None, contents: object, draft: str) -> bool:
        """Makes `draft` a link to an earlier one. If this returns False, the caller writes it."""
        if replaced is None or replaced.st_nlink == 1 or not stat.S_ISREG(replaced.st_mode):
            return False
        first = self._drafts.setdefault((replaced.st_dev, replaced.st_ino, contents), draft)
        if first == draft:
            return False
        source, target = PurePosixPath(first), PurePosixPath(draft)
        with open_folder(self._root, source.parent.parts) as one, open_folder(self._root, target.parent.parts) as other:
            os.link(source.name, target.name, src_dir_fd=one, dst_dir_fd=other, follow_symlinks=False)
        return True


def read_entry(path: str, status: os.stat_result, folder: int | None = None) -> Entry:
    """A file's or a link's entry. Stores nothing."""
    if stat.S_ISLNK(status.st_mode):
        return Entry("link", object_id(b"blob", os.fsencode(os.readlink(path, dir_fd=folder))))
    with _open_file(path, folder) as file:
        return Entry("file", file_id(file), stat.S_IMODE(status.st_mode))


def store_entry(path: str, status: os.stat_result, old: Entry | None, objects: Objects) -> Entry:
    """Stores a file or a link, of which `old` is the latest stored version."""
    if stat.S_ISLNK(status.st_mode):
        return Entry("link", objects.add(b"blob", os.fsencode(os.readlink(path))))
    with _open_file(path) as file:
        return store_file(objects, file, status.st_size, old)._replace(mode=stat.S_IMODE(status.st_mode))


def store_file(objects: Objects, file: BinaryIO, size: int, old: Entry | None) -> Entry:
    """The entry has no mode yet. Contents that are the same as `old` stay in the form in which they are stored."""
    if old is None or old.kind != "file":
        if size > size_limits.MAX_WHOLE_FILE:
            return Entry("file", objects.chunks.put_file(file).id, is_chunked=True)
        return Entry("file", objects.add(b"blob", file.read()))
    if size > CHUNK_BYTES:
        if not old.is_chunked and file_id(file) == old.sha:
            return Entry("file", old.sha)
        return Entry("file", objects.chunks.put_file(file).id, is_chunked=True)
    data = file.read()
    if object_id(b"blob", data) == old.sha:
        return Entry("file", old.sha, is_chunked=old.is_chunked)
    return Entry("file", objects.add(b"blob", data))


def _open_file(path: str, folder: int | None = None) -> BinaryIO:
    """Follows no link, and waits on no pipe."""
    descriptor = os.open(path, os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK, dir_fd=folder)
    if not stat.S_ISREG(os.fstat(descriptor).st_mode):
        os.close(descriptor)
        raise OSError(errno.ENOENT, "no longer a file", path)
    return open(descriptor, "rb", buffering=CHUNK_BYTES)
