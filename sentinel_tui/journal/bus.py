"""Carries one session's events to the journal and then to its views."""

from collections.abc import Callable
from typing import Literal

from sentinel_tui.errors import SessionError
from sentinel_tui.journal.events import Event, Noticed, Passing, Stored
from sentinel_tui.journal.store import Journal


class EventBus:
    def __init__(self, journal: Journal, session: str) -> None:
        self.journal = journal
        self.session = session
        self.listeners: list[Callable[[Event], None]] = []
        self._last_fault = ""

    def record(self, event: Stored) -> None:
        """For what must not happen unrecorded: raises SessionError, and shows nothing, if it cannot be stored."""
        self.journal.append(self.session, event)
        self._show(event)

    def emit(self, event: Event) -> None:
        """Shows the event even if it cannot be stored."""
        if not isinstance(event, Passing):
            self.keep(lambda: self.journal.append(self.session, event))
        self._show(event)

    def notice(self, level: Literal["info", "warning", "error"], text: str) -> None:
        self.emit(Noticed(level, text))

    def keep(self, store: Callable[[], None]) -> None:
        """Writes to the journal, and reports a fault once rather than raising it."""
        try:
            store()
        except SessionError as error:
            if str(error) != self._last_fault:
                self._last_fault = str(error)
                self._show(Noticed("error", str(error)))

    def _show(self, event: Event) -> None:
        for listener in self.listeners:
            listener(event)
