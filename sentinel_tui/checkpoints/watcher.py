"""Which paths may have changed. The kernel queues each event before the write returns, so nothing is waited for."""

import errno
import os
import sys
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path
from typing import Optional

from sentinel_tui.checkpoints.trees import join

if sys.platform == "linux":
    from inotify_simple import INotify, flags  # type: ignore[import-untyped]

    _CHANGES = flags.MODIFY | flags.ATTRIB | flags.CLOSE_WRITE | flags.CREATE | flags.DELETE
    _MASK = _CHANGES | flags.MOVED_FROM | flags.MOVED_TO | flags.ONLYDIR | flags.DONT_FOLLOW | flags.EXCL_UNLINK

Dirty = Optional[dict[str, "Dirty"]]  # noqa: UP045
"""The names to look at in a folder, and under each; None is everything."""


class Watcher:
    def __init__(self, root: Path) -> None:
        self._root = root
        self._folders: dict[int, str] = {}
        self._root_identity: tuple[int, int] | None = None
        self._inotify: INotify | None = None
        if sys.platform == "linux":
            with suppress(OSError):
                self._inotify = INotify(nonblocking=True)

    def watch(self, folder: str) -> None:
        """Call it before listing the folder, so that nothing falls between the two."""
        if self._inotify is None:
            return
        try:
            self._folders[self._inotify.add_watch(f"{self._root}/{folder}", _MASK)] = folder
        except OSError as error:
            if error.errno not in (errno.ENOENT, errno.ENOTDIR, errno.EACCES):  # those, the parent's watch reports
                self.close()

    def drain(self) -> set[str] | None:
        """The paths touched since the last call, or None when only a scan can tell."""
        if self._inotify is None:
            return None
        status = self._root.stat()
        identity = (status.st_dev, status.st_ino)
        complete = identity == self._root_identity
        self._root_identity = identity
        paths = set()
        for event in self._inotify.read(timeout=0):
            folder = self._folders.get(event.wd)
            if event.mask & (flags.Q_OVERFLOW | flags.UNMOUNT):
                complete = False
            elif event.mask & flags.IGNORED:
                complete &= self._folders.pop(event.wd, None) != ""
            elif folder is not None and event.name:
                paths.add(join(folder, event.name))
        if not complete:
            return None
        return paths

    def descriptor(self) -> int | None:
        """A copy, for the caller to close, that is readable while events wait."""
        if self._inotify is None:
            return None
        return os.dup(self._inotify.fileno())

    def close(self) -> None:
        if self._inotify is not None:
            self._inotify.close()
            self._inotify = None


def nest(paths: Iterable[str]) -> Dirty:
    top: dict[str, Dirty] = {}
    for path in paths:
        *folders, name = path.split("/")
        level: Dirty = top
        for folder in folders:
            level = level.setdefault(folder, {}) if level is not None else None
        if level is not None:
            level[name] = None
    return top
