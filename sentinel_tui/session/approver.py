"""Whoever answers when the monitor, the after-check, the budget or the agent has a question.

The rest of a session asks through `Approver`, and does not know which kind it has.
"""

from collections.abc import Awaitable, Callable, Sequence
from typing import Protocol

from sentinel_tui.cards.blocked import NARROW, WIDE, blocked_card, blocked_gate_card, parked_blocked_card
from sentinel_tui.journal.cards import Answer, Card
from sentinel_tui.policy.blocks import Block, split_off_gates
from sentinel_tui.policy.calls import ToolCall
from sentinel_tui.policy.inbox_answers import NO_ANSWERS, InboxAnswers
from sentinel_tui.policy.rules import Rule
from sentinel_tui.policy.verdicts import Requirement, Verdict
from sentinel_tui.repo.paths import Locations
from sentinel_tui.session.inbox import Inbox
from sentinel_tui.session.pending_cards import PendingCards, StalenessCheck
from sentinel_tui.session.turn import Turn

UNANSWERED = Answer("unanswered")
"""Nobody is there to answer now."""

CardBuilder = Callable[[], Awaitable[Card]]


class Approver(Protocol):
    """A person, as a session reaches them: now, or later."""

    @property
    def can_answer_now(self) -> bool:
        """A fact for the monitor. Without it, the monitor refuses what it would ask about."""

    @property
    def is_asking(self) -> bool:
        """Whether a question waits for its answer at this moment."""

    async def ask(self, card: Card, *, is_stale: StalenessCheck | None = None) -> Answer:
        """Gives one of the card's choices, WITHDRAWN if the card went stale or its turn ended, or UNANSWERED."""

    async def ask_about_block(self, call: ToolCall, block: Block) -> tuple[Rule, ...] | None:
        """Offers a way past the sandbox. Gives the openings chosen, () for a no, and None if nobody was asked."""

    async def park(self, call: ToolCall, verdict: Verdict, build_card: CardBuilder) -> str:
        """Keeps the question of a call that was refused for want of an answer. Gives its id, or '' if not kept."""

    async def park_after_step(
        self, call: ToolCall, requirements: Sequence[Requirement], build_card: CardBuilder
    ) -> None:
        """Keeps the question of a call that ran, and whose writes were refused or taken back for want of an answer."""

    def earlier_answers(self, principal: str) -> InboxAnswers:
        """The answers to parked questions that bear on this principal's calls."""

    def use_pass(self, question: str) -> None:
        """The yes to this parked question has let its one call through."""


class CardApprover:
    """A person at the screen, who answers each card while the work waits. Nothing is ever parked."""

    can_answer_now = True

    def __init__(self, cards: PendingCards, locations: Locations, current_turn: Callable[[], Turn]) -> None:
        self._cards = cards
        self._locations = locations
        self._current_turn = current_turn

    @property
    def is_asking(self) -> bool:
        return bool(self._cards)

    async def ask(self, card: Card, *, is_stale: StalenessCheck | None = None) -> Answer:
        return await self._cards.ask(card, is_stale)

    async def ask_about_block(self, call: ToolCall, block: Block) -> tuple[Rule, ...] | None:
        left_blocked = self._current_turn().left_blocked
        if not block.narrowest or block.narrowest in left_blocked:
            return None
        answer = await self._cards.ask(blocked_card(call, block, self._locations))
        if answer.value == NARROW.value:
            return block.narrow
        if answer.value == WIDE.value:
            return block.wide
        left_blocked.add(block.narrowest)
        return ()

    async def park(self, call: ToolCall, verdict: Verdict, build_card: CardBuilder) -> str:
        return ""

    async def park_after_step(
        self, call: ToolCall, requirements: Sequence[Requirement], build_card: CardBuilder
    ) -> None:
        pass

    def earlier_answers(self, principal: str) -> InboxAnswers:
        return NO_ANSWERS

    def use_pass(self, question: str) -> None:
        pass


class DeferredApprover:
    """Nobody is there. Questions that can wait go to the inbox, and their answers count for later calls."""

    can_answer_now = False
    is_asking = False

    def __init__(self, inbox: Inbox, locations: Locations) -> None:
        self._inbox = inbox
        self._locations = locations

    async def ask(self, card: Card, *, is_stale: StalenessCheck | None = None) -> Answer:
        return UNANSWERED

    async def ask_about_block(self, call: ToolCall, block: Block) -> tuple[Rule, ...] | None:
        gates, block = split_off_gates(block, self._locations)
        if gates:
            await self._inbox.park_after_step(call, gates, lambda: blocked_gate_card(call, gates, self._locations))
        # Even with nothing to grant, the person should learn that part of the work was not done.
        if block.denials and (block.narrowest or block.leaves_work_undone):
            card = parked_blocked_card(call, block, self._locations)
            self._inbox.park_block(card, block.requirements(block.narrowest))
        return None

    async def park(self, call: ToolCall, verdict: Verdict, build_card: CardBuilder) -> str:
        return await self._inbox.park_call(call, verdict.requirements, build_card)

    async def park_after_step(
        self, call: ToolCall, requirements: Sequence[Requirement], build_card: CardBuilder
    ) -> None:
        await self._inbox.park_after_step(call, requirements, build_card)

    def earlier_answers(self, principal: str) -> InboxAnswers:
        return self._inbox.answers_for(principal)

    def use_pass(self, question: str) -> None:
        self._inbox.use_pass(question)
