"""Messages that the person typed during a turn, until the main agent's next request takes them in."""

import asyncio
from collections.abc import Iterator
from contextlib import contextmanager

from sentinel_tui.agents.protocol import AgentError


class Steering:
    """True while a message waits."""

    def __init__(self) -> None:
        self._waiting: dict[asyncio.Future[bool], str] = {}
        self._is_in_turn = False

    def __bool__(self) -> bool:
        return bool(self._waiting)

    async def send(self, text: str) -> None:
        was_taken: asyncio.Future[bool] = asyncio.get_running_loop().create_future()
        self._waiting[was_taken] = text
        try:
            if not (self._is_in_turn and await was_taken):
                raise AgentError("The turn ended before the agent took the message in.")
        finally:
            self._waiting.pop(was_taken, None)

    def take(self) -> list[str]:
        return self._settle(was_taken=True)

    @contextmanager
    def turn(self) -> Iterator[None]:
        self._is_in_turn = True
        try:
            yield
        finally:
            self._is_in_turn = False
            self._settle(was_taken=False)

    def _settle(self, *, was_taken: bool) -> list[str]:
        waiting = {outcome: text for outcome, text in self._waiting.items() if not outcome.done()}
        self._waiting = {}
        for outcome in waiting:
            outcome.set_result(was_taken)
        return list(waiting.values())
