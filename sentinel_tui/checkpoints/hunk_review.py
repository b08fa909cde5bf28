"""The changes of one scope that still stand at one checkpoint."""

from sentinel_tui.checkpoints.hunks import ChangedFile, Hunk, Scope


class Review:
    """It keeps showing the files as they were at `checkpoint`. Calls block, and raise only HistoryError."""

    scope: Scope
    """With the session's whole id, and the turn's number."""
    checkpoint: str
    files: tuple[ChangedFile, ...]
    """In path order."""
    turns: tuple[int, ...]
    """The session's turns that changed files."""

    def hunks(self, path: str) -> tuple[Hunk, ...]:
        """One file's, from top to bottom. They are worked out on first use."""
        raise NotImplementedError

    def contents(self, path: str) -> tuple[bytes | None, bytes | None]:
        """The file without the review's changes, and as it stands. None where it is absent, secret or too large."""
        raise NotImplementedError
