"""What the history needs to know of a git repository in the tree."""

import os
import re
from contextlib import suppress
from functools import cached_property
from itertools import groupby
from pathlib import Path

from sentinel_tui.checkpoints.git import run_git
from sentinel_tui.repo.gitignore import Rules

_MOVE = re.compile("[0-9a-f]{40} [0-9a-f]{40} ")


class Repository:
    """A git repository in the tree, only ever read. Paths are relative to the root of the tree."""

    def __init__(self, root: Path, folder: str) -> None:
        self.prefix = f"{folder}/" if folder else ""
        self._top = root / folder
        self._git = self._top / ".git"
        self._tracked: set[str] = set()
        self._index_stamp: tuple[int, ...] | None = None

    @cached_property
    def excludes(self) -> list[Rules]:
        """Weakest first. Read once, so that no step can hide its work by adding to them."""
        usual = Path(os.environ.get("XDG_CONFIG_HOME") or os.path.expanduser("~/.config"), "git/ignore")
        chosen = self._ask("config", "--path", "--get", "core.excludesFile")
        return [Rules.read(self._top / (chosen or usual)), Rules.read(self._git_path("info/exclude"))]

    def tracks(self, path: str) -> bool:
        """True for a tracked file and for each folder above one."""
        return path in self._tracked

    def refresh(self) -> set[str]:
        """Reads the index again if it changed, and returns the paths that are new in it."""
        try:
            status = self._index.stat()
        except OSError:
            return set()
        stamp = (status.st_ino, status.st_size, status.st_ctime_ns)
        if stamp == self._index_stamp:
            return set()
        listing = run_git(self._git, f"--work-tree={self._top}", "-C", str(self._top), "ls-files", "-z").stdout
        names = os.fsdecode(listing).split("\0")[:-1]
        tracked = {self.prefix + name for name in names} if self.prefix else set(names)
        folders = tracked
        while folders := {path.rpartition("/")[0] for path in folders} - {""}:
            tracked |= folders
        added, self._tracked, self._index_stamp = tracked - self._tracked, tracked, stamp
        return added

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
        return self._git_path("logs/HEAD")

    @cached_property
    def _index(self) -> Path:
        return self._git_path("index")

    def _git_path(self, name: str) -> Path:
        return self._git / (self._ask("rev-parse", "--git-path", name) or name if self._git.is_file() else name)

    def _ask(self, *arguments: str) -> str:
        return os.fsdecode(run_git(self._git, *arguments, user_config=True).stdout).removesuffix("\n")
