"""Turns a step's write logs into its attachment of saved files: the paths that its trees do not hold in full."""

from collections.abc import Mapping
from pathlib import Path
from typing import NamedTuple

from sentinel_tui.checkpoints.records import Attachment
from sentinel_tui.checkpoints.store import HistoryStore
from sentinel_tui.repo.write_log import Before


class Claim(NamedTuple):
    """What a path was before the writes that one commit records."""

    before: Before | None
    """None where the step had written it for an earlier commit too: it was as that commit left it."""
    folder: Path
    """The log's folder, which holds the copy that `before` names."""


def collect(
    root: Path, store: HistoryStore, claims: Mapping[str, Claim], old_tree: bytes, new_tree: bytes
) -> Attachment | None:
    """The attachment for a commit that goes from `old_tree` to `new_tree`, or None if those hold everything.

    `claims` has every path, from the root, that the step wrote since its last commit and that is still its own. What
    is at each of them now is its after state. Git's folders are left out here.
    """
    return None
