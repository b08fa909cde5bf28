"""The git worktrees that agents have made from one tree. They are part of its workspace."""

import json
import os
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

from sentinel_tui.repo.files import write_atomically
from sentinel_tui.repo.git import own_git_folder, run_git, uses_reftable
from sentinel_tui.repo.lazy_re import lazy

RECORD = "worktrees.json"
"""In the tree's history folder."""
_IN_ADMIN_FOLDER = lazy(r"(^|/)\.git/worktrees(/|$)")


class AgentWorktrees:
    """A worktree is known by its place and its first reflog entry, so that a person's later one there is not."""

    def __init__(self, history_folder: Path | None = None) -> None:
        """With no folder it keeps the places in memory and never looks at them, as a replay needs."""
        self._record = history_folder and history_folder / RECORD
        self._assumed: set[str] = set()

    def present(self) -> tuple[str, ...]:
        made = {top for top, first in self._read() if is_worktree(top) and first_entry(top) == first}
        return tuple(sorted(made | self._assumed))

    def note(self, made: Iterable[str], removed: Iterable[str]) -> None:
        """For after a command. A removed one stays in the record, since an undo may bring it back."""
        if self._record is None:
            self._assumed = self._assumed.union(made).difference(removed)
            return
        entries = [[top, first_entry(top)] for top in made if is_worktree(top)]
        if entries:
            write_atomically(self._record, json.dumps(self._read() + entries).encode())

    def _read(self) -> list[list[str]]:
        with suppress(OSError, ValueError):
            if self._record:
                return list(json.loads(self._record.read_bytes()))
        return []


def is_worktree(top: str) -> bool:
    """Whether it is a linked worktree whose repository points back at it."""
    admin = Path(own_git_folder(f"{top}/.git"))
    with suppress(OSError, ValueError):
        pointer = admin / (admin / "gitdir").read_text().strip()
        return admin.parent.name == "worktrees" and os.path.normpath(pointer) == f"{top}/.git"
    return False


def first_entry(top: str) -> str:
    """Of the worktree's reflog, or ''. Its second word is the commit that was first checked out."""
    folder = own_git_folder(f"{top}/.git")
    if uses_reftable(folder):
        options = ("--walk-reflogs", "--no-show-signature", "--date=raw", "--format=reftable %H %gd")
        return b"".join(run_git(folder, "log", *options, "HEAD", "--").stdout.splitlines()[-1:]).decode()
    with suppress(OSError), open(f"{folder}/logs/HEAD", errors="replace") as log:
        return log.readline()
    return ""


def is_in_admin_folder(path: str) -> bool:
    """Whether it is among the files in which a repository keeps a worktree's HEAD, index and place."""
    return bool(_IN_ADMIN_FOLDER.search(path))
