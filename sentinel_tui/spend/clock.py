"""Counts working time, and tells the day."""

from collections.abc import Callable
from datetime import date
from time import monotonic
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from asyncio import TimerHandle

BEAT_SECONDS = 1


def today() -> str:
    """The local date, as daily limits store it."""
    return date.today().isoformat()


class Clock:
    """Time inside `with clock:`, however nested, goes to `on_beat` piece by piece, so that a kill loses little."""

    def __init__(self, on_beat: Callable[[float], None]) -> None:
        self._on_beat = on_beat
        self._depth = 0
        self._since = 0.0
        self._next: TimerHandle | None = None

    def __bool__(self) -> bool:
        return self._depth > 0

    def __enter__(self) -> None:
        self._depth += 1
        if self._depth == 1:
            self._schedule_beat()

    def __exit__(self, *_: object) -> None:
        self._depth -= 1
        if self._depth == 0 and self._next:
            self._next.cancel()
            self._on_beat(monotonic() - self._since)

    def _schedule_beat(self) -> None:
        import asyncio  # It would slow each subcommand that reads the journal.

        self._since = monotonic()
        self._next = asyncio.get_running_loop().call_later(BEAT_SECONDS, self._beat)

    def _beat(self) -> None:
        seconds = monotonic() - self._since
        self._schedule_beat()
        self._on_beat(seconds)
