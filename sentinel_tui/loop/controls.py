"""The orders, answers and comments that reach a running loop, and the waits that they end."""

import asyncio
from collections.abc import Callable
from contextlib import suppress
from time import time

from sentinel_tui.errors import SessionError
from sentinel_tui.journal.events import Commented, LoopPaused, LoopResumed, Steered, Unparked
from sentinel_tui.loop.event_tail import POLL_SECONDS, EventTail, LivenessLocks, is_watched
from sentinel_tui.session.session import Session


class Controls:
    """Polls the journal for what other processes have put there for this loop, and obeys it."""

    def __init__(self, session: Session) -> None:
        self._session = session
        self.event_tail = EventTail(session.workspace)
        self.liveness = LivenessLocks(session.workspace, session.id)
        self.past, self._position = self.event_tail.after(session.id, 0)
        self.stopped = asyncio.Event()
        self.is_paused = False
        self.raises = 0
        self._offer = ""
        self._fault: SessionError | None = None

    def stop(self) -> None:
        self.stopped.set()
        self._session.interrupt()

    def is_watched(self) -> bool:
        return is_watched(self.liveness)

    def poll(self) -> None:
        """Takes in what other processes have put in the journal for this run. Raises SessionError."""
        if self._fault:
            raise self._fault
        events, self._position = self.event_tail.after(self._session.id, self._position, Steered, Unparked, Commented)
        for event in events:
            self._session.bus.show(event)
            match event:
                case Steered("stop"):
                    self.stop()
                case Steered("pause"):
                    self.is_paused = True
                    self._session.interrupt()
                case Steered("resume"):
                    self.is_paused = False
                case Steered("raise"):
                    self._session.budget_enforcer.raise_limits()
                    self.raises += 1

    async def listen(self) -> None:
        try:
            while True:
                self._post_offer()
                await asyncio.sleep(POLL_SECONDS)
                self.poll()
        except SessionError as error:
            # A run that cannot be stopped from outside must not go on.
            self._fault = error
            self.stop()
        finally:
            with suppress(OSError):
                self.liveness.offer.unlink()

    def _post_offer(self) -> None:
        """Writes down what a raise would set the limits to, for a view in another process."""
        offer = self._session.budget_enforcer.next_raise
        if offer != self._offer:
            with suppress(OSError):
                self.liveness.offer.write_text(offer)
                self._offer = offer

    async def pause(self, why: str, is_over: Callable[[], bool], until: float | None = None) -> None:
        """Pauses until `is_over`, a stop, or the time `until`."""
        bus = self._session.bus
        self._post_offer()
        bus.emit(LoopPaused(why, until))
        while not (self.stopped.is_set() or is_over() or (until and time() >= until)):
            with suppress(TimeoutError):
                await asyncio.wait_for(self.stopped.wait(), POLL_SECONDS)
        if not self.stopped.is_set():
            bus.emit(LoopResumed())
