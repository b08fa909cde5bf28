"""Messages that the person typed during a turn, kept until the agent fetches them at its next step."""

import asyncio
from collections.abc import Callable

from sentinel_tui.agents import turn_errors


class WaitingMessages:
    """Keeps the promise of `Steers.steer`. The agent never sees a message that it is too late for."""

    def __init__(self, is_in_turn: Callable[[], bool]) -> None:
        self._is_in_turn = is_in_turn
        self._waiting: dict[asyncio.Future[bool], str] = {}
        self._handed_over: list[asyncio.Future[bool]] = []

    @property
    def has_any(self) -> bool:
        return not all(is_taken.cancelled() for is_taken in self._waiting)

    async def deliver(self, text: str) -> None:
        if not self._is_in_turn():
            raise turn_errors.too_late()
        is_taken = asyncio.get_running_loop().create_future()
        self._waiting[is_taken] = text
        if not await is_taken:
            raise turn_errors.too_late()

    def take(self) -> str:
        """All that waits, or '', for an agent that is between two replies."""
        return "\n\n".join(self.take_each())

    def take_each(self) -> list[str]:
        texts = self._hand_over_each()
        self.confirm()
        return texts

    def hand_over(self) -> str:
        """As `take`, while calls of the last reply may still come. `confirm` must follow once none can."""
        return "\n\n".join(self._hand_over_each())

    def confirm(self) -> None:
        _answer(self._handed_over, is_taken=True)
        self._handed_over = []

    def turn_ended(self) -> None:
        self.confirm()
        _answer(list(self._waiting), is_taken=False)
        self._waiting = {}

    def _hand_over_each(self) -> list[str]:
        if not self._is_in_turn():
            return []
        waiting, self._waiting = self._waiting, {}
        self._handed_over += waiting
        return [text for is_taken, text in waiting.items() if not is_taken.cancelled()]


def _answer(futures: list[asyncio.Future[bool]], *, is_taken: bool) -> None:
    for future in futures:
        if not future.done():
            future.set_result(is_taken)
