"""Tells whether all the uncommitted work in one of the agent's worktrees is one session's own."""

import os
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from sentinel_tui.checkpoints.git_content import ABSENT, files_in, ids_on_disk
from sentinel_tui.checkpoints.git_repository import GitRepository
from sentinel_tui.checkpoints.records import Checkpoint
from sentinel_tui.repo.git import run_git

if TYPE_CHECKING:
    from sentinel_tui.checkpoints.history import History


def holds_only_own_work(history: "History", root: Path, top: Path, own_steps: Sequence[Checkpoint]) -> bool:
    """True where the session's steps, oldest first, lead from each file's committed content to its present one."""
    committed = files_in(GitRepository.at(top / ".git"), "HEAD")
    # Listing names runs none of the repository's filters, as `git status` would.
    listed = run_git(top / ".git", "ls-files", "-z", "--cached", "--others", "--exclude-standard", work_tree=top)
    if listed.returncode:
        return False
    steps = [history.written_ids(each.id) for each in reversed(own_steps)]
    for name in os.fsdecode(listed.stdout).split("\0")[:-1]:
        path, ids = os.path.relpath(top / name, root), ids_on_disk(top / name)
        safe = {ABSENT, committed.get(name, ABSENT)}
        for written in steps:
            if safe.isdisjoint(ids) and path in written and written[path][1] in ids:
                ids = {written[path][0]}
        if safe.isdisjoint(ids):
            return False
    return True
