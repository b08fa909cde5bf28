"""A mount needs something to stand on: makes empty files and folders, and takes back those that stay unused."""

import fcntl
import os
from collections.abc import Callable, Iterable
from contextlib import suppress
from pathlib import Path

from sentinel_tui.sandbox.mount_table import upwards

_UNTOUCHED = 1_000_000_000
"""The time that marks a placeholder, for other sessions too. Any write moves it on."""


class Placeholders:
    """Removing one takes away the mounts on it, so each session that uses one holds a lock on it."""

    def __init__(self, on_held: Callable[[str], None]) -> None:
        self._on_held = on_held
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
                elif _is_untouched(each):
                    marked.append(each)
                if each in marked and each not in self._locks:
                    self._locks[each] = _open(each)
                    self._on_held(each)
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


def remove_abandoned(paths: Iterable[str]) -> None:
    """For a session that was killed. It spares what has been written to, and what another session holds."""
    # All are judged first, since removing one touches its folder.
    for path in sorted(filter(_is_untouched, paths), reverse=True):
        with suppress(OSError):
            lock = _open(path)
            try:
                if os.path.realpath(path) == path:
                    _remove_unused(path, lock)
            finally:
                os.close(lock)


def _is_untouched(path: str) -> bool:
    try:
        return not os.path.islink(path) and os.lstat(path).st_mtime == _UNTOUCHED
    except OSError:
        return False


def _open(path: str) -> int:
    return os.open(path, os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK)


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
