"""The after-check's policy for git: a commit's content is judged as writes, and others' work may not be discarded."""

import os
from collections.abc import Callable

from msgspec import Struct, structs

from sentinel_tui.checkpoints.git_review import GitReview
from sentinel_tui.clipping import name_some
from sentinel_tui.policy.verdicts import Requirement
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
    review: GitReview,
    root: str,
    of_tree: list[Requirement],
    overreach: Callable[[Touch], list[Requirement]],
    *,
    was_asked: Callable[[str], bool],
) -> GitFindings:
    """`of_tree` are the requirements of the step's changes to the tree, and `overreach` gives those of one write.

    `was_asked` tells whether a person has already let the step discard an absolute path. `.git` stands for history.
    """
    checked_out = review.checked_out({os.path.relpath(each.path, root) for each in of_tree})
    requirements = [
        each for each in of_tree if each.kind not in ("scope", "gate") or os.path.relpath(each.path, root) not in checked_out
    ]
    needs = {}
    for version in review.unseen_versions():
        touch = Touch(os.path.join(root, version.path), "write" if version.new else "delete")
        if found := overreach(touch):
            needs[version] = found
    versions = review.without_replayed(needs)
    by_git = [
        structs.replace(each, why=f"{each.why} That change is in a commit or the index, and not in the tree.")
        for version in versions
        for each in needs[version]
    ]
    by_git += _discards(review, root, was_asked)
    # The text of a secret or a protected file is never shown.
    shown = [each for each in versions if all(found.kind in ("gate", "scope") for found in needs[each])]
    committed = [(each.path, *review.texts(each)) for each in shown[:MAX_DIFFS]]
    return GitFindings(list(dict.fromkeys([*requirements, *by_git])), bool(by_git), committed)


def _discards(review: GitReview, root: str, was_asked: Callable[[str], bool]) -> list[Requirement]:
    git_folder = os.path.join(root, ".git")
    requirements = [
        Requirement("destroy", f"It wrote {name}, which makes git show other content than it stores.", path=git_folder)
        for name in review.replacements()
    ]
    if not was_asked(git_folder) and (gone := review.discarded_history()):
        why = f"It discarded {name_some(gone, MAX_NAMED)}, which is not this session's own work."
        requirements.append(Requirement("destroy", why, path=git_folder))
    for path in review.discarded_files():
        if not was_asked(os.path.join(root, path)):
            why = f"It discarded uncommitted work in {path}, which is not this session's own."
            requirements.append(Requirement("destroy", why, path=os.path.join(root, path)))
    return requirements
