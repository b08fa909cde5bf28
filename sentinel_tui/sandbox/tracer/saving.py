"""Keeps a file's content in a command's trace folder, before the command changes it."""

import errno
import fcntl
import os
import sqlite3
import stat
from contextlib import closing, suppress
from urllib.parse import quote

from sentinel_tui.sandbox.tracer import kernel
from sentinel_tui.sandbox.tracer.messages import LimitAnswer

_CLONE = 0x40049409
_MOST_AT_ONCE = 1 << 30
Inode = tuple[int, int]


def inode_of(status: os.stat_result) -> Inode:
    return status.st_dev, status.st_ino


class TryAgain(Exception):
    """Something outside the sandbox got in the way. The call is begun afresh in a moment."""


class OverLimit(Exception):
    """The call must wait for the session's answer."""

    def __init__(self, path: str, size: int) -> None:
        self.path = path
        self.size = size


class Saver:
    """For one command. Each way of saving returns the copy's name, and raises OSError if it cannot be made."""

    def __init__(self, folder: str, max_bytes: int, saved_links: dict[Inode, str]) -> None:
        """`saved_links` holds the files that any command has had saved by a hard link."""
        self.answer: LimitAnswer | None = None
        self._folder = folder
        self._max_bytes = max_bytes
        self._saved_links = saved_links
        self._saved_bytes = 0
        self._count = _highest_name(folder)

    def fits(self, path: str, size: int) -> bool:
        """Whether `size` more bytes are to be saved. Raises OverLimit while that is for the session to say."""
        if not size or self._saved_bytes + size <= self._max_bytes or self.answer == "save":
            return True
        if self.answer is None:
            raise OverLimit(path, self._saved_bytes + size)
        return False

    def copy(self, path: str, status: os.stat_result) -> str:
        name = self._new_name()
        _copy(path, status, f"{self._folder}/{name}")
        self._saved_bytes += status.st_size
        return name

    def link_or_copy(self, path: str, status: os.stat_result) -> str:
        """For a file that is about to lose its name. A link will do if nothing else can then change it."""
        if status.st_nlink > 1 or kernel.has_writers(path) is not False:
            return self.copy(path, status)
        name = self._new_name()
        saved = f"{self._folder}/{name}"
        try:
            os.link(path, saved, follow_symlinks=False)
        except OSError:
            return self.copy(path, status)
        if not os.path.samestat(os.lstat(saved), status):
            os.unlink(saved)
            raise TryAgain
        self._saved_links[inode_of(status)] = saved
        self._saved_bytes += status.st_size
        return name

    def link_result(self, path: str, status: os.stat_result) -> str:
        """Keeps what the command left at a path that others only ever replace or append to. '' if it cannot."""
        name = self._new_name()
        try:
            os.link(path, f"{self._folder}/{name}", follow_symlinks=False)
        except OSError:
            return ""
        if not os.path.samestat(os.lstat(f"{self._folder}/{name}"), status):
            self.drop_result(name)
            return ""
        return name

    def drop_result(self, name: str) -> None:
        with suppress(OSError):
            os.unlink(f"{self._folder}/{name}")

    def unshare(self, status: os.stat_result) -> bool:
        """If this very file serves as a saved one, puts a copy in its place. Returns whether it did."""
        saved = self._saved_links.get(inode_of(status))
        if saved is None or not os.path.exists(saved) or not os.path.samestat(os.lstat(saved), status):
            return False
        _copy(saved, status, f"{saved}.new")
        os.replace(f"{saved}.new", saved)
        return True

    def back_up(self, database: str) -> str:
        """One file with all that is committed, though others are writing. Raises sqlite3.Error while it is locked."""
        name = self._new_name()
        saved = f"{self._folder}/{name}"
        os.close(_create(saved))
        try:
            source = sqlite3.connect(f"file:{quote(os.fsencode(database))}?mode=ro", uri=True, timeout=0)
            with closing(source), closing(sqlite3.connect(saved)) as copy:
                # `backup` would wait for a lock without end, so the lock is taken first.
                source.execute("BEGIN")
                source.execute("SELECT count(*) FROM sqlite_master").fetchall()
                copy.execute("PRAGMA synchronous = OFF")
                source.backup(copy)
        except sqlite3.Error:
            os.unlink(saved)
            raise
        self._saved_bytes += os.path.getsize(saved)
        return name

    def discard(self, name: str) -> None:
        """For a copy that no record names."""
        saved = f"{self._folder}/{name}"
        with suppress(OSError):
            self._saved_bytes -= os.path.getsize(saved)
            os.unlink(saved)

    def _new_name(self) -> str:
        self._count += 1
        return str(self._count)


def _create(path: str) -> int:
    os.umask(0o077)
    return os.open(path, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600)


def _copy(path: str, status: os.stat_result, saved: str) -> None:
    with open(_open_to_read(path, status), "rb", buffering=0) as source, open(_create(saved), "wb", 0) as copy:
        try:
            _copy_content(source.fileno(), copy.fileno())
        except OSError:
            os.unlink(saved)
            raise


def _copy_content(source: int, copy: int) -> None:
    try:
        fcntl.ioctl(copy, _CLONE, source)
    except OSError:
        while os.sendfile(copy, source, None, _MOST_AT_ONCE):
            pass


def _open_to_read(path: str, status: os.stat_result) -> int:
    """Its owner may remove a file that it has made unreadable, so that one is readable for a moment."""
    try:
        handle = os.open(path, os.O_PATH | os.O_NOFOLLOW)
    except FileNotFoundError:
        raise TryAgain from None
    reach = kernel.by_descriptor(handle)
    try:
        if not os.path.samestat(os.fstat(handle), status):
            raise TryAgain
        if status.st_mode & stat.S_IRUSR:
            return os.open(reach, os.O_RDONLY | os.O_NONBLOCK)
        if status.st_uid != os.getuid():
            raise kernel.failure(errno.EACCES)
        os.chmod(reach, status.st_mode | stat.S_IRUSR)
        try:
            return os.open(reach, os.O_RDONLY | os.O_NONBLOCK)
        finally:
            os.chmod(reach, status.st_mode)
    except BlockingIOError:
        raise TryAgain from None
    finally:
        os.close(handle)


def _highest_name(folder: str) -> int:
    """The commands of one step share a folder, and none may replace what an earlier one saved."""
    try:
        return max((int(name) for name in os.listdir(folder) if name.isdecimal()), default=0)
    except FileNotFoundError:
        return 0
