"""What the history needs to know of a git repository in the tree."""

import os
import re
from contextlib import suppress
from functools import cached_property
from itertools import groupby
from pathlib import Path

from sentinel_tui.repo.git import own_git_folder, run_git
from sentinel_tui.repo.git_index import GitIndex, index_of
from sentinel_tui.repo.gitignore import IgnoreStack

_MOVE = re.compile("[0-9a-f]{40} [0-9a-f]{40} ")


class Repository:
    """A git repository in the tree, only ever read. Paths are relative to the root of the tree."""

    def __init__(self, root: Path, folder: str) -> None:
        self.prefix = ""
        if folder:
            self.prefix = f"{folder}/"
        self._top = root / folder
        self._git = self._top / ".git"
        self._index = GitIndex(str(self._top), b"")

    @cached_property
    def excludes(self) -> IgnoreStack:
        """Read once, so that no step can hide its work by adding to them."""
        return IgnoreStack.of_repository(str(self._top), os.path.expanduser("~"))

    def tracks(self, path: str) -> bool:
        """True for a tracked file and for each folder above one."""
        return self._index.tracks(path[len(self.prefix) :])

    def refresh(self) -> set[str]:
        """Reads the index again if it changed, and returns the paths that are new in it."""
        old, new = self._index, index_of(str(self._top))
        if new is old:
            return set()
        self._index = new
        return {self.prefix + path for path in (new.files - old.files) | (new.folders - old.folders)}

    def reflog_length(self) -> int:
        with suppress(OSError):
            return self._reflog.stat().st_size
        return 0

    def checked_out_since(self, length: int) -> set[tuple[str, bytes]]:
        """The paths that git has since written in moving HEAD, each with its object's id, or zeros if removed."""
        moves, written = [], set()
        with suppress(OSError), self._reflog.open("rb") as file:
            file.seek(length)
            moves = [line for line in file.read().decode("latin-1").split("\n") if _MOVE.match(line)]
        # A commit writes no file: it records what someone else wrote.
        for is_commit, run in groupby(moves, lambda line: "\tcommit" in line):
            if not is_commit:
                lines = list(run)
                listing = run_git(self._git, "diff-tree", "-r", "-z", lines[0][:40], lines[-1][41:81]).stdout
                fields = os.fsdecode(listing).split("\0")
                rows = zip(fields[::2], fields[1::2], strict=False)
                written |= {(self.prefix + path, bytes.fromhex(row.split()[3])) for row, path in rows}
        return written

    @cached_property
    def _reflog(self) -> Path:
        return Path(own_git_folder(self._git), "logs/HEAD")
