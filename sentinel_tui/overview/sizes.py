"""The size of each session's changes that still stand."""

from pathlib import Path
from typing import NamedTuple

from sentinel_tui.checkpoints.hunk_review import Review
from sentinel_tui.checkpoints.hunks import Scope
from sentinel_tui.checkpoints.records import HistoryError
from sentinel_tui.errors import SessionError
from sentinel_tui.journal.store import SessionRecord
from sentinel_tui.review.changes import Changes
from sentinel_tui.workspace.workspace import Workspace


class DiffSize(NamedTuple):
    """The totals of what a review of the session would show."""

    files: int = 0
    added: int = 0
    removed: int = 0


class DiffSizes:
    """Works a size out again only once its tree has a new checkpoint. It blocks, so call it from one thread."""

    def __init__(self, workspace: Workspace) -> None:
        self._environment = workspace.environment
        self._trees: dict[Path, Changes] = {}
        self._known: dict[str, tuple[str, DiffSize]] = {}
        """By session: the checkpoint that the size was taken at, and the size."""
        self._scanned_at: dict[Changes, str] = {}
        """The checkpoint that each tree's last scan left. One scan serves all its sessions."""

    def close(self) -> None:
        while self._trees:
            self._trees.popitem()[1].close()

    def of(self, record: SessionRecord) -> DiffSize | None:
        """None if its tree is gone, or its history cannot be read."""
        if not record.root.is_dir():
            return None
        try:
            return self._measure(record.id, self._changes_of(record))
        except (HistoryError, SessionError):
            return None

    def _changes_of(self, record: SessionRecord) -> Changes:
        if record.root not in self._trees:
            self._trees[record.root] = Changes(Workspace.find(record.root, self._environment))
        return self._trees[record.root]

    def _measure(self, session: str, changes: Changes) -> DiffSize:
        latest = changes.history.log(1)
        if not latest:
            return DiffSize()
        taken_at, size = self._known.get(session, ("", DiffSize()))
        if taken_at != latest[0].id:
            if self._scanned_at.get(changes) == latest[0].id:
                review = Review.of_latest_checkpoint(changes.history, Scope(session=session))
            else:
                review = changes.review(Scope(session=session))
                self._scanned_at[changes] = changes.history.log(1)[0].id
            added = sum(file.lines_added for file in review.files)
            removed = sum(file.lines_removed for file in review.files)
            size = DiffSize(len(review.files), added, removed)
            self._known[session] = review.checkpoint, size
        return size
