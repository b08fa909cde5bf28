"""Meters a session's requests, turns and time, and pauses it at a limit."""

import asyncio
import re
from collections.abc import Callable
from contextlib import ExitStack, suppress
from decimal import Decimal
from time import monotonic
from uuid import uuid4

from sentinel_tui.agents.protocol import PREFLIGHT, AgentError, BudgetReached, ConfigError
from sentinel_tui.errors import SessionError
from sentinel_tui.journal.bus import EventBus
from sentinel_tui.journal.cards import Card, Choice
from sentinel_tui.journal.events import Metered
from sentinel_tui.journal.options import Options
from sentinel_tui.policy.calls import MAIN
from sentinel_tui.session.pending_cards import PendingCards
from sentinel_tui.spend.clock import Clock
from sentinel_tui.spend.limits import Limits, as_options, in_rounds, in_words
from sentinel_tui.spend.prices import Prices
from sentinel_tui.spend.reservations import (
    DEFAULT_TOKENS,
    DOLLARS,
    MIN_REPLY,
    TOKENS,
    Amounts,
    Charge,
    Limit,
    ReservationRequest,
    doubled,
)
from sentinel_tui.spend.session_spend import SessionSpend
from sentinel_tui.spend.usage import Extras, Usage
from sentinel_tui.workspace.config import Config

WARNING_SHARE = Decimal("0.8")
POLL_SECONDS = 0.1
TIMEOUT_SECONDS = 30
"""After this long behind other requests, one takes whatever is left."""
_WITHIN_A_TURN = ("dollars", "tokens", "time")


class BudgetEnforcer:
    def __init__(
        self,
        bus: EventBus,
        pending_cards: PendingCards,
        options: Options,
        config: Config,
        on_raise: Callable[[Amounts], None],
        on_time_up: Callable[[], None],
        *,
        is_attended: bool,
    ) -> None:
        self._is_attended = is_attended
        self._worded: Callable[[str], str] = in_rounds if options.loop and not is_attended else str
        self._bus = bus
        self._pending_cards = pending_cards
        self._on_raise = on_raise
        self._on_time_up = on_time_up
        self._prices = Prices(options.price, config.prices)
        spend_store = bus.journal.spend
        self._budget = SessionSpend(
            spend_store, bus.session, Limits(spend_store, bus.session, options, config, is_attended=is_attended)
        )
        self.clock = Clock(self._beat)
        self._turn = ExitStack()
        self._turn_to_ask = asyncio.Lock()
        self._settled = asyncio.Event()
        self._models: set[str] = set()
        self._no_price = ""
        self._is_turn_unused = False
        self._is_metered = True
        self._warned: set[tuple[Limit, Decimal]] = set()
        self._short: Amounts = {}
        """The limits that stopped the work, each with what it would have taken to go on."""
        self.declined = False
        """The work stopped at a limit. It holds for the rest of the turn."""

    @property
    def limits(self) -> Amounts:
        return self._budget.amounts

    @property
    def why_stopped(self) -> str:
        """At which limits, or ''. One with something left was not reached: it is too small for the next request."""
        left, sentences = self._budget.left("turns", *_WITHIN_A_TURN), []
        for limit, requirement in self._short.items():
            if requirement and left[limit] > 0:
                rest = f"the {limit.title} has {limit.words(left[limit])} left"
                sentences.append(f"The next request could take up to {limit.words(requirement)}, but {rest}.")
            else:
                title = re.sub("turn |token ", "", limit.title)
                sentences.append(f"Reached the {title} of {limit.words(self.limits[limit])}.")
        return self._worded(" ".join(sentences))

    @property
    def next_raise(self) -> str:
        """What `raise_limits` would raise them to."""
        return self._worded(in_words(self._raise()))

    @property
    def higher_options(self) -> str:
        """The command-line options that would let the stopped work go on."""
        if self._no_price:
            return " --price IN,OUT"
        return as_options(self._higher(self._short))

    @property
    def seconds_left(self) -> float | None:
        return min((max(float(left), 0) for left in self._budget.left("time").values()), default=None)

    def meter(self) -> Metered:
        return self._budget.meter()

    def go_unmetered(self) -> None:
        """For an agent that reports no usage: no default limit may be shown that could not be kept."""
        self._is_metered, self._budget.expects_unpriced = False, True
        self._budget.limits.defaults.pop(DOLLARS, None)
        self._budget.refresh()

    def note_subscription(self) -> None:
        self._budget.is_equivalent = True

    async def expect(self, model: str) -> None:
        """Loads the price before any request. Raises WrongOptions where a dollar limit could not be kept."""
        self._prices.main_model = model
        await asyncio.to_thread(self._prices.cost, model, Usage())
        if model:
            self._meet(model)
        self._publish()
        if self._no_price:
            raise ConfigError(self._no_price)

    def has_turn_left(self) -> bool:
        self._keep(self._budget.refresh)
        self._short = self._budget.used_up("turns", *_WITHIN_A_TURN)
        return not self._short

    async def begin_turn(self) -> bool:
        while await self._within("turns", *_WITHIN_A_TURN):
            if self._budget.take_turn():
                self._short, self._is_turn_unused = {}, True
                self._turn.enter_context(self.clock)
                self._publish()
                return True
        return False

    def end_turn(self) -> bool:
        """True if the turn is not counted after all, because a limit stopped it before its first request."""
        self._turn.close()
        is_void, self._is_turn_unused = self.declined and self._is_turn_unused and self._is_metered, False
        if is_void:
            self._keep(self._budget.return_turn)
            self._publish()
        return is_void

    async def within_budget(self) -> bool:
        return await self._within(*_WITHIN_A_TURN)

    async def reserve(self, request: str, model: str, prompt_tokens: int, wanted: int) -> int:
        self._meet(model)
        if self._no_price:
            raise AgentError(self._no_price)
        budget, bid = self._budget, ReservationRequest(self._prices, model, prompt_tokens, wanted)
        least = bid.worst_case(min(wanted, MIN_REPLY))
        async with self._turn_to_ask:
            impatient = monotonic() + TIMEOUT_SECONDS
            while not self.declined:
                if not budget.used_up("time") and (cap := budget.hold(request, bid, can_wait=monotonic() < impatient)):
                    return cap
                left = budget.left("dollars", "tokens")
                short = {limit: least.against(limit) for limit in left if least.against(limit) > left[limit]}
                # Replies that are being paid for get to finish first.
                if (short := short | budget.used_up("time")) and not budget.has_holds():
                    await self._raised(short)
                    continue
                # The holds of other processes end with no word to this one.
                self._settled.clear()
                with suppress(TimeoutError):
                    async with asyncio.timeout(POLL_SECONDS):
                        await self._settled.wait()
        raise BudgetReached

    def used(self, request: str, principal: str, model: str, usage: Usage, extras: Extras, *, estimated: bool) -> None:
        charge = Charge(usage, self._prices.cost(model, usage, extras) if usage.total else Decimal(0))
        self._budget.settle(request, (principal, model), charge, "estimated" if estimated else "exact")
        if usage.total:
            self._is_turn_unused &= principal == PREFLIGHT
            self._meet(model)
        self._settled.set()
        self._publish()

    def raise_limits(self) -> None:
        self._raise_to(self._raise())

    def _raise_to(self, higher: Amounts) -> None:
        for limit, amount in higher.items():
            self._budget.limits.lift(limit, amount)
        self._short, self.declined = {}, False
        self._on_raise({limit: amount for limit, amount in higher.items() if limit in self._budget.limits.own})
        self._bus.notice("info", self._worded(f"You raised the limit to {in_words(higher)}."))
        self._publish()

    async def _within(self, *units: str) -> bool:
        if self._no_price:
            if not self.declined:
                self._bus.notice("error", self._no_price)
            self.declined = True
            return False
        self._keep(self._budget.refresh)
        if not self._budget.used_up(*units):
            return True
        async with self._turn_to_ask:
            while short := self._budget.used_up(*units):
                if not await self._raised(short):
                    return False
        return True

    def _meet(self, model: str) -> None:
        """Makes sure that some limit can count this model."""
        if model in self._models or not self._is_metered:
            return
        self._models.add(model)
        limits, cost = self._budget.limits, self._prices.cost(model, Usage(input=1, output=1))
        if self._prices.is_borrowed(model):
            self._bus.notice("warning", f"{model} has no known price, so it is charged at your --price.")
        self._budget.expects_unpriced |= cost is None
        if cost is None and (limit := limits.uncountable()):
            other = "--token-limit"
            if limit.is_daily:
                other = "set daily_tokens in config.toml"
            self._no_price = (
                f"The price of {model} is unknown, so a dollar budget cannot be kept."
                f" Give --price IN,OUT (dollars for a million tokens) or {other}."
            )
        elif cost is None and (unkept := limits.in_dollars):
            self._bus.notice("warning", f"The price of {model} is unknown, so {in_words(unkept)} cannot be kept.")
        elif not cost and TOKENS not in limits.own | limits.defaults:
            limits.defaults[TOKENS] = Decimal(DEFAULT_TOKENS)
            if cost is None:
                why, advice = ("unknown", " Give --price IN,OUT to count dollars.")
            else:
                why, advice = ("zero", "")
            self._bus.notice(
                "info", f"The price of {model} is {why}, so the limit is {DEFAULT_TOKENS:,} tokens.{advice}"
            )

    def _keep(self, write: Callable[[], None]) -> None:
        try:
            write()
        except SessionError as error:
            self._bus.show_error(error)

    def _beat(self, seconds: float) -> None:
        # Waiting for the person is not work.
        self._budget.unsaved_seconds += 0 if self._pending_cards else seconds
        self._publish()
        # With someone there, the next step asks instead, and no work is cut short.
        if self.clock and not self._is_attended and (short := self._budget.used_up("time")):
            self._short, self.declined = short, True
            self._on_time_up()

    def _publish(self) -> None:
        self._keep(self._budget.save)
        self._bus.emit(self.meter())
        for limit, amount in self.limits.items():
            if (limit, amount) not in self._warned and WARNING_SHARE <= (share := self._share(limit)) < 1:
                self._warned.add((limit, amount))
                self._bus.notice("warning", self._worded(f"{int(share * 100)}% of the {limit.title} is spent."))

    def _share(self, limit: Limit) -> Decimal:
        if self.limits[limit]:
            return self._budget.spent(limit) / self.limits[limit]
        return Decimal(1)

    def _raise(self) -> Amounts:
        """Of those that were reached, or else of the nearest one."""
        return self._higher(self._short or {max(self.limits, key=self._share): Decimal(0)})

    def _higher(self, short: Amounts) -> Amounts:
        return {
            limit: doubled(self.limits[limit], self._budget.spent(limit), requirement)
            for limit, requirement in short.items()
        }

    async def _raised(self, short: Amounts) -> bool:
        self._short = short
        if self.declined or not self._is_attended:
            self.declined = True
            return False
        spent = {limit: self._budget.spent(limit) for limit in short}
        # More may be spent while the card is open, so the amounts are those of its label.
        higher = self._higher(short)
        card = Card(
            id=uuid4().hex,
            kind="budget",
            principal=MAIN,
            title=f"The {next(iter(short)).title} is {'spent' if any(spent.values()) else 'too small'}",
            subject=" ".join(f"Spent {each.words(spent[each])} of {each.words(self.limits[each])}." for each in short),
            why=("What is left does not cover another request.",),
            choices=(
                Choice("y", "raise", f"raise to {in_words(higher)}"),
                Choice("n", "stop", "stop here"),
            ),
        )
        self.declined = (await self._pending_cards.ask(card)).value != "raise"
        if not self.declined:
            self._raise_to(higher)
        return not self.declined
