"""One session's spend beside its limits, as the journal has them."""

from decimal import Decimal

from msgspec import json
from msgspec.structs import replace

from sentinel_tui.journal.events import Metered
from sentinel_tui.journal.options import Options
from sentinel_tui.journal.store import Journal
from sentinel_tui.policy.calls import MAIN
from sentinel_tui.spend.daily_backup import carry_over, copy_out
from sentinel_tui.spend.limits import Limits
from sentinel_tui.spend.reservations import (
    DAILY_DOLLARS,
    DOLLARS,
    TIME,
    TOKENS,
    TURNS,
    Charge,
    Limit,
    ReservationRequest,
)
from sentinel_tui.spend.store import Certainty, SpendStore, Totals, today


def stored_meter(journal: Journal, session: str, options: Options) -> Metered:
    """The meter of a session that another process runs, or ran."""
    totals, body = journal.spend.totals("session", session), journal.spend.meter(session)
    if body is None:
        limits = (options.budget, options.token_limit, 0, options.turn_limit, 0, options.time_limit)
        return Metered(totals.usage, totals.cost, *limits)
    meter = json.decode(body, type=Metered)
    if totals.requests:
        return replace(meter, usage=totals.usage, cost=totals.cost)
    return meter


class SessionSpend:
    """What cannot be written is kept and tried again, and `refresh` raises SessionError until it is stored."""

    def __init__(self, spend_store: SpendStore, session: str, limits: Limits) -> None:
        self._spend_store = spend_store
        self._session = session
        self.limits = limits
        self.is_equivalent = False
        self.expects_unpriced = False
        self._unsaved: dict[str, tuple[tuple[str, str], Charge, Certainty]] = {}
        self.unsaved_seconds = 0.0
        self._copied = Totals()
        carry_over(spend_store)
        spend_store.settle_orphans(resumed=session)
        self.refresh()

    def refresh(self) -> None:
        spend_store = self._spend_store
        for request, entry in list(self._unsaved.items()):
            spend_store.charge(self._session, request, *entry, self.is_equivalent)
            del self._unsaved[request]
        if self.unsaved_seconds:
            spend_store.worked(self._session, 0, self.unsaved_seconds)
            self.unsaved_seconds = 0
        self.amounts = self.limits.in_force()
        self._own = spend_store.totals("session", self._session)
        if any(limit.is_daily for limit in self.amounts):
            self._day = spend_store.totals("day", today())
        else:
            self._day = Totals()

    def save(self) -> None:
        self.refresh()
        self._spend_store.note_meter(self._session, json.encode(self.meter()))
        if self._own != self._copied:
            self._copied = self._own
            copy_out(self._spend_store, self._session)

    def settle(self, request: str, who: tuple[str, str], charge: Charge, certainty: Certainty) -> None:
        self._unsaved[request] = (who, charge, certainty)

    def spent(self, limit: Limit) -> Decimal:
        return (self._day if limit.is_daily else self._own).amount(limit.unit)

    def left(self, *units: str) -> dict[Limit, Decimal]:
        return {limit: amount - self.spent(limit) for limit, amount in self.amounts.items() if limit.unit in units}

    def used_up(self, *units: str) -> dict[Limit, Decimal]:
        return {limit: Decimal(0) for limit, left in self.left(*units).items() if left <= 0}

    def take_turn(self) -> bool:
        self.refresh()
        with self._spend_store.alone():
            self.refresh()
            if self.used_up("turns"):
                return False
            self._spend_store.worked(self._session, 1, 0)
        return True

    def return_turn(self) -> None:
        self._spend_store.worked(self._session, -1, 0)

    def has_holds(self) -> bool:
        return any(session == self._session for session, _ in self._spend_store.holds())

    def hold(self, request: str, bid: ReservationRequest, *, can_wait: bool) -> int:
        """The output cap whose worst case is now held, or 0 if the request cannot go now."""
        spend_store = self._spend_store
        # Outside the transaction, since a rollback would take back what was waiting to be saved.
        self.refresh()
        with spend_store.alone():
            spend_store.settle_orphans()
            self.refresh()
            room, is_alone = self.left("dollars", "tokens"), True
            for session, held in spend_store.holds():
                for limit in room:
                    if limit.is_daily or session == self._session:
                        room[limit] -= held.against(limit)
                        is_alone = False
            if cap := bid.cap(room, is_alone=is_alone, can_wait=can_wait):
                spend_store.hold(self._session, request, (MAIN, bid.model), bid.worst_case(cap), bid.worst_case(0))
        return cap

    def meter(self) -> Metered:
        own, amounts = self._own, self.amounts
        cost = None if self.expects_unpriced and not own.requests else own.cost
        whole = {limit: int(amount) for limit, amount in amounts.items()}
        return Metered(
            own.usage,
            cost,
            None if cost is None and DOLLARS not in self.limits.own else amounts.get(DOLLARS),
            whole.get(TOKENS),
            own.turns,
            whole.get(TURNS),
            own.seconds,
            whole.get(TIME),
            self._day.cost if DAILY_DOLLARS in amounts else None,
            amounts.get(DAILY_DOLLARS),
            self.is_equivalent or own.equivalent > 0,
        )
