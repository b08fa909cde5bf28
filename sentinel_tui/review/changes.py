"""Opens reviews of a tree and reverts their hunks, with or without a live session."""

import time
from collections.abc import Sequence

from sentinel_tui.checkpoints.history import History
from sentinel_tui.checkpoints.hunk_review import Review
from sentinel_tui.checkpoints.hunks import Choice, Scope
from sentinel_tui.checkpoints.leases import RETRY_SECONDS
from sentinel_tui.checkpoints.records import Checkpoint, CheckpointMetadata, Plan
from sentinel_tui.workspace.workspace import Workspace

MAX_WAIT_SECONDS = 5.0


class Changes:
    """Every call blocks, is safe from any thread, and raises only HistoryError. Close it after its last review."""

    def __init__(self, workspace: Workspace, session: str = "") -> None:
        """Reverts are recorded in the name of `session`."""
        self._session = session
        self.history = History(workspace.root, workspace.history_folder, exclude=(workspace.state, workspace.config))

    def review(self, scope: Scope) -> Review:
        """Stores the person's pending edits first, so that it shows the files as they stand."""
        return Review.open(self.history, scope)

    def plan_revert(self, review: Review, choices: Sequence[Choice]) -> Plan:
        """To revert a file, choose all its hunks. A hunk that has changed since the review is an error."""
        from sentinel_tui.checkpoints.hunk_revert import plan_revert

        return plan_revert(self.history, review.scope, choices, CheckpointMetadata("undo", session=self._session))

    def revert(self, review: Review, choices: Sequence[Choice]) -> Checkpoint:
        """Plans and applies it, after a short wait for running steps. Live sessions tell their agents."""
        deadline = time.monotonic() + MAX_WAIT_SECONDS
        while self.history.running_steps() and time.monotonic() < deadline:
            time.sleep(RETRY_SECONDS)
        return self.history.apply(self.plan_revert(review, choices))

    def close(self) -> None:
        self.history.close()
