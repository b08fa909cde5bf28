"""The after-check for a commit or merge that the person asked for. Nobody is asked: hooks get no gate opened."""

import os
from collections.abc import Iterator
from pathlib import Path

from sentinel_tui.checkpoints.git_content import ABSENT, files_in, ids_on_disk
from sentinel_tui.checkpoints.git_repository import GitRepository
from sentinel_tui.checkpoints.git_review import GitReview
from sentinel_tui.checkpoints.records import Checkpoint
from sentinel_tui.policy.after_check import ChangeSet, overreach_between_steps, without_scope
from sentinel_tui.policy.calls import MAIN
from sentinel_tui.policy.git_check import check_git
from sentinel_tui.policy.monitor import Monitor
from sentinel_tui.shell.types import Touch


def overreach_of_hooks(monitor: Monitor, made: list[Checkpoint], reviews: list[GitReview], expected: str) -> list[str]:
    """A sentence for each reason to take the step back. `expected` is the commit or tree that was agreed to."""
    if not made:
        return []
    root = Path(monitor.locations.root)
    repository = GitRepository.at(root / ".git")
    agreed = files_in(repository, expected) if expected else {}

    def is_agreed(path: str, ids: set[str]) -> bool:
        return bool(expected) and agreed.get(os.path.relpath(path, root), ABSENT) in ids

    written = overreach_between_steps(monitor, ChangeSet.of(made), is_agents_work=False)
    guarded = [each.path for each in written if not is_agreed(each.path, ids_on_disk(Path(each.path)))]
    for path, id in _recorded(monitor, reviews, expected):
        touch = Touch(path, "write" if id else "delete")
        if not is_agreed(path, {id}) and without_scope(monitor.overreach(MAIN, [touch])):
            guarded.append(path)
    shown = map(monitor.locations.shown, dict.fromkeys(guarded))
    reasons = [f"It changed {path}, which is gated or protected." for path in shown]
    of_git = check_git(reviews, monitor, MAIN, None, []).requirements
    return reasons + [each.why for each in of_git if each.kind not in ("gate", "protected", "scope")]


def _recorded(monitor: Monitor, reviews: list[GitReview], expected: str) -> Iterator[tuple[str, str]]:
    """The absolute path and the id of each new version of a file that went into a commit or the index."""
    for review in reviews:
        versions = review.unseen_versions(monitor.locations.temp)
        if expected:
            # A hook may also add a changed file of the tree that the person did not choose.
            versions = [*versions, *review.versions_at_head()]
        for version in review.without_replayed(versions):
            yield os.path.join(review.top, version.path), version.new
