"""A mount needs something to stand on: makes empty files and folders, and takes back those that stay unused."""

import fcntl
import os
from contextlib import suppress
from pathlib import Path

from sentinel_tui.sandbox.walls import upwards

_UNTOUCHED = 1_000_000_000
"""The time that marks a placeholder, for other sessions too. Any write moves it on."""


class Placeholders:
    """Removing one takes away the mounts on it, so each session that uses one holds a lock on it."""

    def __init__(self) -> None:
        self._users: dict[str, set[str]] = {}
        self._locks: dict[str, int] = {}

    def make(self, path: str, user: str, *, is_file: bool = False) -> None:
        marked = []
        with suppress(OSError):
            for each in reversed(list(upwards(path))):
                if not os.path.lexists(each):
                    with suppress(FileExistsError):  # another session was quicker
                        _create(each, is_file and each == path)
                    marked.append(each)
                elif not os.path.islink(each) and os.lstat(each).st_mtime == _UNTOUCHED:
                    marked.append(each)
                if each in marked and each not in self._locks:
                    self._locks[each] = os.open(each, os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK)
                    with suppress(OSError):
                        fcntl.flock(self._locks[each], fcntl.LOCK_SH | fcntl.LOCK_NB)
                if each in self._locks:
                    self._users.setdefault(each, set()).add(user)
        for each in marked:
            with suppress(OSError):
                os.utime(each, (_UNTOUCHED, _UNTOUCHED), follow_symlinks=False)

    def release(self, user: str) -> list[str]:
        """Returns the folders that were put to use."""
        used = []
        for path in sorted(self._users, reverse=True):
            self._users[path].discard(user)
            if self._users[path]:
                continue
            del self._users[path]
            lock = self._locks.pop(path)
            with suppress(OSError):
                if os.path.realpath(path) == path:
                    used += [path] if os.path.isdir(path) and os.listdir(path) else []
                    _remove_unused(path, lock)
            os.close(lock)
        return used


def _create(path: str, is_file: bool) -> None:
    if is_file:
        Path(path).touch(exist_ok=False)
    else:
        os.mkdir(path)


def _remove_unused(path: str, lock: int) -> None:
    try:
        fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError:
        return
    except OSError:  # this file system has no such locks
        pass
    if os.path.isdir(path):
        os.rmdir(path)
    elif (status := os.stat(path)).st_size == 0 and status.st_mtime == _UNTOUCHED:
        os.unlink(path)
