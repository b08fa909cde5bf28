"""Knows whether something that an untraced command left running may be behind a change between steps."""

import asyncio
from collections.abc import Callable
from contextlib import suppress

from sentinel_tui.checkpoints.records import HistoryError
from sentinel_tui.sandbox.reaper import Reaper
from sentinel_tui.session.timeline import Timeline

LOOK_SECONDS = 2.0


class Background:
    """Follows the processes that outlive their command, until the last one has ended."""

    def __init__(self, reaper: Reaper, timeline: Timeline, is_foreground: Callable[[str], bool]) -> None:
        self._reaper = reaper
        self._timeline = timeline
        self._is_foreground = is_foreground
        self._follower: asyncio.Task[None] | None = None

    @property
    def lingers(self) -> bool:
        """Stays true until all that it wrote is in a checkpoint, since it may write and exit at once."""
        return self._follower is not None and not self._follower.done()

    async def look(self) -> None:
        """Call it after a command, before that command's checkpoint."""
        if await self._is_running():
            self.close()
            self._follower = asyncio.create_task(self._follow())

    def close(self) -> None:
        if self._follower:
            self._follower.cancel()

    async def _is_running(self) -> bool:
        return await asyncio.to_thread(self._reaper.has_commands, self._is_foreground)

    async def _follow(self) -> None:
        while await self._is_running():
            await asyncio.sleep(LOOK_SECONDS)
        with suppress(HistoryError):  # the next step meets the same fault, and reports it
            await self._timeline.take()
