"""What a git command would throw away. A plain value, and cheap to import."""

from typing import Literal

from msgspec import Struct

ALL_STASHES = "*"


class Discard(Struct, frozen=True, kw_only=True):
    """What a git command would throw away."""

    folder: str
    """Where its pathspecs start."""
    edits: tuple[str, ...] = ()
    """Pathspecs whose uncommitted changes go."""
    untracked: tuple[str, ...] = ()
    """Pathspecs whose untracked files go."""
    ignored: Literal["stay", "too", "only"] = "stay"
    stashes: tuple[str, ...] = ()
    """Each as `stash@{1}`, or `ALL_STASHES`."""
    forced: tuple[str, ...] = ()
    """The full names of refs that are deleted or overwritten."""
    move: tuple[str, str] | None = None
    """A ref, and the revision that it moves to."""
