"""One session's spend in the store, and its balance against the limits."""

from collections import deque
from collections.abc import Callable, Mapping
from decimal import Decimal
from functools import partial
from typing import NamedTuple

from msgspec import Struct
from msgspec.structs import replace

from sentinel_tui.spend.clock import today
from sentinel_tui.spend.daily_backup import back_up, restore_backups
from sentinel_tui.spend.limits import DOLLARS, Amounts, Limit, Limits, RaiseKey, Unit
from sentinel_tui.spend.reservations import Charge, ReservationRequest
from sentinel_tui.spend.store import Entry, SpendStore, Totals


class Balance(Struct, frozen=True):
    """The limits in force, beside what the session and the day have spent. Reservations are not counted."""

    limits: Amounts
    session: Totals
    day: Totals
    session_allowance: Totals
    day_allowance: Totals
    is_budget_default: bool = False
    """The default dollar limit leaves out what a subscription paid for."""

    def spent(self, limit: Limit) -> Decimal:
        return self._against(limit, self.session, self.day)

    def allowance(self, limit: Limit) -> Decimal:
        """What dropped requests may have taken beyond what is spent."""
        return self._against(limit, self.session_allowance, self.day_allowance)

    def taken(self, limit: Limit) -> Decimal:
        return self.spent(limit) + self.allowance(limit)

    def share_spent(self, limit: Limit) -> Decimal:
        if self.limits[limit]:
            return self.spent(limit) / self.limits[limit]
        return Decimal(1)

    def left(self, *units: Unit) -> dict[Limit, Decimal]:
        return {limit: amount - self.taken(limit) for limit, amount in self.limits.items() if limit.unit in units}

    def used_up(self, *units: Unit) -> dict[Limit, Decimal]:
        """The limits with nothing left, each with 0 for the further amount that is needed."""
        return {limit: Decimal(0) for limit, left in self.left(*units).items() if left <= 0}

    def _against(self, limit: Limit, session: Totals, day: Totals) -> Decimal:
        if limit == DOLLARS and self.is_budget_default:
            return session.charged_cost
        if limit.is_daily:
            return day.amount(limit.unit)
        return session.amount(limit.unit)


class Snapshot(Struct, frozen=True):
    """What the store held at one moment."""

    session: Totals
    day: Totals
    session_allowance: Totals
    day_allowance: Totals
    raises: Mapping[RaiseKey, Decimal]
    saved_seconds: float
    """How much of this process's working time the totals include."""


class Attempt(NamedTuple):
    """The result of trying to reserve a request."""

    cap: int
    """In output tokens, or 0 if nothing was reserved."""
    snapshot: Snapshot
    has_requests_in_flight: bool
    available: Amounts
    """The dollars and tokens that were neither spent nor reserved."""


class SessionSpend:
    """The `add_` methods only note a change, and never wait. `save`, `take_turn` and `reserve` write.

    Writes can wait for another process, so they belong on the writer thread. A change that cannot be written is
    kept, and every later write raises SessionError until it is stored.
    """

    def __init__(self, store: SpendStore, session: str, limits: Limits) -> None:
        self._store = store
        self._session = session
        self._limits = limits
        self._unsaved: deque[Callable[[], None]] = deque()
        # The event loop changes only the first of these two, and the writer thread only the second.
        self._worked_seconds = 0.0
        self._saved_seconds = 0.0
        self._backed_up = Totals()
        self._with_allowance: set[str] = set()
        restore_backups(store)
        store.charge_orphans(resumed=session)

    def add_charge(self, entry: Entry, most: Charge | None = None) -> None:
        """What `most` has beyond the charge stays held against the limits, until the request is charged again."""
        if most:
            self._with_allowance.add(entry.request_id)
        if entry.request_id in self._with_allowance:
            allowance = (most or entry.charge).beyond(entry.charge)
            self._unsaved.append(partial(self._store.charge_with_allowance, self._session, entry, allowance))
        else:
            self._unsaved.append(partial(self._store.charge, self._session, entry))

    def add_raise(self, key: RaiseKey, amount: Decimal) -> None:
        self._unsaved.append(partial(self._store.save_raise, key, amount))

    def add_turns(self, turns: int) -> None:
        self._unsaved.append(partial(self._store.add_work, self._session, turns=turns))

    def add_seconds(self, seconds: float) -> None:
        self._worked_seconds += seconds

    def read(self) -> Snapshot:
        """Never waits for a lock."""
        store = self._store
        day = day_allowance = Totals()
        if self._limits.has_daily:
            day, day_allowance = store.totals("day", today()), store.allowances("day", today())
        return Snapshot(
            session=store.totals("session", self._session),
            day=day,
            session_allowance=store.allowances("session", self._session),
            day_allowance=day_allowance,
            raises=store.raises(self._session),
            saved_seconds=self._saved_seconds,
        )

    def balance(self, snapshot: Snapshot) -> Balance:
        """Adds the working time and the raises since the snapshot, so that neither waits for a write."""
        seconds = self._worked_seconds - snapshot.saved_seconds
        return Balance(
            limits=self._limits.in_force(snapshot.raises),
            session=replace(snapshot.session, seconds=snapshot.session.seconds + seconds),
            day=replace(snapshot.day, seconds=snapshot.day.seconds + seconds),
            session_allowance=snapshot.session_allowance,
            day_allowance=snapshot.day_allowance,
            is_budget_default=self._limits.is_budget_default,
        )

    def save(self) -> Snapshot:
        self._write_unsaved()
        snapshot = self.read()
        if snapshot.session != self._backed_up:
            self._backed_up = snapshot.session
            back_up(self._store, self._session)
        return snapshot

    def take_turn(self) -> bool:
        """Counts a turn, unless another process has just taken the last one."""
        self._write_unsaved()
        with self._store.transaction():
            if self.balance(self.read()).used_up("turns"):
                return False
            self._store.add_work(self._session, turns=1)
        return True

    def reserve(self, request_id: str, principal: str, request: ReservationRequest, *, can_wait: bool) -> Attempt:
        # Outside the transaction, since a rollback would lose what was waiting to be saved.
        self._write_unsaved()
        with self._store.transaction():
            self._store.charge_orphans()
            snapshot, reservations = self.read(), self._store.reservations()
            balance = self.balance(snapshot)
            available, is_alone = self._available(balance, reservations)
            cap = 0
            if not balance.used_up("time"):
                cap = request.cap(available, is_alone=is_alone, can_wait=can_wait)
            if cap:
                entry = Entry(
                    request_id,
                    principal,
                    request.model,
                    request.worst_case(cap),
                    "held",
                    is_equivalent=self._limits.plan_pays,
                )
                self._store.reserve(self._session, entry, prompt_cost=request.worst_case(0).cost)
        return Attempt(cap, snapshot, any(session == self._session for session, _ in reservations), available)

    def _available(self, balance: Balance, reservations: list[tuple[str, Charge]]) -> tuple[Amounts, bool]:
        """What is left after the reservations, and whether there are none that count against these limits."""
        available, is_alone = balance.left("dollars", "tokens"), True
        for session, reserved in reservations:
            for limit in available:
                if limit.is_daily or session == self._session:
                    available[limit] -= reserved.against(limit)
                    is_alone = False
        return available, is_alone

    def _write_unsaved(self) -> None:
        while self._unsaved:
            self._unsaved[0]()
            self._unsaved.popleft()
        worked = self._worked_seconds
        if worked > self._saved_seconds:
            self._store.add_work(self._session, seconds=worked - self._saved_seconds)
            self._saved_seconds = worked
