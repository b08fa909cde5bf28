"""The after-check's policy for git: a commit's content is judged as writes, and others' work may not be discarded."""

import os
from pathlib import Path

from msgspec import Struct, structs

from sentinel_tui.checkpoints.git_review import GitReview
from sentinel_tui.checkpoints.records import HistoryError
from sentinel_tui.clipping import name_some
from sentinel_tui.policy.monitor import Monitor
from sentinel_tui.policy.verdicts import Requirement, Verdict
from sentinel_tui.repo.git import GitError, top_of
from sentinel_tui.repo.paths import upwards, within_any
from sentinel_tui.shell.types import Touch

MAX_NAMED = 5
MAX_DIFFS = 10
_ONLY_IN_GIT = "That change is in a commit or the index, and not in the tree."


class GitFindings(Struct):
    """What the after-check asks, once git's part in a step is known."""

    requirements: list[Requirement]
    is_by_git: bool = False
    """Some are for what git did, so that only undoing the whole step takes them back."""
    committed: list[tuple[str, str, str]] = []
    """Each path that is asked about and is only in a commit or the index, with its text before and after."""
    recorded: set[str] = set()
    """The absolute paths that the step committed, stashed or staged."""


def check_git(
    reviews: list[GitReview], monitor: Monitor, principal: str, verdict: Verdict | None, of_tree: list[Requirement]
) -> GitFindings:
    """`of_tree` are the requirements of the changes to the tree. A background job's changes have no `verdict`."""
    findings = GitFindings([])
    by_git: list[Requirement] = []
    for review in reviews:
        try:
            of_tree = _without_checked_out(review, of_tree)
            of_tree = _without_cleaned_up(review, of_tree)
            findings.recorded.update(os.path.join(review.top, path) for path in review.recorded_paths())
            by_git += _of_commits(review, monitor, principal, findings)
            by_git += _discards(review, verdict)
        except (HistoryError, GitError, OSError) as error:
            why = f"Sentinel could not check what it did in git: {error}"
            by_git.append(Requirement("destroy", why, path=str(review.top / ".git")))
    findings.requirements = list(dict.fromkeys([*of_tree, *by_git]))
    findings.is_by_git = bool(by_git)
    return findings


def _without_checked_out(review: GitReview, of_tree: list[Requirement]) -> list[Requirement]:
    paths = {each: os.path.relpath(each.path, review.top) for each in of_tree if each.kind in ("scope", "gate")}
    checked_out = review.checked_out(set(paths.values()))
    return [each for each in of_tree if paths.get(each) not in checked_out]


def _without_cleaned_up(review: GitReview, of_tree: list[Requirement]) -> list[Requirement]:
    removals = [each for each in of_tree if each.kind == "scope" and each.access == "delete"]
    paths = {each: os.path.relpath(each.path, review.top) for each in removals}
    # A file of a nested repository is untracked here, and is left to that repository's review.
    own = {path for each, path in paths.items() if top_of(Path(each.path).parent) == review.top}
    cleaned_up = review.cleaned_up(own)
    return [each for each in of_tree if paths.get(each) not in cleaned_up]


def _of_commits(review: GitReview, monitor: Monitor, principal: str, findings: GitFindings) -> list[Requirement]:
    """Also notes in `findings` the text that the card should show."""
    needs = {}
    for version in review.unseen_versions(monitor.locations.temp):
        touch = Touch(os.path.join(review.top, version.path), "write" if version.new else "delete")
        if found := monitor.overreach(principal, [touch]):
            needs[version] = found
    requirements = []
    for version in review.without_replayed(needs):
        requirements += [structs.replace(each, why=f"{each.why} {_ONLY_IN_GIT}") for each in needs[version]]
        # The text of a secret or a protected file is never shown.
        may_show = all(each.kind in ("gate", "scope") for each in needs[version])
        if may_show and len(findings.committed) < MAX_DIFFS:
            shown = monitor.locations.shown(os.path.join(review.top, version.path))
            findings.committed.append((shown, *review.texts(version)))
    return requirements


def _discards(review: GitReview, verdict: Verdict | None) -> list[Requirement]:
    """What the step's own text discards was judged before it ran."""
    asked: set[str] = set()
    named: set[str] = set()
    if verdict and verdict.profile:
        asked, named = {each.kind for each in verdict.requirements}, verdict.profile.losable
        if verdict.discards is not None:
            # The changes to many ignored files are listed by their folders.
            above = {folder for path in verdict.discards for folder in upwards(path)}
            named = {*verdict.discards, *(above & verdict.profile.losable)}
        named = {*named, *verdict.profile.worktrees.removed}
    git_folder = os.path.join(review.top, ".git")
    requirements = [
        Requirement("destroy", f"It wrote {name}, which makes git show other content than it stores.", path=git_folder)
        for name in review.replacements()
    ]
    for name in review.stray_symbolic_refs():
        why = f"It made {name} a symbolic ref to something that can change without being checked."
        requirements.append(Requirement("destroy", why, path=git_folder))
    if "git_history" not in asked and (gone := review.discarded_history()):
        why = f"It discarded {name_some(gone, MAX_NAMED)}, which is not this session's own work."
        requirements.append(Requirement("destroy", why, path=git_folder))
    for path in (*review.discarded_files(), *review.removed_data()):
        if "git_files" not in asked and not within_any(os.path.join(review.top, path), named):
            why = f"It discarded uncommitted work in {path}, which is not this session's own."
            requirements.append(Requirement("destroy", why, path=os.path.join(review.top, path)))
    return requirements
