"""Finds, inside ignored folders, the few paths that are covered all the same."""

import os
from collections import deque
from collections.abc import Callable, Container
from contextlib import suppress
from itertools import islice
from pathlib import Path

from sentinel_tui.checkpoints.files import is_real_folder
from sentinel_tui.checkpoints.watcher import Dirty, Watcher
from sentinel_tui.repo.classify import GENERATED, TOOL_FOLDERS

Guarded = Callable[[str, bool], bool]
"""Takes a path relative to the root, and whether it is a folder."""
MAX_SEARCHED = 10_000
"""Entries of one ignored folder, the highest first."""


class IgnoredDirScanner:
    def __init__(self, root: Path, watcher: Watcher, excluded: Container[str], is_guarded: Guarded | None) -> None:
        self._root = root
        self._watcher = watcher
        self._excluded = excluded
        self._is_guarded = is_guarded
        self.is_blind = is_guarded is None

    def finds(self, top: str, is_folder: bool, dirty: Dirty, *, in_builds: bool = False) -> bool:
        """Whether a guarded path is at or beneath `top`. A build's copy of one, or another repository's, is none."""
        if self._is_guarded is None:
            return False
        skipped = GENERATED
        if in_builds:
            skipped = TOOL_FOLDERS
        waiting, entries_left = deque([(top, is_folder, dirty)]), MAX_SEARCHED
        while waiting:
            path, is_folder, dirty = waiting.popleft()
            location = f"{self._root}/{path}"
            if path in self._excluded:
                continue
            if is_folder and (path.rpartition("/")[2] in skipped or os.path.lexists(f"{location}/.git")):
                continue
            if self._is_guarded(path, is_folder):
                return True
            if is_folder and dirty is not None:
                there = (name for name in dirty if os.path.lexists(f"{location}/{name}"))
                waiting += ((f"{path}/{name}", is_real_folder(f"{location}/{name}"), dirty[name]) for name in there)
            elif is_folder and entries_left > 0:
                self._watcher.watch(path)
                with suppress(OSError), os.scandir(location) as entries:
                    for entry in islice(entries, entries_left):
                        entries_left -= 1
                        waiting.append((f"{path}/{entry.name}", entry.is_dir(follow_symlinks=False), None))
        return False
