"""Which paths may have changed. The kernel queues each event before the write returns, so nothing is waited for."""

import errno
import os
import re
import sys
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path
from typing import Optional

from sentinel_tui.checkpoints.trees import join
from sentinel_tui.repo.paths import within

if sys.platform == "linux":
    from inotify_simple import INotify, flags  # type: ignore[import-untyped]

    _CHANGES = flags.MODIFY | flags.ATTRIB | flags.CLOSE_WRITE | flags.CREATE | flags.DELETE
    _MASK = _CHANGES | flags.MOVED_FROM | flags.MOVED_TO | flags.ONLYDIR | flags.DONT_FOLLOW | flags.EXCL_UNLINK

Dirty = Optional[dict[str, "Dirty"]]  # noqa: UP045
"""The names to look at in a folder, and under each; None is everything."""
MOUNTS = Path("/proc/self/mounts")
_SHARED_FILE_SYSTEMS = ("virtiofs", "9p", "fuse", "nfs", "cifs", "smb", "ceph", "vboxsf", "prl_fs", "fakeowner")
"""How the types begin whose files another machine can change, with no event on this one."""


class Watcher:
    def __init__(self, root: Path) -> None:
        self._root = root
        self._folders: dict[int, str] = {}
        self._root_identity: tuple[int, int] | None = None
        self._inotify: INotify | None = None
        if sys.platform == "linux":
            with suppress(OSError):
                self._inotify = INotify(nonblocking=True)
        self._misses_changes = self._inotify is not None and _is_shared(root)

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
        if self._misses_changes or not complete:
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


def _is_shared(root: Path) -> bool:
    """Whether any part of the tree is on a file system that another machine can change."""
    try:
        rows = [line.split() for line in MOUNTS.read_bytes().splitlines()]
    except OSError:
        return True
    types = {}
    for _, escaped, kind, *_ in rows:
        point = re.sub(rb"\\([0-7]{3})", lambda digits: bytes([int(digits[1], 8)]), escaped)
        types[os.fsdecode(point)] = kind.decode()
    holder = next((str(folder) for folder in (root, *root.parents) if str(folder) in types), None)
    return any(
        kind.startswith(_SHARED_FILE_SYSTEMS) and (point == holder or within(point, str(root)))
        for point, kind in types.items()
    )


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
