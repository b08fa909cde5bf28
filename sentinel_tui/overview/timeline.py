"""The timeline of a session that another process runs."""

import asyncio
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager

from sentinel_tui.checkpoints.leases import RETRY_SECONDS
from sentinel_tui.checkpoints.records import Checkpoint
from sentinel_tui.journal.bus import EventBus
from sentinel_tui.journal.store import Journal
from sentinel_tui.session.timeline import Timeline
from sentinel_tui.workspace.workspace import Workspace


class WatchedTimeline(Timeline):
    """Reads the history and undoes. It is never opened, since the session takes the checkpoints."""

    def __init__(self, workspace: Workspace, journal: Journal, session: str, turn_number: Callable[[], int]) -> None:
        super().__init__(workspace, EventBus(journal, session), turn_number=turn_number)

    def _hear(self, checkpoints: list[Checkpoint]) -> None:
        """The session journals each new checkpoint itself, and tells its agent of an undo."""

    @asynccontextmanager
    async def _without_steps(self) -> AsyncIterator[None]:
        """Waits for the session's steps however long they take, as its own timeline does."""
        while any(step.session == self._bus.session for step in await self._work(self._history.running_steps)):
            await asyncio.sleep(RETRY_SECONDS)
        async with super()._without_steps():
            yield
