"""Carries one session's events to the journal and to its views.

A write can wait a long time for another process's lock, so none runs on the event loop. They run on one writer
thread, in the order in which they were queued. Listeners are always called on the event loop.
"""

import asyncio
import threading
from collections import deque
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from typing import Literal, TypeVar

from sentinel_tui.errors import SessionError
from sentinel_tui.journal.events import Event, Noticed, Passing, Stored
from sentinel_tui.journal.store import Journal

Result = TypeVar("Result")


class EventBus:
    """Stores each event, and hands it to every listener."""

    def __init__(self, journal: Journal, session: str) -> None:
        self.journal = journal
        self.session = session
        self.listeners: list[Callable[[Event], None]] = []
        self._writer = ThreadPoolExecutor(max_workers=1, thread_name_prefix="journal")
        self._queued: deque[Stored] = deque()
        """Events that were shown and are not stored yet."""
        self._committing = threading.Lock()
        """Held while an event moves from `_queued` to the journal, so that a reader sees it exactly once."""
        self._last_error = ""

    async def record(self, event: Stored) -> None:
        """Stores the event, then shows it. Raises SessionError, and shows nothing, if it cannot be stored."""
        await self.run(lambda: self.journal.append(self.session, event))
        self.show(event)

    def emit(self, event: Event) -> None:
        """Shows the event at once, and queues it to be stored."""
        if not isinstance(event, Passing):
            self._queued.append(event)
            self.keep(self._store_next)
        self.show(event)

    def notice(self, level: Literal["info", "warning", "error"], text: str) -> None:
        self.emit(Noticed(level, text))

    def keep(self, write: Callable[[], Result], then: Callable[[Result], None] | None = None) -> None:
        """Queues `write` for the writer thread, and passes its result to `then` on the event loop.

        If the write fails, the error is shown once and not raised.
        """

        def finish(written: "asyncio.Future[Result]") -> None:
            try:
                result = written.result()
            except SessionError as error:
                self.show_error(error)
                return
            if then:
                then(result)

        asyncio.get_running_loop().run_in_executor(self._writer, write).add_done_callback(finish)

    async def run(self, work: Callable[[], Result]) -> Result:
        """Runs `work` on the writer thread, after all that is queued, and returns or raises what it does."""
        return await asyncio.get_running_loop().run_in_executor(self._writer, work)

    async def flush(self) -> None:
        """Waits until everything queued so far has been written, or has failed."""
        await self.run(lambda: None)
        # Once more, for what those writes' `then` callbacks have queued.
        await self.run(lambda: None)

    def events(self, only: type[Stored] | None = None) -> list[Stored]:
        """The session's events, or those of one type, including what is still queued. It never waits for a write."""
        with self._committing:
            stored, queued = self.journal.events(self.session, only=only), list(self._queued)
        return stored + [event for event in queued if only is None or isinstance(event, only)]

    def show_error(self, error: SessionError) -> None:
        """Shows why the journal cannot be written, unless that was the last error shown."""
        if str(error) != self._last_error:
            self._last_error = str(error)
            self.show(Noticed("error", str(error)))

    def _store_next(self) -> None:
        with ExitStack() as afterwards:
            try:
                with self.journal.transaction():
                    self.journal.append(self.session, self._queued[0])
                    afterwards.enter_context(self._committing)
            finally:
                self._queued.popleft()

    def show(self, event: Event) -> None:
        """Hands the event to the listeners without storing it, as for one that another process has stored."""
        for listener in self.listeners:
            listener(event)
