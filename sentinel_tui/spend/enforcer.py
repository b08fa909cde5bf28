"""Meters a session's requests, turns and time, and stops its work at a limit.

The enforcer lives on the event loop and never writes there. It notes each change, queues a save for the writer
thread, and keeps the snapshot that comes back. Whatever lets work go on (a turn, a request, a call) first waits for
a fresh snapshot, so it counts every earlier charge. Only what is displayed can lag behind a slow write.
"""

import asyncio
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from contextlib import ExitStack, suppress
from decimal import Decimal
from functools import partial
from time import monotonic
from typing import Protocol, TypeVar

from sentinel_tui.errors import SessionError
from sentinel_tui.spend.clock import Clock
from sentinel_tui.spend.limits import DOLLARS, Amounts, Limit, Limits, Unit, doubled
from sentinel_tui.spend.plan import PlanWindow, plausible_window
from sentinel_tui.spend.price_check import Level, PriceCheck
from sentinel_tui.spend.prices import Prices
from sentinel_tui.spend.reservations import Charge, ReservationRequest
from sentinel_tui.spend.session_spend import Attempt, Balance, SessionSpend, Snapshot
from sentinel_tui.spend.store import Certainty, Entry
from sentinel_tui.spend.usage import Extras, Usage
from sentinel_tui.spend.wording import Wording, as_options

WARNING_SHARE = Decimal("0.8")
POLL_SECONDS = 0.1
TIMEOUT_SECONDS = 30
"""After this long behind other requests, one takes whatever is left."""
STALL_SECONDS = 600
"""Requests that hold what is left for this long, with none ending, count as having spent it."""
_WITHIN_A_TURN: tuple[Unit, ...] = ("dollars", "tokens", "time")

Result = TypeVar("Result")


class Bus(Protocol):
    """The session's writer thread, and its way to tell the person something."""

    async def run(self, work: Callable[[], Result]) -> Result: ...

    def keep(self, write: Callable[[], Result], then: Callable[[Result], None] | None = None) -> None: ...

    def notice(self, level: Level, text: str) -> None: ...

    def show_error(self, error: SessionError) -> None: ...


class LimitEnforcer(ABC):
    """Knows nothing of cards, events or agents. A subclass supplies those, in the four abstract methods."""

    def __init__(self, bus: Bus, spend: SessionSpend, limits: Limits, prices: Prices, wording: Wording) -> None:
        self._bus = bus
        self._spend = spend
        self._limits = limits
        self._prices = prices
        self.wording = wording
        self._price_check = PriceCheck(prices, limits, bus.notice)
        self._snapshot = spend.read()
        self.clock = Clock(self._on_beat)
        self._turn = ExitStack()
        self._queue = asyncio.Lock()
        """Held by the request that is next, so that each is admitted in its turn."""
        self._asking = asyncio.Lock()
        """Apart from the queue: a request in flight may have a tool call that must be answered before it ends."""
        self._request_ended = asyncio.Event()
        self._is_save_queued = False
        self._is_turn_unused = False
        self._is_metered = True
        self._is_subscription = False
        self._plan_windows: dict[str, PlanWindow] = {}
        self._warned: set[tuple[Limit, Decimal]] = set()
        self._shortfall: Amounts = {}
        """The limits that stopped the work, each with what it would have taken to go on."""
        self.declined = False
        """The work stopped at a limit. It holds for the rest of the turn."""

    @abstractmethod
    async def _ask_to_raise(self, higher: Amounts) -> bool:
        """Whether the person raises the limits that stopped the work to these amounts."""

    @abstractmethod
    def _save_own_limits(self, amounts: Amounts) -> None:
        """Stores raised limits that the user had set, for when the session is resumed."""

    @abstractmethod
    def _show_balance(self) -> None:
        """Called after each save."""

    @abstractmethod
    def _on_beat(self, seconds: float) -> None:
        """Takes each piece of the clock's time, and passes it to `_count_time` if it was work."""

    @property
    def balance(self) -> Balance:
        return self._spend.balance(self._snapshot)

    @property
    def limits(self) -> Amounts:
        return self.balance.limits

    @property
    def limits_in_words(self) -> str:
        return self.wording.amounts(self.limits)

    @property
    def why_stopped(self) -> str:
        """Says which limits stopped the work, or is empty if none did."""
        left = self.balance.left("turns", *_WITHIN_A_TURN)
        sentences = []
        for limit, needed in self._shortfall.items():
            if 0 < needed <= left[limit]:
                sentence = f"Requests that have not ended hold what is left of the {self.wording.title(limit)}."
            elif needed and left[limit] > 0:
                sentence = self.wording.too_little_left(limit, needed=needed, left=left[limit])
            else:
                sentence = self.wording.reached(limit, self.limits[limit])
            sentences.append(sentence + self._allowance_in_words(limit))
        return " ".join(sentences)

    @property
    def next_raise(self) -> str:
        """What `raise_limits` would raise them to."""
        return self.wording.amounts(self._next_limits())

    @property
    def higher(self) -> Amounts:
        """The limits that stopped the work, at amounts that would let it go on."""
        return self._higher(self._shortfall)

    @property
    def higher_options(self) -> str:
        """The command-line options that would let the stopped work go on."""
        if self._price_check.error:
            return " --price IN,OUT"
        return as_options(self.higher)

    @property
    def seconds_left(self) -> float | None:
        return min((max(float(left), 0) for left in self.balance.left("time").values()), default=None)

    def go_unmetered(self) -> None:
        """For an agent that reports no usage: no default limit may be shown that could not be kept."""
        self._is_metered = False
        self._price_check.has_unpriced = True
        self._limits.defaults.pop(DOLLARS, None)

    def note_subscription(self, *, pays: bool = True) -> None:
        """While a plan pays, a cost is what the API would have charged."""
        if pays != self._is_subscription:
            self._is_subscription = pays
            # A limit that has stopped the work stays, so that it can be named and raised.
            self._limits.plan_pays = pays and not self._shortfall.keys() & self._limits.defaults.keys()
            # Claude Code keeps its cache for an hour on a plan.
            self._prices.caches_for_an_hour |= pays
            self._queue_save()

    def note_plan_windows(self, windows: Sequence[PlanWindow]) -> None:
        self._plan_windows |= {window.name: plausible_window(window) for window in windows}
        self._queue_save()

    def note_pricing(self, *, tier: str, region: str) -> None:
        self._prices.tier = tier
        self._prices.region = region

    def note_server(self, model: str, url: str) -> None:
        self._prices.servers[model] = url

    def has_turn_left(self) -> bool:
        """A forecast, from what is stored now. `begin_turn` decides."""
        try:
            self._snapshot = self._spend.read()
        except SessionError as error:
            self._bus.show_error(error)
        self._shortfall = self.balance.used_up("turns", *_WITHIN_A_TURN)
        return not self._shortfall

    async def begin_turn(self) -> bool:
        """Counts a turn and starts the clock. False if a limit stops it."""
        while await self._is_within("turns", *_WITHIN_A_TURN):
            if await self._bus.run(self._spend.take_turn):
                self._shortfall = {}
                self._is_turn_unused = True
                self._turn.enter_context(self.clock)
                self._queue_save()
                return True
        return False

    def end_turn(self) -> bool:
        """True if the turn is not counted after all, because a limit stopped it before its first request."""
        self._turn.close()
        is_void = self.declined and self._is_turn_unused and self._is_metered
        self._is_turn_unused = False
        if is_void:
            self._spend.add_turns(-1)
            self._queue_save()
        return is_void

    async def within_budget(self) -> bool:
        """At a limit this waits for the person. False means that the work must stop."""
        return await self._is_within(*_WITHIN_A_TURN)

    def raise_limits(self) -> None:
        self._raise_to(self._next_limits())

    def raise_to_at_least(self, amounts: Amounts) -> None:
        higher = {limit: amount for limit, amount in amounts.items() if amount > self.limits.get(limit, amount)}
        if higher:
            self._raise_to(higher)

    def _allowance_in_words(self, limit: Limit) -> str:
        """A sentence after a space, or nothing."""
        if allowance := self.balance.allowance(limit):
            return f" Requests that were cut short may have taken {self.wording.amount(limit, allowance)} more."
        return ""

    async def _load_price(self, model: str) -> None:
        self._prices.main_model = model
        await asyncio.to_thread(self._prices.cost, model, Usage())
        if model:
            self._check_price(model)
        await self._save()
        self._on_saved(self._snapshot)

    def _check_price(self, model: str) -> None:
        if self._is_metered:
            self._price_check.check(model)

    async def _reserve(self, request_id: str, principal: str, request: ReservationRequest) -> int:
        """Waits until the request fits, and returns its output cap. 0 means that a limit stopped the work."""
        async with self._queue:
            began = last_change = monotonic()
            available: Amounts = {}
            while not self.declined:
                self._request_ended.clear()
                can_wait = monotonic() < began + TIMEOUT_SECONDS
                attempt = await self._try_to_reserve(request_id, principal, request, can_wait=can_wait)
                if attempt.cap:
                    return attempt.cap
                if attempt.available != available:
                    available, last_change = attempt.available, monotonic()
                shortfall = self._shortfall_of(request, attempt, is_stalled=monotonic() > last_change + STALL_SECONDS)
                if shortfall:
                    await self._raise_or_stop(shortfall)
                    continue
                # Another process's request ends with no word to this one, so this also polls.
                with suppress(TimeoutError):
                    async with asyncio.timeout(POLL_SECONDS):
                        await self._request_ended.wait()
        return 0

    def _shortfall_of(self, request: ReservationRequest, attempt: Attempt, *, is_stalled: bool) -> Amounts:
        """The limits that stop a request which was not admitted. Empty if it should wait for others."""
        out_of_time = self.balance.used_up("time")
        if is_stalled:
            return request.shortfall(attempt.available) | out_of_time
        # Replies that are being paid for get to finish first.
        if attempt.has_requests_in_flight:
            return {}
        return request.shortfall(self.balance.left("dollars", "tokens")) | out_of_time

    async def _try_to_reserve(
        self, request_id: str, principal: str, request: ReservationRequest, *, can_wait: bool
    ) -> Attempt:
        try:
            attempt = await self._bus.run(
                partial(self._spend.reserve, request_id, principal, request, can_wait=can_wait)
            )
        except asyncio.CancelledError:
            # The writer may still reserve it, and it will never be sent. An empty charge releases it.
            release = Entry(request_id, principal, request.model, Charge(Usage(), Decimal(0)), "exact")
            self._bus.keep(partial(self._spend.add_charge, release))
            self._bus.keep(self._spend.save)
            raise
        self._snapshot = attempt.snapshot
        return attempt

    def _charge(
        self,
        request_id: str,
        principal: str,
        model: str,
        usage: Usage,
        extras: Extras,
        *,
        estimated: bool,
        most: Charge | None = None,
    ) -> None:
        """`most` is what it may have taken, where that could be more than `usage`."""
        cost: Decimal | None = Decimal(0)
        if usage.total:
            cost = self._prices.cost(model, usage, extras)
            self._prices.learn(model, usage, extras)
            self._check_price(model)
        certainty: Certainty = "exact"
        if estimated:
            certainty = "estimated"
        charge = Charge(usage, cost)
        entry = Entry(request_id, principal, model, charge, certainty, is_equivalent=self._is_subscription)
        self._spend.add_charge(entry, most)
        self._request_ended.set()
        self._queue_save()

    def _count_time(self, seconds: float) -> None:
        self._spend.add_seconds(seconds)
        self._queue_save()

    def _stop_if_out_of_time(self) -> bool:
        shortfall = self.balance.used_up("time")
        if shortfall:
            self._shortfall = shortfall
            self.declined = True
        return bool(shortfall)

    async def _is_within(self, *units: Unit) -> bool:
        if self._price_check.error:
            if not self.declined:
                self._bus.notice("error", self._price_check.error)
            self.declined = True
            return False
        await self._save()
        while shortfall := self.balance.used_up(*units):
            if not await self._raise_or_stop(shortfall):
                return False
            await self._save()
        return True

    async def _save(self) -> None:
        try:
            self._snapshot = await self._bus.run(self._spend.save)
        except SessionError as error:
            self._bus.show_error(error)

    def _queue_save(self) -> None:
        """One save takes in every change before it starts, so a locked journal does not pile them up."""

        def save() -> Snapshot:
            self._is_save_queued = False
            return self._spend.save()

        if not self._is_save_queued:
            self._is_save_queued = True
            self._bus.keep(save, then=self._on_saved)

    def _on_saved(self, snapshot: Snapshot) -> None:
        self._snapshot = snapshot
        self._show_balance()
        balance = self.balance
        for limit, amount in balance.limits.items():
            share = balance.share_spent(limit)
            if WARNING_SHARE <= share < 1 and (limit, amount) not in self._warned:
                self._warned.add((limit, amount))
                self._bus.notice("warning", f"{int(share * 100)}% of the {self.wording.title(limit)} is spent.")

    def _next_limits(self) -> Amounts:
        """Higher amounts for the limits that were reached, or else for the one that is nearest."""
        if self._shortfall:
            return self._higher(self._shortfall)
        nearest = max(self.limits, key=self.balance.share_spent)
        return self._higher({nearest: Decimal(0)})

    def _higher(self, shortfall: Amounts) -> Amounts:
        balance = self.balance
        return {
            limit: doubled(balance.limits[limit], balance.taken(limit), needed) for limit, needed in shortfall.items()
        }

    async def _raise_or_stop(self, shortfall: Amounts) -> bool:
        """True if the person raised the limits."""
        limits = self.limits
        async with self._asking:
            if self.limits != limits:
                # They did so on another's card.
                return True
            self._shortfall = shortfall
            # More may be spent while the person thinks, so the new amounts are fixed before asking.
            higher = self._higher(shortfall)
            if self.declined or not await self._ask_to_raise(higher):
                self.declined = True
                return False
            self._raise_to(higher)
        return True

    def _raise_to(self, higher: Amounts) -> None:
        for limit, amount in higher.items():
            key = self._limits.raise_to(limit, amount)
            if key:
                self._spend.add_raise(key, amount)
        self._shortfall = {}
        self.declined = False
        self._save_own_limits({limit: amount for limit, amount in higher.items() if limit in self._limits.own})
        self._bus.notice("info", f"You raised the limit to {self.wording.amounts(higher)}.")
        self._queue_save()
