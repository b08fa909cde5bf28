"""One repository of the tree, seen through the checkpoints: the tree's own, a nested one or a submodule."""

import os
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING

from sentinel_tui.checkpoints.git_changes import GitChange
from sentinel_tui.checkpoints.git_repository import GitRepository
from sentinel_tui.checkpoints.records import Change, Checkpoint
from sentinel_tui.repo.git import head_of, own_git_folder, run_git
from sentinel_tui.repo.git_config import config_of

if TYPE_CHECKING:
    from sentinel_tui.checkpoints.history import History


class Checkout:
    """Its paths are relative to `top`, as git's are."""

    def __init__(self, history: "History", root: Path, top: Path) -> None:
        self.history = history
        self.top = top
        self.repository = GitRepository.at(top / ".git")
        self._root = root
        self.is_whole_tree = top == root
        self._prefix = "" if self.is_whole_tree else f"{os.path.relpath(top, root)}/"

    def git_changes(self, checkpoint: Checkpoint) -> list[GitChange]:
        changes = self.history.git_changes(checkpoint)
        return [each for each in changes if own_git_folder(self._root / each.folder) == str(self.repository.own)]

    def changes(self, checkpoint: Checkpoint) -> dict[str, Change]:
        inside = (each for each in checkpoint.changes if each.path.startswith(self._prefix))
        return {each.path.removeprefix(self._prefix): each for each in inside}

    def file_ids(self, first: Checkpoint, last: Checkpoint) -> dict[str, tuple[str, str]]:
        ids = self.history.file_ids(first.id, last.id, in_sha256=self._uses_sha256)
        return {path.removeprefix(self._prefix): pair for path, pair in ids.items() if path.startswith(self._prefix)}

    @cached_property
    def _uses_sha256(self) -> bool:
        return config_of(str(self.top), os.path.expanduser("~")).values(r"extensions\.objectformat") == ["sha256"]

    def saved_ids(self, checkpoint: Checkpoint) -> dict[str, tuple[str, str]]:
        ids = self.history.saved_ids(checkpoint)
        return {path.removeprefix(self._prefix): pair for path, pair in ids.items() if path.startswith(self._prefix)}

    def worktrees_on(self, branches: set[str]) -> list[Path]:
        """The tops of the repository's other worktrees that have one of these branches checked out."""
        tops = []
        for pointer in self.repository.common.glob("worktrees/*/gitdir"):
            folder = pointer.parent
            if folder != self.repository.own and head_of(folder).removeprefix("ref: ") in branches:
                tops.append((folder / pointer.read_text(errors="replace").strip()).parent)
        return tops


def top_of_git_folder(folder: Path) -> Path:
    """A submodule's git folder names its working tree in its settings."""
    if folder.name == ".git":
        return folder.parent
    named = os.fsdecode(run_git(os.devnull, "config", "--file", str(folder / "config"), "core.worktree").stdout)
    return (folder / named.rstrip("\n")).resolve()
