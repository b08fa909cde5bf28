"""Meters a session's requests, and pauses it at its limit."""

import asyncio
from collections.abc import Callable
from decimal import Decimal
from uuid import uuid4

from sentinel_tui.agents.protocol import AgentError, BudgetReached
from sentinel_tui.policy.calls import MAIN
from sentinel_tui.session.cards import Card, Choice
from sentinel_tui.session.desk import Desk
from sentinel_tui.session.events import Metered
from sentinel_tui.session.feed import Feed
from sentinel_tui.session.options import Options
from sentinel_tui.spend.budget import DEFAULT_DOLLARS, DEFAULT_TOKENS, SMALLEST_REPLY, Budget, Charge
from sentinel_tui.spend.prices import Prices
from sentinel_tui.spend.usage import Usage

WARNING_SHARE = Decimal("0.8")


def dollars(amount: Decimal) -> str:
    return f"${amount:,.2f}" if amount == round(amount, 2) or amount >= 1 else f"${amount:.4f}"


class Purse:
    def __init__(
        self,
        feed: Feed,
        desk: Desk,
        options: Options,
        on_raise: Callable[[Decimal | None, int | None], None],
        *,
        is_attended: bool,
    ) -> None:
        self._is_attended = is_attended
        self._feed = feed
        self._desk = desk
        self._on_raise = on_raise
        self._has_own_limit = options.budget is not None or options.token_limit is not None
        limit = options.budget if self._has_own_limit else DEFAULT_DOLLARS
        self._budget = Budget(Prices(options.price), limit, options.token_limit)
        for request, charge in feed.journal.charges(feed.session).items():
            self._budget.spent.put(request, charge)
        self._turn_to_ask = asyncio.Lock()
        self._settled = asyncio.Event()
        self._unpriced_model = ""
        self._warned = False
        self.declined = False
        """The person chose to stop at the limit. It holds for the rest of the turn."""

    def meter(self) -> Metered:
        budget = self._budget
        unknown = budget.spent.unpriced_tokens or (self._unpriced_model and not budget.spent)
        return Metered(budget.spent.usage, None if unknown else budget.spent.cost, budget.dollars, budget.tokens)

    async def expect(self, model: str) -> None:
        """Loads the price before any request. Raises AgentError where a dollar limit could not be kept."""
        await asyncio.to_thread(self._budget.prices.cost, model, Usage())
        if model and not self._can_limit(model):
            raise self._no_price()
        self._feed.emit(self.meter())

    async def reserve(self, request: str, model: str, prompt_tokens: int, wanted: int) -> int:
        budget = self._budget
        if not self._can_limit(model):
            raise self._no_price()
        async with self._turn_to_ask:
            while (cap := budget.affordable_output(model, prompt_tokens, wanted)) < wanted:
                if budget.held:
                    # Requests in flight nearly always cost less than they hold.
                    self._settled.clear()
                    await self._settled.wait()
                elif cap >= SMALLEST_REPLY:
                    break
                elif not await self._raised(budget.worst_case(model, prompt_tokens, SMALLEST_REPLY)):
                    raise BudgetReached
        hold = budget.worst_case(model, prompt_tokens, cap)
        self._feed.journal.charge(self._feed.session, request, MAIN, model, hold, "held")
        budget.held.put(request, hold)
        return cap

    def used(self, request: str, principal: str, model: str, usage: Usage, *, estimated: bool) -> None:
        feed = self._feed
        charge = self._budget.settle(request, model, usage)
        self._settled.set()
        if usage.total:
            self._can_limit(model)
        feed.keep(
            lambda: feed.journal.charge(
                feed.session, request, principal, model, charge, "estimated" if estimated else "exact"
            )
        )
        feed.emit(self.meter())
        if not self._warned and WARNING_SHARE <= self._budget.share_spent < 1:
            self._warned = True
            feed.notice("warning", f"{self._budget.share_spent:.0%} of the budget is spent.")

    async def within_budget(self) -> bool:
        if self._unpriced_model and self._budget.tokens is None:
            if not self.declined:
                self._feed.notice("error", str(self._no_price()))
            self.declined = True
            return False
        if self._budget.share_spent < 1:
            return True
        async with self._turn_to_ask:
            while self._budget.share_spent >= 1:
                if not await self._raised(Charge(Usage(), Decimal(0))):
                    return False
        return True

    def _can_limit(self, model: str) -> bool:
        if self._budget.prices.cost(model, Usage()) is not None:
            return True
        self._unpriced_model = model
        if not self._has_own_limit and self._budget.tokens is None:
            self._budget.dollars, self._budget.tokens = None, DEFAULT_TOKENS
            self._feed.notice(
                "info",
                f"The price of {model} is unknown, so the limit is {DEFAULT_TOKENS:,} tokens."
                " Give --price IN,OUT to count dollars.",
            )
        return self._budget.tokens is not None

    def _no_price(self) -> AgentError:
        return AgentError(
            f"The price of {self._unpriced_model} is unknown, so a dollar budget cannot be kept."
            " Give --price IN,OUT (dollars for a million tokens) or --token-limit."
        )

    async def _raised(self, next_request: Charge) -> bool:
        if self.declined or not self._is_attended:
            self.declined = True
            return False
        budget = self._budget
        more = budget.doubled_to_cover(next_request)
        spent = _amounts(budget.dollars and budget.spent.cost, budget.tokens and budget.spent.usage.total)
        card = Card(
            id=uuid4().hex,
            kind="budget",
            principal=MAIN,
            title="The budget is spent" if budget.spent else "The budget is too small",
            subject=f"Spent {spent} of {_amounts(budget.dollars, budget.tokens)}.",
            why=("What is left does not cover another request.",),
            choices=(Choice("y", "raise", f"raise to {_amounts(*more)}"), Choice("n", "stop", "stop here")),
        )
        self.declined = (await self._desk.ask(card)).value != "raise"
        if not self.declined:
            budget.dollars, budget.tokens = more
            self._warned = False
            self._on_raise(*more)
            self._feed.notice("info", f"You raised the limit to {_amounts(*more)}.")
            self._feed.emit(self.meter())
        return not self.declined


def _amounts(money: Decimal | None, tokens: int | None) -> str:
    parts = [dollars(money) if money is not None else "", f"{tokens:,} tokens" if tokens is not None else ""]
    return " and ".join(filter(None, parts))
