"""What git tracks in a working tree. Git lists it once for each change of its index."""

import os
from bisect import bisect_left
from functools import cached_property

from sentinel_tui.repo.classify import is_secret_name
from sentinel_tui.repo.git import own_git_folder, run_git
from sentinel_tui.repo.paths import Stamp, stamp_of

_LINK_MODE = b"120000"
_SKIP_WORKTREE = b"S"
_latest: dict[str, tuple[Stamp, "GitIndex"]] = {}


class GitIndex:
    """Paths are relative to `top`."""

    def __init__(self, top: str, listing: bytes) -> None:
        """Each row of `listing` is a state letter, a mode, an object and a stage, then a tab and the path."""
        self._top = top
        self._listing = listing
        self._rows = listing.split(b"\0")[:-1]

    @cached_property
    def files(self) -> frozenset[str]:
        rows = os.fsdecode(self._listing).split("\0")[:-1]
        return frozenset(row.partition("\t")[2] for row in rows)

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
        if b" " + _LINK_MODE + b" " not in self._listing:
            return ()
        return tuple(os.fsdecode(_path(row)) for row in self._rows if row.startswith(_LINK_MODE, 2))

    def tracks(self, path: str) -> bool:
        """True for a tracked file and for each folder above one."""
        name = os.fsencode(path)
        if not name:
            return False
        return _path(self._row_from(name)) == name or _path(self._row_from(name + b"/")).startswith(name + b"/")

    def compares(self, path: str) -> bool:
        """Whether it is a tracked file that git looks at, rather than taking it as unchanged."""
        name = os.fsencode(path)
        row = self._row_from(name)
        return _path(row) == name and not row.startswith(_SKIP_WORKTREE)

    @cached_property
    def objects(self) -> dict[str, str]:
        """The object of each tracked file."""
        return {os.fsdecode(_path(row)): row.split(b" ")[2].decode() for row in self._rows}

    @cached_property
    def named_like_secrets(self) -> list[str]:
        """Absolute paths."""
        paths = (f"{self._top}/{name}" for name in self.files)
        return sorted(path for path in paths if is_secret_name(path) is not False)

    def _row_from(self, name: bytes) -> bytes:
        """The first row whose path is `name` or sorts after it. Git keeps its index sorted."""
        at = bisect_left(self._rows, name, key=_path)
        return b"".join(self._rows[at : at + 1])


def index_of(top: str) -> GitIndex:
    """The index as it is now: the same object until it changes. Empty outside git, or where git cannot read it."""
    dot_git = f"{top}/.git"
    stamp = stamp_of(f"{dot_git}/index") or stamp_of(f"{own_git_folder(dot_git)}/index")
    if top not in _latest or _latest[top][0] != stamp:
        listing = b""
        if stamp:
            listing = run_git(dot_git, "ls-files", "-z", "-t", "--stage", work_tree=top).stdout
        _latest[top] = stamp, GitIndex(top, listing)
    return _latest[top][1]


def is_tracked(path: str, root: str) -> bool:
    """For the absolute path of a file, or of a folder above one."""
    return index_of(root).tracks(os.path.relpath(path, root))


def _path(row: bytes) -> bytes:
    return row.partition(b"\t")[2]
