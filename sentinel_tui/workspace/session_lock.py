"""The lock that a process holds on a session for as long as it has it open."""

import os
import time
from contextlib import suppress
from pathlib import Path
from typing import IO

from sentinel_tui.errors import SessionError
from sentinel_tui.repo.files import is_locked, open_locked
from sentinel_tui.workspace.workspace import Workspace

TRIES = 5
RETRY_SECONDS = 0.02


def lock_session(workspace: Workspace, session: str) -> IO[str]:
    """Keeps any other process from opening the session until the result is closed."""
    path = _lock_file(workspace, session)
    try:
        path.parent.mkdir(exist_ok=True)
        # `opened_at` holds the lock for an instant, so one refusal proves nothing.
        for _ in range(TRIES):
            with suppress(BlockingIOError):
                lock = open_locked(path, wait=False)
                os.utime(path)
                return lock
            time.sleep(RETRY_SECONDS)
    except OSError as error:
        raise SessionError(f"Cannot write to {path.parent}: {error.strerror}. Fix that, then try again.") from error
    raise SessionError(f"Session {session} is open in another terminal. Close it there first.")


def opened_at(workspace: Workspace, session: str) -> float | None:
    """When the process that has the session open took it, or None if none has."""
    path = _lock_file(workspace, session)
    with suppress(OSError):
        if is_locked(path, count_shared=False):
            return path.stat().st_mtime
    return None


def _lock_file(workspace: Workspace, session: str) -> Path:
    return workspace.state / "claims" / session
