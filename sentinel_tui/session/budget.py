"""Joins the limit enforcer to a session: its agent's errors, its meter, and the card that asks for a raise."""

import asyncio
from collections.abc import Awaitable, Callable
from time import monotonic
from uuid import uuid4

from sentinel_tui.agents.protocol import PREFLIGHT, AgentError, BudgetReached, ConfigError
from sentinel_tui.journal.bus import EventBus
from sentinel_tui.journal.cards import Card, Choice
from sentinel_tui.journal.events import Metered
from sentinel_tui.journal.meter import meter_of, save_meter
from sentinel_tui.journal.options import Options
from sentinel_tui.policy.calls import MAIN
from sentinel_tui.session.approver import Approver
from sentinel_tui.spend.enforcer import LimitEnforcer
from sentinel_tui.spend.limits import DOLLARS, Amounts
from sentinel_tui.spend.open_requests import DroppedRequest, OpenRequest, OpenRequests
from sentinel_tui.spend.prices import Prices
from sentinel_tui.spend.reservations import Charge, ReservationRequest
from sentinel_tui.spend.session_spend import SessionSpend
from sentinel_tui.spend.usage import NO_EXTRAS, NO_USAGE, Extras, Usage
from sentinel_tui.spend.wording import Wording
from sentinel_tui.workspace.config import Config
from sentinel_tui.workspace.limits import session_limits

LARGE_PROMPT, LARGE_REPLY = 200_000, 128_000
"""In tokens. Where a request of this size fits, one request is unlikely to reserve all that is left."""


class BudgetEnforcer(LimitEnforcer):
    """Holds one session to its limits, and asks the person whether to raise one that is reached."""

    _bus: EventBus

    def __init__(
        self,
        bus: EventBus,
        approver: Approver,
        options: Options,
        config: Config,
        on_raise: Callable[[Amounts], None],
        on_time_up: Callable[[], None],
    ) -> None:
        self._approver = approver
        self._open_requests = OpenRequests()
        self._preflight_reserved = asyncio.Event()
        self._on_raise = on_raise
        self._on_time_up = on_time_up
        is_loop = bool(options.loop) and not approver.can_answer_now
        limits = session_limits(bus.session, options, config, is_loop=is_loop)
        super().__init__(
            bus=bus,
            spend=SessionSpend(bus.journal.spend, bus.session, limits),
            limits=limits,
            prices=Prices(options.price, config.prices, options.base_url),
            wording=Wording(turn="round" if is_loop else "turn"),
        )

    def meter(self) -> Metered:
        return meter_of(
            self.balance,
            expects_unpriced=self._price_check.has_unpriced,
            has_own_budget=DOLLARS in self._limits.own,
            is_subscription=self._is_subscription,
            plan_windows=tuple(self._plan_windows.values()),
        )

    async def expect(self, model: str) -> None:
        """Loads the price before any request. Raises ConfigError where a dollar limit could not be kept."""
        await self._load_price(model)
        if self._price_check.error:
            raise ConfigError(self._price_check.error)

    async def why_uncountable(self, model: str) -> str:
        return await asyncio.to_thread(self._price_check.why_uncountable, model)

    def leave_given_price_behind(self, model: str) -> bool:
        """True if --price holds no longer, because the session moves to a model with a price of its own."""
        return self._prices.leave_given_behind(model)

    async def reserve(
        self, request: str, model: str, prompt_tokens: int, wanted: int, *, principal: str = MAIN, can_cap: bool = True
    ) -> int:
        """Reserves a request's worst case, and returns its cap in output tokens."""
        self._check_price(model)
        if self._price_check.error:
            raise AgentError(self._price_check.error)
        reservation = ReservationRequest(
            prices=self._prices,
            model=model,
            prompt_tokens=self._open_requests.bound(model, prompt_tokens),
            wanted=wanted,
            can_cap=can_cap,
            is_one_of_many=principal != MAIN,
        )
        is_unattended_preflight = principal == PREFLIGHT and not self._approver.can_answer_now
        if is_unattended_preflight and reservation.shortfall(self.balance.left("dollars", "tokens")):
            # The agent's own request is larger, and the limit that the summary advises must cover that one.
            raise BudgetReached
        cap = await self._reserve(request, principal, reservation)
        if not cap:
            raise BudgetReached
        self._open_requests.add(OpenRequest(request, principal, model, reservation.prompt_tokens, cap, monotonic()))
        if principal == PREFLIGHT:
            self._preflight_reserved.set()
        return cap

    async def let_preflight_go_first(self, wait_for_preflight: Callable[[], Awaitable[None]]) -> None:
        """Near a limit, waits until the preflight is reserved or over. It could time out behind the first request."""
        large = ReservationRequest(self._prices, self._prices.main_model, LARGE_PROMPT, LARGE_REPLY)
        if large.fits_whole(self.balance.left("dollars", "tokens")):
            return
        self._preflight_reserved.clear()
        waits = (asyncio.ensure_future(wait_for_preflight()), asyncio.ensure_future(self._preflight_reserved.wait()))
        try:
            await asyncio.wait(waits, return_when=asyncio.FIRST_COMPLETED)
        finally:
            for wait in waits:
                wait.cancel()

    def drop_requests(self) -> None:
        """Charges what an agent that has ended left in flight, so that nothing waits for it."""
        for request in self._open_requests.ids():
            self.dropped(request, NO_USAGE, 0)

    def dropped(self, request: str, known: Usage, written_bytes: int) -> None:
        """Charges a reserved request that has no final count."""
        if dropped := self._open_requests.drop(request, known, written_bytes):
            self._note_use(dropped.request.principal, dropped.likely)
            self._charge_dropped(dropped)

    def used(self, request: str, principal: str, model: str, usage: Usage, extras: Extras, *, estimated: bool) -> None:
        """Charges a request, in place of its reservation or of its earlier figures."""
        self._note_use(principal, usage)
        self._charge(request, principal, model, usage, extras, estimated=estimated)
        reserved = self._open_requests.pop(request)
        if reserved and usage.prompt and not estimated:
            for dropped in self._open_requests.note_count(reserved, usage):
                self._charge_dropped(dropped)

    def _note_use(self, principal: str, usage: Usage) -> None:
        if usage.total and principal != PREFLIGHT:
            self._is_turn_unused = False

    def _charge_dropped(self, dropped: DroppedRequest) -> None:
        request, most = dropped.request, dropped.most
        if dropped.is_prompt_counted:
            cost = self._prices.cost(request.model, most)
        else:
            cost = self._prices.worst_case(request.model, most.prompt, most.output)
        self._charge(
            request.id,
            request.principal,
            request.model,
            dropped.likely,
            NO_EXTRAS,
            estimated=True,
            most=Charge(most, cost),
        )

    async def _ask_to_raise(self, higher: Amounts) -> bool:
        answer = await self._approver.ask(self._card(higher))
        return answer.value == "raise"

    def _card(self, higher: Amounts) -> Card:
        balance, wording = self.balance, self.wording
        state = "too small"
        if any(balance.spent(limit) for limit in higher):
            state = "spent"
        sentences = [
            f"Spent {wording.amount(limit, balance.spent(limit))} of {wording.amount(limit, balance.limits[limit])}."
            + self._allowance_in_words(limit)
            for limit in higher
        ]
        return Card(
            id=uuid4().hex,
            kind="budget",
            principal=MAIN,
            title=f"The {wording.title(next(iter(higher)))} is {state}",
            subject=" ".join(sentences),
            why=("What is left does not cover another request.",),
            choices=(Choice("y", "raise", f"raise to {wording.amounts(higher)}"), Choice("n", "stop", "stop here")),
        )

    def _save_own_limits(self, amounts: Amounts) -> None:
        self._on_raise(amounts)

    def _show_balance(self) -> None:
        meter = self.meter()
        self._bus.emit(meter)
        self._bus.keep(lambda: save_meter(self._bus.journal, self._bus.session, meter))

    def _on_beat(self, seconds: float) -> None:
        # Waiting for the person is not work.
        if self._approver.is_asking:
            seconds = 0
        self._count_time(seconds)
        # With someone there, the next step asks instead, and no work is cut short.
        if self.clock and not self._approver.can_answer_now and self._stop_if_out_of_time():
            self._on_time_up()
