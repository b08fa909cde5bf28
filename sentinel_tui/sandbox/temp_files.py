"""Tells the session's own temp files from other programs'.

The tracer's process and Sentinel's both need to know, so each of the session's paths has a marker file.
"""

import os
import stat
from collections.abc import Collection, Iterator
from contextlib import suppress
from hashlib import sha256
from pathlib import Path

from sentinel_tui.repo.lazy_re import lazy
from sentinel_tui.repo.paths import upwards, within

MAX_DEPTH = 4
MAX_ENTRIES = 500
"""Past so many entries in one of the other programs' folders, no further subfolder is searched for private files."""
_SHARED_BY_A_TOOL = lazy(r"hsperfdata_.*|(node|v8)-compile-cache.*|jest(_\w+)?|pytest-of-.*|tsx-\d+|metro-cache")


class TempOwnership:
    def __init__(self, markers: str, temp: Collection[str]) -> None:
        self._markers = markers
        self._temp = temp

    def folder_of(self, path: str) -> str:
        """The temp folder that holds the path, or ''."""
        return max((folder for folder in self._temp if within(path, folder)), key=len, default="")

    def is_own(self, path: str) -> bool:
        return any(os.path.exists(self._marker(each)) for each in upwards(path, self.folder_of(path)))

    def claim(self, path: str) -> None:
        Path(self._marker(path)).write_bytes(os.fsencode(path))

    def may_write(self, path: str) -> bool:
        """For a path in a temp folder. A new name at its top becomes the session's."""
        if self.is_own(path):
            return True
        top = next((each for each in upwards(path) if os.path.dirname(each) in self._temp), path)
        if os.path.lexists(top):
            return False
        self.claim(top)
        return True

    def own_paths(self) -> list[str]:
        return [os.fsdecode(marker.read_bytes()) for marker in Path(self._markers).iterdir()]

    def forget_missing(self) -> None:
        """Another program may take a name that the session has given up."""
        for path in self.own_paths():
            if not os.path.lexists(path):
                Path(self._marker(path)).unlink(missing_ok=True)

    def _marker(self, path: str) -> str:
        return f"{self._markers}/{sha256(os.fsencode(path)).hexdigest()}"


class PrivateTempFiles:
    """Finds what other programs keep in a temp folder that not every user may read."""

    def __init__(self, ownership: TempOwnership, kept: Collection[str]) -> None:
        """The `kept` folders are never searched."""
        self._ownership = ownership
        self._kept = kept
        self._found: dict[str, tuple[int, list[str]]] = {}
        """For each entry at the top, when it last changed and what is private in it."""

    def forget(self) -> None:
        self._found.clear()

    def search(self, folder: str) -> Iterator[str]:
        for path, status in _entries(folder):
            if path not in self._found or self._found[path][0] != status.st_ctime_ns:
                self._found[path] = status.st_ctime_ns, list(self._private_in(path, status))
            yield from self._found[path][1]

    def _private_in(self, top: str, top_status: os.stat_result) -> Iterator[str]:
        pending = [(top, top_status, 1)]
        for path, status, depth in pending:
            is_folder = stat.S_ISDIR(status.st_mode)
            if path in self._kept or (depth == 1 and self._ownership.is_own(path)):
                continue
            is_private = not status.st_mode & stat.S_IROTH and os.access(path, os.R_OK)
            if is_private or (is_folder and _SHARED_BY_A_TOOL.fullmatch(os.path.basename(path))):
                if not self._ownership.is_own(path):
                    yield path
            elif is_folder and depth < MAX_DEPTH and len(pending) < MAX_ENTRIES:
                pending += [(*entry, depth + 1) for entry in _entries(path)]


def _entries(folder: str) -> list[tuple[str, os.stat_result]]:
    found = []
    with suppress(OSError), os.scandir(folder) as entries:
        for entry in entries:
            with suppress(OSError):
                if not entry.is_symlink():
                    found.append((entry.path, entry.stat(follow_symlinks=False)))
    return found
