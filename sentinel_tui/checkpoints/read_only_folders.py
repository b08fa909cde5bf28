"""Lets an undo write in folders that are read-only for their owner, such as those of Go's module cache."""

import json
import os
import stat
from collections.abc import Collection, Iterable, Iterator
from contextlib import AbstractContextManager, contextmanager, suppress
from pathlib import Path

from sentinel_tui.checkpoints.durable import write_atomically
from sentinel_tui.checkpoints.files import open_folder
from sentinel_tui.repo.paths import parents


class ReadOnlyFolders:
    """Their modes are noted in the history first, so that a kill leaves none of them writable for good."""

    def __init__(self, root: Path, store: Path) -> None:
        self._root = root
        self._note = store / "modes"

    @contextmanager
    def writable_above(self, paths: Iterable[str], apart_from: Collection[str]) -> Iterator[None]:
        """`apart_from` has the folders whose modes the caller sets itself."""
        modes = {}
        for path in {"", *(parent for each in paths for parent in parents(each))}.difference(apart_from):
            with suppress(OSError), self._opened(path) as folder:
                mode = stat.S_IMODE(os.fstat(folder).st_mode)
                if not mode & stat.S_IWUSR:
                    modes[path] = mode
        if modes:
            write_atomically(self._note, json.dumps(modes).encode())
        try:
            for path, mode in modes.items():
                self._change_mode(path, old=mode, new=mode | stat.S_IWUSR)
            yield
        finally:
            self.restore_modes()

    def restore_modes(self) -> None:
        if self._note.exists():
            for path, mode in json.loads(self._note.read_bytes()).items():
                self._change_mode(path, old=mode | stat.S_IWUSR, new=mode)
            self._note.unlink()

    def _change_mode(self, path: str, *, old: int, new: int) -> None:
        """Passes over a folder that has gone, has got another mode since, or is another user's."""
        with suppress(OSError), self._opened(path) as folder:
            if stat.S_IMODE(os.fstat(folder).st_mode) == old:
                os.fchmod(folder, new)

    def _opened(self, path: str) -> AbstractContextManager[int]:
        return open_folder(self._root, filter(None, path.split("/")))
