"""How other processes follow a loop: by reading the journal's new events, and by testing two lock files.

A loop and its viewers share no socket. Events are numbered, so a reader keeps the last number that it saw and polls
for later ones. The loop holds one lock while it runs, and each viewer holds another. The system releases a lock
however its process ends, so neither can go stale.
"""

from pathlib import Path
from typing import IO

from sentinel_tui.errors import SessionError
from sentinel_tui.journal.events import Stored
from sentinel_tui.journal.redaction import Redactor
from sentinel_tui.journal.store import Journal
from sentinel_tui.repo.files import is_locked, open_locked
from sentinel_tui.workspace.workspace import Workspace

POLL_SECONDS = 0.1


class EventTail(Journal):
    """The journal, with queries for the events after a given number."""

    def __init__(self, workspace: Workspace) -> None:
        super().__init__(workspace.journal_file, Redactor(workspace.environment))

    def end(self) -> int:
        """The number of the newest event."""
        return int(self._run("SELECT coalesce(max(number), 0) FROM events", ())[0][0])

    def changed_since(self, number: int) -> set[str]:
        """The sessions that have an event after `number`."""
        return {session for (session,) in self._run("SELECT session FROM events WHERE number > ?", (number,))}

    def after(self, session: str, number: int, *kinds: type[Stored]) -> tuple[list[Stored], int]:
        """The session's events after `number`, of these kinds if any are named, and the newest number."""
        end = self.end()
        only = ""
        if kinds:
            only = f"AND type IN ({', '.join('?' * len(kinds))})"
        rows = self._run(
            f"SELECT body FROM events WHERE session = ? AND number > ? AND number <= ? {only} ORDER BY number",
            (session, number, end, *(kind.__name__ for kind in kinds)),
        )
        return [self._decode(body, Stored) for (body,) in rows], end


class LivenessLocks:
    """The paths of one loop's lock files: `running` is held by the loop, and `watched` by each viewer."""

    def __init__(self, workspace: Workspace, session: str) -> None:
        folder = workspace.state / "loops"
        self.running, self.watched = folder / f"{session}.run", folder / f"{session}.watch"
        self.offer = folder / f"{session}.raise"
        """An ordinary file, which says what a raise would set the limits to."""


def hold(path: Path, *, shared: bool = False) -> IO[str]:
    try:
        path.parent.mkdir(mode=0o700, exist_ok=True)
        return open_locked(path, shared=shared)
    except OSError as error:
        raise SessionError(f"Cannot write to {path.parent}: {error.strerror}.") from error


def is_held(path: Path, *, count_shared: bool = False) -> bool:
    try:
        return is_locked(path, count_shared=count_shared)
    except OSError:
        return False


def is_watched(liveness: LivenessLocks) -> bool:
    return is_held(liveness.watched, count_shared=True)
