"""Keeps a sealed command from changing other programs' temp files, where no tracer does."""

import os
from collections.abc import Collection

from sentinel_tui.sandbox.mount_table import MountTable
from sentinel_tui.sandbox.path_index import list_folder
from sentinel_tui.sandbox.temp_files import TempOwnership

MAX_APART = 500
"""With more of other programs' entries than this in a temp folder, the folder is read-only whole."""


class UntracedTemp:
    """What appears at the top of a temp folder while a command runs is taken to be the session's."""

    def __init__(self, folders: Collection[str]) -> None:
        self._folders = folders
        self._before: dict[str, set[str]] = {}
        """For each running command."""

    def begin(self, ownership: TempOwnership, mark: str) -> None:
        now = self._entries()
        for before in self._before.values():
            for path in now - before:
                ownership.claim(path)
        self._before[mark] = now

    def guard(self, ownership: TempOwnership, mounts: MountTable) -> MountTable:
        for folder in self._folders:
            paths = {entry.path for entry in list_folder(folder) if not entry.is_symlink()}
            paths = {path for path in paths if mounts.access(path) == "write"}
            others = {path for path in paths if not ownership.is_own(path)}
            for path in [folder] if len(others) > MAX_APART else sorted(others):
                mounts.protect(path)
        for path in ownership.own_paths():
            if mounts.access(path) == "read" and os.path.realpath(path) == path:
                mounts.allow(path)
        return mounts

    def claim_new(self, ownership: TempOwnership, mark: str) -> None:
        if mark in self._before:
            for path in self._entries() - self._before.pop(mark):
                ownership.claim(path)

    def _entries(self) -> set[str]:
        return {entry.path for folder in self._folders for entry in list_folder(folder)}
