"""Finds the names of a file that has several, since a change under one of them shows under all."""

import os
import stat
from collections.abc import Iterable
from contextlib import suppress

from sentinel_tui.sandbox.tracer.saving import Inode, inode_of


class HardLinks:
    """The names that commands have linked, and those that a search has found. Some may have gone since."""

    def __init__(self) -> None:
        self._names: dict[Inode, set[str]] = {}

    def names_of(self, status: os.stat_result) -> set[str]:
        """Those that still lead to the file."""
        return {path for path in self._names.get(inode_of(status), ()) if is_at(path, status)}

    def add(self, status: os.stat_result, paths: Iterable[str]) -> None:
        self._names.setdefault(inode_of(status), set()).update(paths)

    def note_move(self, status: os.stat_result, path: str) -> None:
        """The file is about to be moved to this path."""
        if inode_of(status) in self._names:
            self.add(status, [path])

    def search(self, root: str) -> None:
        """Looks through the whole tree, since a file does not say what its names are."""
        pending = [root]
        while pending:
            with suppress(OSError), os.scandir(pending.pop()) as entries:
                for entry in entries:
                    with suppress(OSError):
                        status = entry.stat(follow_symlinks=False)
                        if stat.S_ISDIR(status.st_mode):
                            pending.append(entry.path)
                        elif status.st_nlink > 1:
                            self.add(status, [entry.path])


def is_at(path: str, status: os.stat_result) -> bool:
    """Whether the path is a name of that very file."""
    try:
        return os.path.samestat(os.lstat(path), status)
    except OSError:
        return False
