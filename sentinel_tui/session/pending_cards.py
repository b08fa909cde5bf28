"""The cards that wait for the person."""

import asyncio
from collections.abc import Callable
from uuid import uuid4

from msgspec import Struct, structs

from sentinel_tui.journal.bus import EventBus
from sentinel_tui.journal.cards import Answer, Card
from sentinel_tui.journal.events import Answered, Asked

AFTERMATH = ("aftercheck", "blocked")
WITHDRAWN = Answer("withdrawn")


class _Waiting(Struct):
    card: Card
    answer: asyncio.Future[Answer]
    is_stale: Callable[[], bool]


class PendingCards:
    def __init__(self, bus: EventBus, on_change: Callable[[], None]) -> None:
        self._bus = bus
        self._on_change = on_change
        self.is_closed = False
        """Set while a turn is being stopped, so that no card of a step's aftermath holds that up."""
        self._waiting: dict[str, _Waiting] = {}

    def __bool__(self) -> bool:
        return bool(self._waiting)

    async def ask(self, card: Card, is_stale: Callable[[], bool] = lambda: False) -> Answer:
        """Waits however long it takes. Gives WITHDRAWN if `review` finds the card stale."""
        if self.is_closed and card.kind in AFTERMATH:
            return WITHDRAWN
        # An agent can give two calls one id, and the answer to one must not reach the other.
        if card.id in self._waiting:
            card = structs.replace(card, id=uuid4().hex)
        waiting = self._waiting[card.id] = _Waiting(card, asyncio.get_running_loop().create_future(), is_stale)
        answer = WITHDRAWN
        try:
            await self._bus.record(Asked(card))
            self._on_change()
            answer = await waiting.answer
            return answer
        finally:
            del self._waiting[card.id]
            self._bus.emit(Answered(card.id, answer.value, answer.text))
            self._on_change()

    def answer(self, card_id: str, answer: Answer) -> None:
        waiting = self._waiting.get(card_id)
        if waiting and not waiting.answer.done() and any(each.value == answer.value for each in waiting.card.choices):
            waiting.answer.set_result(answer)

    def review(self) -> None:
        """Withdraws the cards that no longer ask the right thing, as after a new rule."""
        for waiting in self._waiting.values():
            if not waiting.answer.done() and waiting.is_stale():
                waiting.answer.set_result(WITHDRAWN)

    def close(self) -> None:
        self.is_closed = True
        for waiting in self._waiting.values():
            if waiting.card.kind in AFTERMATH and not waiting.answer.done():
                waiting.answer.set_result(WITHDRAWN)

    def clear(self) -> None:
        for waiting in self._waiting.values():
            waiting.answer.cancel()
