"""Which hunks of a tree the person has marked as reviewed, and how far each session's last review went."""

from collections.abc import Iterable

from msgspec import Struct

from sentinel_tui.review.saved import SavedFile
from sentinel_tui.workspace.workspace import Workspace

MAX_MARKS = 100_000
MAX_SESSIONS = 1_000


class _Saved(Struct):
    """Both are oldest first, and the oldest are dropped past the limit."""

    hunks: list[str] = []
    last_reviews: dict[str, str] = {}


class Marks:
    """A hunk's id changes with its content, so a mark lasts until the hunk changes. Methods raise SessionError."""

    def __init__(self, workspace: Workspace) -> None:
        self._file = SavedFile(workspace, "marks", _Saved)

    def reviewed(self) -> frozenset[str]:
        """The ids of the marked hunks. It reads the file, so keep the result while drawing."""
        return frozenset(self._file.read().hunks)

    def mark(self, hunks: Iterable[str]) -> None:
        with self._file.changing() as saved:
            saved.hunks = list(dict.fromkeys([*saved.hunks, *hunks]))[-MAX_MARKS:]

    def unmark(self, hunks: Iterable[str]) -> None:
        dropped = set(hunks)
        with self._file.changing() as saved:
            saved.hunks = [each for each in saved.hunks if each not in dropped]

    def last_review(self, session: str) -> str:
        """The checkpoint that the session's last review was made at, or '' if there has been none."""
        return self._file.read().last_reviews.get(session, "")

    def finish_review(self, session: str, checkpoint: str) -> None:
        """What comes after this checkpoint is new in the next review."""
        with self._file.changing() as saved:
            saved.last_reviews.pop(session, None)
            saved.last_reviews[session] = checkpoint
            saved.last_reviews = dict(list(saved.last_reviews.items())[-MAX_SESSIONS:])
