"""The cards that wait for the person."""

import asyncio
from collections.abc import Awaitable, Callable
from uuid import uuid4

from msgspec import Struct, structs

from sentinel_tui.journal.bus import EventBus
from sentinel_tui.journal.cards import Answer, Card
from sentinel_tui.journal.events import Answered, Asked
from sentinel_tui.session.turn import Turn

WITHDRAWN = Answer("withdrawn")
"""The card was taken away before anyone answered it."""
_OUTSIDE_A_CALL = ("aftercheck", "blocked", "setup")
_FROM_THE_AGENT = ("question", "plan")

StalenessCheck = Callable[[], Awaitable[bool]]


class _Waiting(Struct):
    """A card on screen."""

    card: Card
    answer: asyncio.Future[Answer]
    is_stale: StalenessCheck | None
    review: asyncio.Task[None] | None = None

    def give(self, answer: Answer) -> None:
        if not self.answer.done():
            self.answer.set_result(answer)


class PendingCards:
    """Shows each card through the event bus, and hands its answer back to whoever asked. False while none waits."""

    def __init__(self, bus: EventBus, current_turn: Callable[[], Turn], on_change: Callable[[], None]) -> None:
        self._bus = bus
        self._current_turn = current_turn
        self._on_change = on_change
        self._waiting: dict[str, _Waiting] = {}

    def __bool__(self) -> bool:
        return bool(self._waiting)

    async def ask(self, card: Card, is_stale: StalenessCheck | None = None) -> Answer:
        """Waits however long it takes. Gives WITHDRAWN once `is_stale` is found true."""
        if self._current_turn().is_stopping and card.kind in _OUTSIDE_A_CALL:
            return WITHDRAWN
        # An agent can give two calls one id, and the answer to one must not reach the other.
        if card.id in self._waiting:
            card = structs.replace(card, id=uuid4().hex)
        waiting = _Waiting(card, asyncio.get_running_loop().create_future(), is_stale)
        self._waiting[card.id] = waiting
        answer = WITHDRAWN
        try:
            await self._bus.record(Asked(card))
            self._on_change()
            self._review(waiting)  # A rule may have been added while the card was being built.
            answer = await waiting.answer
            return answer
        finally:
            if waiting.review:
                waiting.review.cancel()
            del self._waiting[card.id]
            self._bus.emit(Answered(card.id, answer.value, answer.text))
            self._on_change()

    def answer(self, card_id: str, answer: Answer) -> None:
        """An answer to a card that has gone, or one that the card does not offer, is ignored."""
        waiting = self._waiting.get(card_id)
        if waiting and any(choice.value == answer.value for choice in waiting.card.choices):
            waiting.give(answer)

    def review(self) -> None:
        """Starts to withdraw the cards that no longer ask the right thing, as after a new rule."""
        for waiting in self._waiting.values():
            self._review(waiting)

    def withdraw_after_step_cards(self) -> None:
        """No call waits on them, so nothing else would end their wait when the turn is stopped."""
        for waiting in self._waiting.values():
            if waiting.card.kind in _OUTSIDE_A_CALL:
                waiting.give(WITHDRAWN)

    def withdraw_questions(self) -> None:
        """The person has written to the agent instead of answering it."""
        for waiting in self._waiting.values():
            if waiting.card.kind in _FROM_THE_AGENT:
                waiting.give(WITHDRAWN)

    def cancel_all(self) -> None:
        for waiting in self._waiting.values():
            waiting.answer.cancel()

    def _review(self, waiting: _Waiting) -> None:
        async def withdraw_if_stale(is_stale: StalenessCheck) -> None:
            if await is_stale():
                waiting.give(WITHDRAWN)

        if waiting.is_stale and not waiting.answer.done():
            if waiting.review:
                waiting.review.cancel()
            waiting.review = asyncio.create_task(withdraw_if_stale(waiting.is_stale))
