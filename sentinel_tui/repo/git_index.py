"""What git tracks in a working tree. Git lists it once for each change of its index."""

import os
from functools import cached_property

from sentinel_tui.repo.classify import is_secret, is_secret_name
from sentinel_tui.repo.git import own_git_folder, run_git
from sentinel_tui.repo.paths import Stamp, stamp_of

_LINK_MODE = "120000"
_SKIP_WORKTREE = "S"
_latest: dict[str, tuple[Stamp, "GitIndex"]] = {}


class GitIndex:
    """Paths are relative to `top`."""

    def __init__(self, top: str, listing: str) -> None:
        """Each row of `listing` is a state letter, a mode, an object and a stage, then a tab and the path."""
        self._top = top
        self._rows = listing.split("\0")[:-1]

    @cached_property
    def files(self) -> frozenset[str]:
        return frozenset(map(_path, self._rows))

    @cached_property
    def folders(self) -> frozenset[str]:
        """Each folder above a tracked file."""
        found: set[str] = set()
        level = self.files
        while level:
            level = frozenset(path.rpartition("/")[0] for path in level) - {""}
            found |= level
        return frozenset(found)

    @cached_property
    def links(self) -> tuple[str, ...]:
        return tuple(_path(row) for row in self._rows if row.startswith(_LINK_MODE, 2))

    @cached_property
    def skipped(self) -> frozenset[str]:
        """The files that git takes as unchanged without looking at them."""
        return frozenset(_path(row) for row in self._rows if row.startswith(_SKIP_WORKTREE))

    def tracks(self, path: str) -> bool:
        """True for a tracked file and for each folder above one."""
        return path in self.files or path in self.folders

    def secrets(self) -> list[str]:
        """The absolute paths of the tracked secret files that are in the tree now."""
        return [path for path in self._named_like_secrets if os.path.lexists(path) and is_secret(path)]

    @cached_property
    def _named_like_secrets(self) -> list[str]:
        paths = (f"{self._top}/{name}" for name in self.files)
        return sorted(path for path in paths if is_secret_name(path) is not False)


def index_of(top: str) -> GitIndex:
    """The index as it is now: the same object until it changes. Empty outside git, or where git cannot read it."""
    dot_git = f"{top}/.git"
    stamp = stamp_of(f"{dot_git}/index") or stamp_of(f"{own_git_folder(dot_git)}/index")
    if top not in _latest or _latest[top][0] != stamp:
        listing = b""
        if stamp:
            listing = run_git(dot_git, "ls-files", "-z", "-t", "--stage", work_tree=top).stdout
        _latest[top] = stamp, GitIndex(top, os.fsdecode(listing))
    return _latest[top][1]


def _path(row: str) -> str:
    return row.partition("\t")[2]
