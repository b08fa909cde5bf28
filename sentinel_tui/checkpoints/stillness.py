"""Tells every process that uses a history whether a step is running in any of them."""

import fcntl
import os
from pathlib import Path

from sentinel_tui.checkpoints.records import HistoryError

RETRY_SECONDS = 0.05


class Stillness:
    """Running steps share one lock; an undo holds it alone. Neither call waits, and a lock ends with its process."""

    def __init__(self, store: Path) -> None:
        self._store = store
        self._descriptor: int | None = None

    def disturb(self) -> bool:
        """For a step. False while another process needs the tree still."""
        return self._lock(fcntl.LOCK_SH)

    def hold(self) -> bool:
        """False while a step runs."""
        return self._lock(fcntl.LOCK_EX)

    def release(self) -> None:
        descriptor, self._descriptor = self._descriptor, None
        if descriptor is not None:
            os.close(descriptor)

    def _lock(self, how: int) -> bool:
        try:
            if self._descriptor is None:
                self._store.mkdir(mode=0o700, parents=True, exist_ok=True)
                self._descriptor = os.open(self._store / "running", os.O_RDWR | os.O_CREAT, 0o600)
            fcntl.flock(self._descriptor, how | fcntl.LOCK_NB)
        except OSError as error:
            self.release()
            if isinstance(error, BlockingIOError):
                return False
            raise HistoryError(f"Could not take a checkpoint: {error.strerror} ({str(self._store)!r}).") from error
        return True
