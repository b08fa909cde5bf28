"""What a run really did to the repository: its files, commits, branches and pushes."""

import os
from collections.abc import Collection, Iterable, Sequence
from pathlib import Path

from msgspec import Struct

from sentinel_tui.checkpoints.git_changes import GitChange, ref_in_words
from sentinel_tui.checkpoints.git_content import ids_on_disk
from sentinel_tui.checkpoints.git_repository import REMOTES, GitRepository, as_input, lines
from sentinel_tui.repo.worktrees import first_entry

Period = tuple[float, float]


class GitFacts(Struct):
    """Each item is a few words for the summary."""

    commits: list[str] = []
    refs: list[str] = []
    pushes: list[str] = []
    why_unknown: str = ""


def changed_files(root: Path, paths: Iterable[str], made: Collection[str], worktrees: Iterable[str]) -> list[str]:
    """`paths` without those that were made and removed again, and those that a new worktree only checked out."""
    changed = {path for path in paths if path not in made or os.path.lexists(root / path)}
    for top in worktrees:
        prefix = f"{os.path.relpath(top, root)}/"
        new = [path for path in changed if path in made and path.startswith(prefix)]
        if new:
            checked_out = _first_checkout(top)
            changed -= {path for path in new if checked_out.get(path.removeprefix(prefix)) in ids_on_disk(root / path)}
    return sorted(changed)


def git_facts(root: Path, changes: Sequence[GitChange], commands: Sequence[Period]) -> GitFacts:
    """`changes` are those of the run's steps, oldest first, and `commands` say when its commands ran."""
    facts = GitFacts()
    by_repository: dict[Path, list[GitChange]] = {GitRepository.at(root / ".git").common: []}
    for change in changes:
        by_repository.setdefault(GitRepository.at(root / change.folder).common, []).append(change)
    for folder, own_changes in by_repository.items():
        repository = GitRepository(folder, folder)
        if not repository.exists:
            continue
        if own_changes:
            facts.commits += _commits(repository, own_changes)
            facts.refs += _refs(repository, own_changes)
        if commands:
            facts.pushes += _pushes(repository, commands)
    return facts


def _commits(repository: GitRepository, changes: Sequence[GitChange]) -> list[str]:
    """Those that were made and that a ref still reaches, so not one that was amended."""
    made = dict.fromkeys(commit for change in changes for commit in reversed(change.after.made))
    present = repository.present(made)
    lost = repository.run("rev-list", "--stdin", "--not", "--all", stdin=as_input(present)).split()
    standing = [commit for commit in made if commit in present and commit not in lost]
    if not standing:
        return []
    options = ("--no-walk=unsorted", "--no-show-signature", "--format=%h %s", "--stdin")
    return list(lines(repository.run("log", *options, stdin=as_input(standing))))


def _refs(repository: GitRepository, changes: Sequence[GitChange]) -> list[str]:
    before: dict[str, str] = {}
    for change in changes:
        before = change.before.refs | before
    now = repository.refs()
    described = []
    for name, was in sorted(before.items()):
        if not name.startswith(("refs/heads/", "refs/tags/")) or now.get(name, "") == was:
            continue
        if not was:
            described.append(f"made {ref_in_words(name)}")
        elif name in now:
            described.append(f"moved {ref_in_words(name)} to {now[name][:7]}")
        else:
            described.append(f"deleted {ref_in_words(name)}")
    return described


def _pushes(repository: GitRepository, commands: Sequence[Period]) -> list[str]:
    """git logs each push that a remote accepted. One from a time when no command ran is the person's."""
    options = ("--walk-reflogs", "--no-show-signature", "--date=unix", "--grep-reflog=^update by push")
    pushed: dict[str, str] = {}
    for line in lines(repository.try_run("log", *options, "--format=%h %gD", "--remotes", "--") or ""):
        commit, _, entry = line.partition(" ")
        name, _, seconds = entry.removesuffix("}").rpartition("@{")
        if any(int(start) <= int(seconds) <= end for start, end in commands):
            pushed.setdefault(name.removeprefix(REMOTES), commit)
    return [f"{name} at {commit}" for name, commit in pushed.items()]


def _first_checkout(top: str) -> dict[str, str]:
    """The id of each file that the worktree began with."""
    commit = first_entry(top).split()[1:2]
    listing = GitRepository.at(Path(top, ".git")).try_run("ls-tree", "-r", "-z", "--full-tree", *commit) or ""
    rows = (row.partition("\t") for row in listing.split("\0") if row)
    return {path: fields.split()[2] for fields, _, path in rows}
