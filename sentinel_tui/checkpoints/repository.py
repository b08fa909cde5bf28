"""What the history needs to know of a git repository in the tree."""

import os
from functools import cached_property
from itertools import pairwise
from pathlib import Path

from sentinel_tui.repo.blob_ids import blob_ids
from sentinel_tui.repo.git import HEAD_FILES, own_git_folder, run_git
from sentinel_tui.repo.git_index import GitIndex, index_of
from sentinel_tui.repo.gitignore import IgnoreStack
from sentinel_tui.repo.paths import Stamp, stamp_of


class Repository:
    """A git repository in the tree, only ever read. Paths are relative to the root of the tree."""

    def __init__(self, root: Path, folder: str) -> None:
        self.prefix = ""
        if folder:
            self.prefix = f"{folder}/"
        self._top = root / folder
        self._git = self._top / ".git"
        self._index = GitIndex(str(self._top), b"")
        self._moves: list[tuple[str, str]] = []
        self._head_stamps: list[Stamp] = []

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

    def count_head_moves(self) -> int:
        return len(self._head_moves())

    def checked_out_since(self, count: int) -> dict[str, set[str]]:
        """The paths that git wrote after HEAD's first `count` moves, with their blobs' ids, or '' if removed."""
        # A commit writes no file: it records what someone else wrote.
        pairs = [
            f"{new} {old}\n"
            for (old, _), (new, reason) in pairwise(self._head_moves()[max(count - 1, 0) :])
            if not reason.startswith("commit")
        ]
        written: dict[str, set[str]] = {}
        if pairs:
            arguments = ("diff-tree", "--stdin", "--no-commit-id", "-r", "-z")
            fields = os.fsdecode(run_git(self._git, *arguments, stdin="".join(pairs).encode()).stdout).split("\0")
            for row, path in zip(fields[::2], fields[1::2], strict=False):
                *_, id, status = row.split()
                written.setdefault(self.prefix + path, set()).add("" if status == "D" else id)
        return written

    def _head_moves(self) -> list[tuple[str, str]]:
        """Each commit that HEAD has been at, oldest first, and why."""
        folder = own_git_folder(self._git)
        stamps = [stamp_of(f"{folder}/{name}") for name in HEAD_FILES]
        if stamps != self._head_stamps:
            self._moves, self._head_stamps = self._read_head_moves(), stamps
        return self._moves

    def _read_head_moves(self) -> list[tuple[str, str]]:
        """Git reads the reflog, whose formats vary."""
        if not self._git.exists():
            return []
        listing = run_git(self._git, "log", "--walk-reflogs", "--no-show-signature", "--format=%H %gs", "HEAD", "--")
        rows = (line.decode("latin-1").partition(" ") for line in reversed(listing.stdout.splitlines()))
        return [(id, reason) for id, _, reason in rows]


def is_blob_of(id: str, data: bytes) -> bool:
    """Whether git would check that blob out as these bytes, with or without converting the ends of its lines."""
    versions = (data, data.replace(b"\r\n", b"\n"))
    return any(id in blob_ids(each) for each in versions)
