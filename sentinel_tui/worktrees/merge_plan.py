"""Works out what landing a worktree would do, and what stands in its way. It changes nothing."""

import os
import re
import textwrap
from collections.abc import Collection, Iterator
from pathlib import Path, PurePosixPath
from typing import Literal

from msgspec import Struct

from sentinel_tui.errors import SessionError
from sentinel_tui.journal.store import SessionRecord
from sentinel_tui.repo.gates import gates_of
from sentinel_tui.repo.git import git_folders
from sentinel_tui.repo.protection import Protection
from sentinel_tui.repo.secret_files import is_secret
from sentinel_tui.workspace.policy_loader import locations_of
from sentinel_tui.workspace.workspace import Workspace
from sentinel_tui.worktrees.merge_git import FileChange, TreeGit
from sentinel_tui.worktrees.records import Worktree

Method = Literal["merge", "rebase", "squash", "pull request"]
MAX_SUBJECT = 72
_SPARSE_SETTING = re.compile(r"core\.sparsecheckout(cone)?|index\.sparse")


class MergeSource(Struct, frozen=True):
    """A worktree, and where its work is to land."""

    record: Worktree
    worktree: Workspace
    origin: Workspace
    into: str
    """The origin's branch, or '' for a worktree that was made from a detached HEAD."""
    session: SessionRecord | None
    """The latest that got a prompt there."""


class LandingFile(Struct, frozen=True):
    """One file that the landing changes."""

    path: str
    status: str
    lines_added: int
    lines_removed: int
    care: str
    """Why it is gated or protected, or ''."""


class MergePlan(Struct, frozen=True):
    """A landing, worked out and not yet made. With a conflict or an overlap it cannot be made."""

    source: MergeSource
    method: Method
    branch: str
    """The worktree's, or '' if its HEAD is detached."""
    tip: str
    origin_tip: str
    tree: str
    """The worktree's files, with its uncommitted work."""
    expected: str
    """The tree that should land."""
    subjects: tuple[str, ...]
    uncommitted: tuple[str, ...]
    unstaged: tuple[str, ...]
    """Those of the uncommitted files that have yet to be added."""
    staying: tuple[str, ...]
    """Secrets and nested repositories that are neither committed nor staged, which never land."""
    files: tuple[LandingFile, ...]
    conflicts: tuple[str, ...]
    overlaps: tuple[str, ...]
    """The person's uncommitted work that the landing would overwrite."""
    changes_submodule: bool

    @property
    def is_empty(self) -> bool:
        return not (self.files or self.conflicts)

    @property
    def target(self) -> str:
        return self.source.into or self.origin_tip[:12]

    @property
    def needs_message(self) -> bool:
        return self.method in ("squash", "pull request") or bool(self.uncommitted)

    @property
    def suggested_message(self) -> str:
        if len(self.subjects) == 1 and not self.uncommitted:
            return self.subjects[0]
        if self.source.session and self.source.session.title:
            return textwrap.shorten(self.source.session.title, MAX_SUBJECT, placeholder="…")
        return f"Land {self.branch or self.source.worktree.root.name}"


def plan_merge(source: MergeSource, method: Method) -> MergePlan:
    """Raises SessionError if either tree is in no state for it."""
    # A pull request leaves the origin's files alone, so their state does not matter.
    is_local = method != "pull request"
    origin = TreeGit(source.origin.root, source.origin.environment)
    worktree = _checked_worktree(source, origin)
    origin_tip = _origin_tip(source, origin, is_local=is_local)
    tip = worktree.commit_id("HEAD")
    base = tip and origin.base_of(origin_tip, tip)
    if not base:
        raise SessionError(f"The worktree {worktree.root} has no commit in common with {source.into or 'HEAD'}.")
    unstaged, staying = _unstaged_work(worktree)
    tree, work = worktree.tree_with(unstaged), tip
    uncommitted = [change.path for change in worktree.changes(tip, tree)]
    if uncommitted:
        work = worktree.trial_commit(tree, tip)
    outcome = None
    if is_local and base != origin_tip:
        outcome = _trial(origin, origin_tip, work, method)
        if outcome is None:  # An old git. The origin's own changes must be expected too, or they would seem a hook's.
            outcome = origin.tree_after(origin_tip, origin.changes(base, tree)), []
    before, after, conflicts = base, tree, list[str]()
    if outcome and outcome[1]:
        conflicts = outcome[1]
    elif outcome:
        before, after = origin_tip, outcome[0]
    changes = origin.changes(before, after)
    return MergePlan(
        source=source,
        method=method,
        branch=worktree.branch(),
        tip=tip,
        origin_tip=origin_tip,
        tree=tree,
        expected=after,
        subjects=tuple(subject for _, subject in origin.commits(origin_tip, tip)),
        uncommitted=tuple(uncommitted),
        unstaged=tuple(unstaged),
        staying=tuple(staying),
        files=tuple(_described(source.origin, changes, origin.line_counts(before, after))),
        conflicts=tuple(conflicts),
        overlaps=tuple(overlaps(origin, changes)) if is_local else (),
        changes_submodule=any(change.is_submodule for change in changes),
    )


def overlaps(origin: TreeGit, changes: Collection[FileChange]) -> list[str]:
    """What is modified, staged, untracked or ignored in the origin, and in the way of these changes."""
    paths = {change.path for change in changes}
    written = {change.path for change in changes if change.status != "D"}
    folders = {str(folder) for path in written for folder in PurePosixPath(path).parents}
    found = set()
    for entry in origin.uncommitted():
        path = entry.rstrip("/")
        if path in paths or path in folders or not written.isdisjoint(map(str, PurePosixPath(path).parents)):
            found.add(path)
    # Git's status leaves out ignored files, and its merge would overwrite them.
    for change in changes:
        if change.status == "A" and not change.is_submodule:
            found.update(set(_files_at(origin.root, change.path)) - (paths - written))
    found.update(folder for folder in folders - paths if _is_no_folder(origin.root / folder))
    return sorted(found)


def _files_at(root: Path, path: str) -> Iterator[str]:
    if (root / path).parent.resolve() != (root / path).parent:
        return  # A link above it is itself replaced, or in the way.
    if _is_no_folder(root / path):
        yield path
    else:
        for folder, _, names in os.walk(root / path):
            yield from (os.path.relpath(f"{folder}/{name}", root) for name in names)


def _is_no_folder(path: Path) -> bool:
    return path.is_symlink() or (path.exists() and not path.is_dir())


def _checked_worktree(source: MergeSource, origin: TreeGit) -> TreeGit:
    """Git must not follow a `.git` or settings that the agent could have written."""
    root, own = source.record.root, os.path.realpath(source.record.git_folder)
    if source.worktree.root != root or git_folders(root / ".git") != [own, str(origin.common)]:
        raise SessionError(f"{root}/.git no longer leads to this repository, so nothing was run there.")
    worktree = TreeGit(root, source.origin.environment)
    own_settings = worktree.own / "config.worktree"
    if own_settings.exists():
        for name in worktree.run("config", "-z", "--name-only", "--list", f"--file={own_settings}").split("\0")[:-1]:
            if worktree.settings.get(name) != origin.settings.get(name) and not _SPARSE_SETTING.fullmatch(name):
                raise SessionError(
                    f"The worktree has its own git setting {name}, so nothing was run. Remove it from {own_settings}."
                )
    if operation := worktree.operation():
        raise SessionError(f"A {operation} is in progress in {root}. Finish it, or run `git {operation} --abort`.")
    return worktree


def _origin_tip(source: MergeSource, origin: TreeGit, *, is_local: bool) -> str:
    branch = origin.branch()
    if is_local and (operation := origin.operation()):
        raise SessionError(f"A {operation} is in progress in {origin.root}. Finish or abort it first.")
    if is_local and branch != source.into:
        advice = "Switch back"
        if branch:
            advice += f", or land it there with `sentinel merge --into {branch}`"
        detached = "a detached HEAD"
        raise SessionError(
            f"This work is for {source.into or detached}, but {origin.root} is now on {branch or detached}. {advice}."
        )
    tip = origin.commit_id("HEAD")
    if source.into:
        tip = origin.commit_id(f"refs/heads/{source.into}")
    if not tip:
        raise SessionError(f"There is no branch {source.into} any more. Name another with `sentinel merge --into`.")
    return tip


def _unstaged_work(worktree: TreeGit) -> tuple[list[str], list[str]]:
    """The paths that land, and those that stay."""
    landing, staying = [], []
    for path, status in worktree.uncommitted().items():
        if "U" in status or status in ("AA", "DD"):
            raise SessionError(f"{path} has an unresolved conflict in {worktree.root}. Resolve it first.")
        if status[1] == " ":
            continue
        if path.endswith("/") or is_secret(str(worktree.root / path)):
            staying.append(path)
        else:
            landing.append(path)
    return landing, staying


def _trial(origin: TreeGit, origin_tip: str, work: str, method: Method) -> tuple[str, list[str]] | None:
    """The tree that would result, and the conflicts. A rebase can meet conflicts that a merge does not."""
    merged = origin.trial_merge(origin_tip, work)
    if method != "rebase" or merged is None:
        return merged
    tree = origin.tree_id(origin_tip)
    replayed = origin.run("rev-list", "--cherry-pick", "--right-only", f"{origin_tip}...{work}").split()
    for commit, _ in origin.commits(origin_tip, work):
        parent = origin.commit_id(f"{commit}^")
        if commit not in replayed or not parent:
            continue
        # With the same parent, the merge takes only this commit's own change.
        merged = origin.trial_merge(origin.trial_commit(tree, parent), commit)
        if merged is None or merged[1]:
            return merged
        tree = merged[0]
    return tree, []


def _described(origin: Workspace, changes: list[FileChange], counts: dict[str, tuple[int, int]]) -> list[LandingFile]:
    """Gated and protected files first."""
    locations = locations_of(origin)
    gates, protection = gates_of(locations), Protection(locations)
    files = []
    for change in changes:
        path, care = str(origin.root / change.path), ""
        if kind := gates.on(change.path):
            care = f"gated: {kind}"
        elif protection.why(path):
            care = "protected"
        elif is_secret(path):
            care = "a secret"
        files.append(LandingFile(change.path, change.status, *counts.get(change.path, (0, 0)), care))
    return sorted(files, key=lambda file: not file.care)
