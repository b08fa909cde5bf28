"""Tells what a step's merge, pull or rebase took from existing commits apart from the step's own work."""

import tempfile
from collections.abc import Container, Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

from sentinel_tui.checkpoints.attachments import bodies
from sentinel_tui.checkpoints.git_changes import GitChange, read_changes
from sentinel_tui.checkpoints.git_content import ABSENT, files_in
from sentinel_tui.checkpoints.git_repository import SYMBOLIC, GitRepository
from sentinel_tui.checkpoints.records import HistoryError
from sentinel_tui.checkpoints.store import Commit, HistoryStore
from sentinel_tui.checkpoints.trees import Entry
from sentinel_tui.repo.git import run_git


def merged_id(checkpoint: str) -> str:
    """Stands for the part of a checkpoint that it merged."""
    return f"{checkpoint}+merged"


class Merge(NamedTuple):
    """The commit that a step merged. Both mappings are from a path to the id of its content."""

    repository: GitRepository
    commit: str
    base: dict[str, str]
    theirs: dict[str, str]

    def explains(self, old_path: str, old: Entry | None, path: str, new: Entry | None) -> bool:
        """Whether it alone took the file from `old` to `new`."""
        if old and new and (old.kind != new.kind or (old.mode ^ new.mode) & 0o100):
            return False
        ids = [entry.sha.hex() if entry else ABSENT for entry in (old, new)]
        return ids == [self.base.get(old_path, ABSENT), self.theirs.get(path, ABSENT)]

    def applied(self, path: str, text: bytes) -> bytes | None:
        """The text with those of its changes that do not conflict. None if it has none, or git cannot tell."""
        base, theirs = self.base.get(path), self.theirs.get(path)
        if not base or not theirs or base == theirs:
            return None
        blobs = [run_git(self.repository.own, "cat-file", "blob", id) for id in (base, theirs)]
        with tempfile.TemporaryDirectory() as folder:
            files = [Path(folder, name) for name in ("ours", "base", "theirs")]
            for file, data in zip(files, [text, *(blob.stdout for blob in blobs)], strict=True):
                file.write_bytes(data)
            merged = run_git(self.repository.own, "merge-file", "--ours", "--stdout", *map(str, files))
        return None if any(each.returncode for each in (*blobs, merged)) else merged.stdout


def merges_in(root: Path, store: HistoryStore, commits: Sequence[Commit], log: Sequence[Commit]) -> dict[str, Merge]:
    """By checkpoint. A commit that any step of the whole `log` made is an agent's work, however it arrives."""
    steps = [each for each in commits if each.checkpoint.note.kind == "step" and each.checkpoint.changes]
    changes = [(step.checkpoint.id, change) for step in steps for change in _git_changes(store, [step])]
    if not changes:
        return {}
    repository, found = GitRepository.at(root / ".git"), {}
    made = {id for change in _git_changes(store, log) for id in change.after.made}
    for checkpoint, change in changes:
        try:
            merge = _merge_of(repository, change, made)
        except HistoryError:
            continue  # Git no longer has those commits, so all of it counts as the step's.
        if merge:
            found[checkpoint] = merge
    return found


def _git_changes(store: HistoryStore, commits: Sequence[Commit]) -> Iterator[GitChange]:
    for body in bodies(store, commits, "git"):
        yield from (change for change in read_changes(body) if change.folder == ".git")


def _merge_of(repository: GitRepository, change: GitChange, made: Container[str]) -> Merge | None:
    before, after = change.before, change.after
    if before.head != after.head:
        return None
    branch = after.head.removeprefix(SYMBOLIC)
    start, end = before.refs.get(branch), after.refs.get(branch)
    if "MERGE_HEAD" in after.operation and not before.operation:
        end = after.operation["MERGE_HEAD"].partition("\n")[0]
        start = start or _tip_before_merging(repository, branch, end)
    if not (start and end):
        return None
    gained = repository.run("rev-list", "--topo-order", "--end-of-options", end, f"^{start}").split()
    theirs = next((id for id in gained if id not in made), None)
    if theirs is None or any(id in made for id in repository.commits([theirs], without=[start])):
        return None
    base = repository.run("merge-base", start, theirs).strip()
    return Merge(repository, theirs, files_in(repository, base), files_in(repository, theirs))


def _tip_before_merging(repository: GitRepository, branch: str, commit: str) -> str:
    """For a merge that the step left unfinished, and that may have been committed since."""
    rows = repository.run("rev-list", "--merges", "--parents", "--end-of-options", branch, f"^{commit}")
    for row in rows.splitlines():
        parents = row.split()[1:]
        if commit in parents[1:]:
            return parents[0]
    return branch
