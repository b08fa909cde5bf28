"""A session's own folder, for its launchers and for what unapproved code writes to tool caches."""

import os
import shutil
import time
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path
from uuid import uuid4

from sentinel_tui.repo.files import lock

YOUNGEST_ABANDONED_SECONDS = 60
"""A younger one may not be locked yet."""


class SessionTmp:
    """The folder is locked for as long as its session lives."""

    def __init__(self, parent: Path) -> None:
        """Also removes those that killed sessions left."""
        self.folder = parent / uuid4().hex
        self.folder.mkdir(mode=0o700, parents=True)
        self._lock = locked(self.folder)
        self._layers = self.folder / "caches"
        self.is_stale = False
        """Set it when the real caches may have gained what the session's copies would hide."""
        for other in parent.iterdir():
            with suppress(OSError):
                if other.is_dir() and other.stat().st_mtime < time.time() - YOUNGEST_ABANDONED_SECONDS:
                    os.close(locked(other))
                    remove_tree(other)

    def overlays(self, caches: Iterable[str], *, is_idle: bool, can_overlay: bool) -> dict[str, list[str]]:
        """For each cache, the mount that shows it and keeps its changes apart.

        Only one mount at a time may use a layer. So unless the sandbox `is_idle`, the changes end with the command.
        Where bubblewrap cannot overlay, each cache starts empty.
        """
        if can_overlay and not is_idle:
            return {cache: ["--overlay-src", cache, "--tmp-overlay", cache] for cache in caches}
        if self.is_stale and is_idle:
            self.is_stale = False
            remove_tree(self._layers)
        mounts = {}
        for cache in caches:
            upper, work = (self._layers / kind / cache.lstrip("/") for kind in ("upper", "work"))
            for folder in (upper, work):
                folder.mkdir(parents=True, exist_ok=True)
            if can_overlay:
                mounts[cache] = ["--overlay-src", cache, "--overlay", str(upper), str(work), cache]
            else:
                mounts[cache] = ["--bind", str(upper), cache]
        return mounts

    def close(self) -> None:
        remove_tree(self.folder)
        os.close(self._lock)


def locked(folder: Path) -> int:
    descriptor = os.open(folder, os.O_RDONLY | os.O_DIRECTORY)
    try:
        lock(descriptor, wait=False)
    except OSError:
        os.close(descriptor)
        raise
    return descriptor


def remove_tree(top: Path) -> None:
    # The kernel and Go both leave folders there that their owner cannot write to.
    for parent, folders, _ in os.walk(top):
        for folder in (os.path.join(parent, name) for name in folders):
            with suppress(OSError):
                if not os.path.islink(folder):
                    os.chmod(folder, 0o700)
    shutil.rmtree(top, ignore_errors=True)
