"""The after-check's policy for git: a commit's content is judged as writes, and others' work may not be discarded."""

import os

from msgspec import Struct, structs

from sentinel_tui.checkpoints.git_review import GitReview
from sentinel_tui.checkpoints.records import HistoryError
from sentinel_tui.clipping import name_some
from sentinel_tui.policy.monitor import Monitor
from sentinel_tui.policy.verdicts import Requirement, Verdict
from sentinel_tui.repo.git import GitError
from sentinel_tui.repo.paths import within_any
from sentinel_tui.shell.types import Touch

MAX_NAMED = 5
MAX_DIFFS = 10


class GitFindings(Struct, frozen=True):
    """What the after-check asks, once git's part in a step is known."""

    requirements: list[Requirement]
    is_by_git: bool = False
    """Some are for what git did, so that only undoing the whole step takes them back."""
    committed: list[tuple[str, str, str]] = []
    """Each path that is asked about and is only in a commit or the index, with its text before and after."""


def check_git(
    review: GitReview, monitor: Monitor, principal: str, verdict: Verdict | None, of_tree: list[Requirement]
) -> GitFindings:
    """`of_tree` are the requirements of the changes to the tree. A background job's changes have no `verdict`."""
    root = monitor.locations.root
    try:
        return _check(review, monitor, principal, verdict, of_tree)
    except (HistoryError, GitError, OSError) as error:
        why = f"Sentinel could not check what it did in git: {error}"
        return GitFindings([*of_tree, Requirement("destroy", why, path=os.path.join(root, ".git"))], is_by_git=True)


def _check(
    review: GitReview, monitor: Monitor, principal: str, verdict: Verdict | None, of_tree: list[Requirement]
) -> GitFindings:
    root = monitor.locations.root
    checked_out = review.checked_out({os.path.relpath(each.path, root) for each in of_tree})
    requirements = [
        each
        for each in of_tree
        if each.kind not in ("scope", "gate") or os.path.relpath(each.path, root) not in checked_out
    ]
    needs = {}
    for version in review.unseen_versions():
        touch = Touch(os.path.join(root, version.path), "write" if version.new else "delete")
        if found := monitor.overreach(principal, [touch]):
            needs[version] = found
    versions = review.without_replayed(needs)
    by_git = [
        structs.replace(each, why=f"{each.why} That change is in a commit or the index, and not in the tree.")
        for version in versions
        for each in needs[version]
    ]
    by_git += _discards(review, root, verdict)
    # The text of a secret or a protected file is never shown.
    shown = [each for each in versions if all(found.kind in ("gate", "scope") for found in needs[each])]
    committed = [(each.path, *review.texts(each)) for each in shown[:MAX_DIFFS]]
    return GitFindings(list(dict.fromkeys([*requirements, *by_git])), bool(by_git), committed)


def _discards(review: GitReview, root: str, verdict: Verdict | None) -> list[Requirement]:
    """What the step's own text discards was judged before it ran."""
    asked: set[str] = set()
    named: set[str] = set()
    if verdict and verdict.profile:
        asked, named = {each.kind for each in verdict.requirements}, verdict.profile.losable
        if verdict.discards is not None:
            named = set(verdict.discards)
    git_folder = os.path.join(root, ".git")
    requirements = [
        Requirement("destroy", f"It wrote {name}, which makes git show other content than it stores.", path=git_folder)
        for name in review.replacements()
    ]
    if "git_history" not in asked and (gone := review.discarded_history()):
        why = f"It discarded {name_some(gone, MAX_NAMED)}, which is not this session's own work."
        requirements.append(Requirement("destroy", why, path=git_folder))
    for path in (*review.discarded_files(), *review.removed_data()):
        if "git_files" not in asked and not within_any(os.path.join(root, path), named):
            why = f"It discarded uncommitted work in {path}, which is not this session's own."
            requirements.append(Requirement("destroy", why, path=os.path.join(root, path)))
    return requirements
