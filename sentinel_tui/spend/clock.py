"""Counts working time."""

import asyncio
from collections.abc import Callable
from time import monotonic

from sentinel_tui.spend.store import BEAT_SECONDS


class Clock:
    """Time inside `with clock:`, however nested, goes to `on_beat` piece by piece, so that a kill loses little."""

    def __init__(self, on_beat: Callable[[float], None]) -> None:
        self._on_beat = on_beat
        self._depth = 0
        self._since = 0.0
        self._next: asyncio.TimerHandle | None = None

    def __bool__(self) -> bool:
        return self._depth > 0

    def __enter__(self) -> None:
        self._depth += 1
        if self._depth == 1:
            self._wind()

    def __exit__(self, *_: object) -> None:
        self._depth -= 1
        if self._depth == 0 and self._next:
            self._next.cancel()
            self._on_beat(monotonic() - self._since)

    def _wind(self) -> None:
        self._since = monotonic()
        self._next = asyncio.get_running_loop().call_later(BEAT_SECONDS, self._beat)

    def _beat(self) -> None:
        seconds = monotonic() - self._since
        self._wind()
        self._on_beat(seconds)
