"""Reads one session's events and meter from the journal, whichever process writes them."""

import asyncio
from collections.abc import Callable

from msgspec.structs import replace

from sentinel_tui.journal.events import Event, Metered, Stored
from sentinel_tui.journal.meter import stored_meter
from sentinel_tui.journal.store import SessionRecord
from sentinel_tui.loop.event_tail import POLL_SECONDS, EventTail


class Follower:
    """A reader's handle on one session. Closing it closes `event_tail`."""

    def __init__(self, event_tail: EventTail, record: SessionRecord) -> None:
        self.record = record
        self.id, self.options, self.root = record.id, record.options, record.root
        self._event_tail = event_tail
        self._last_seen = event_tail.end()

    def close(self) -> None:
        self._event_tail.close()

    def past(self) -> list[Stored]:
        """The events so far. `follow` goes on from the last of them."""
        events, self._last_seen = self._event_tail.after(self.id, 0)
        return events

    def meter(self) -> Metered:
        return stored_meter(self._event_tail, self.id, self.options)

    async def follow(self, listener: Callable[[Event], None]) -> None:
        """Passes on new events and meter readings until cancelled."""
        shown = None
        while True:
            events, self._last_seen = self._event_tail.after(self.id, self._last_seen)
            meter = self.meter()
            reading = replace(meter, at=0)
            if reading != shown:
                shown = reading
                listener(meter)
            for event in events:
                listener(event)
            await asyncio.sleep(POLL_SECONDS)
