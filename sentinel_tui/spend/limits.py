"""The limits that there are, and which of them are in force.

A session's own limits come from its options and the user's config. Defaults stand in where those set none, and a
repository's limits can only lower the result. A person can then raise any of them with one key.
"""

from collections.abc import Mapping
from decimal import Decimal
from typing import Literal, NamedTuple

from sentinel_tui.spend.clock import today

DEFAULT_DOLLARS = Decimal(10)
DEFAULT_TOKENS = 5_000_000
"""Stands in for the default dollar limit where the price is unknown or zero."""
DEFAULT_LOOP_ROUNDS = Decimal(20)
DEFAULT_LOOP_SECONDS = Decimal(2 * 3600)
LONG_LOOP_SECONDS = Decimal(12 * 3600)
"""The default time limit of a loop that was given some other limit."""

Unit = Literal["dollars", "tokens", "turns", "time"]
"""What a limit counts. CONTRIBUTING.md lists what a new unit needs."""


class Limit(NamedTuple):
    """A kind of limit: what it counts, and whether over one session or over all of a day's sessions."""

    unit: Unit
    is_daily: bool = False

    @property
    def key(self) -> str:
        """Its name in a [budget] table, and in the journal."""
        if self.is_daily:
            return f"daily_{self.unit}"
        return self.unit


DOLLARS = Limit("dollars")
TOKENS = Limit("tokens")
TURNS = Limit("turns")
TIME = Limit("time")
DAILY_DOLLARS = Limit("dollars", is_daily=True)
DAILY_TOKENS = Limit("tokens", is_daily=True)
DAILY_TURNS = Limit("turns", is_daily=True)
DAILY_TIME = Limit("time", is_daily=True)
EVERY_LIMIT = (DOLLARS, TOKENS, TURNS, TIME, DAILY_DOLLARS, DAILY_TOKENS, DAILY_TURNS, DAILY_TIME)

Amounts = Mapping[Limit, Decimal]


class RaiseKey(NamedTuple):
    """Identifies a raised limit. A raise holds only while the limit is still set to the amount it was raised from."""

    scope: str
    """A session's id, or a date for a daily limit."""
    name: str
    base: Decimal


def default_limits(own: Amounts, *, is_loop: bool, has_check: bool) -> dict[Limit, Decimal]:
    """The limits that hold where the user set none. A loop's time is always limited, or an outage could never end."""
    defaults = {}
    if DOLLARS not in own and TOKENS not in own:
        defaults[DOLLARS] = DEFAULT_DOLLARS
    if not is_loop:
        return defaults
    if any(not limit.is_daily for limit in own):
        defaults[TIME] = LONG_LOOP_SECONDS
        return defaults
    defaults[TIME] = DEFAULT_LOOP_SECONDS
    if has_check:
        defaults[TURNS] = DEFAULT_LOOP_ROUNDS
    return defaults


def doubled(amount: Decimal, spent: Decimal, needed: Decimal) -> Decimal:
    """Doubles a limit until it covers what is needed, and half as much again as has been spent."""
    amount = amount * 2 or Decimal(1)
    while amount <= spent * Decimal("1.5") + needed:
        amount *= 2
    return amount


class Limits:
    """One session's limits."""

    def __init__(self, session: str, *, own: Amounts, repository: Amounts, defaults: Amounts) -> None:
        self._session = session
        self.own = dict(own)
        self.defaults = dict(defaults)
        self._repository = dict(repository)
        self._raises: dict[RaiseKey, Decimal] = {}
        """Those made in this process, which hold even before they are stored."""
        asked = self._repository | self.own
        self.asked_in_dollars = {limit: amount for limit, amount in asked.items() if limit.unit == "dollars"}
        self.has_daily = any(limit.is_daily for limit in asked)
        self.plan_pays = False
        """While a subscription pays, the defaults in dollars and tokens are not in force."""

    @property
    def is_budget_default(self) -> bool:
        """Whether the session's dollar limit is the default one, which counts only real charges."""
        default = self._defaults_in_force().get(DOLLARS)
        if default is None or DOLLARS in self.own:
            return False
        return DOLLARS not in self._repository or self._repository[DOLLARS] > default

    def in_force(self, stored_raises: Mapping[RaiseKey, Decimal]) -> dict[Limit, Decimal]:
        amounts = {}
        for limit in EVERY_LIMIT:
            key = self._raise_key(limit)
            if key is None:
                continue
            amount = max(stored_raises.get(key, key.base), self._raises.get(key, key.base))
            if limit in self.own and not limit.is_daily:
                amount = min(amount, self.own[limit])
            amounts[limit] = amount
        return amounts

    def uncountable(self) -> Limit | None:
        """A dollar limit that was asked for, and has no token limit to stand in when a price is unknown."""
        for limit in (DOLLARS, DAILY_DOLLARS):
            if limit in self.asked_in_dollars and Limit("tokens", limit.is_daily) not in self.own:
                return limit
        return None

    def raise_to(self, limit: Limit, amount: Decimal) -> RaiseKey | None:
        """Raises a limit, and returns the key to store that under. None means that changing `own` was enough.

        A daily limit rises for today alone, in every session that has the same one.
        """
        if limit in self.own and not limit.is_daily:
            self.own[limit] = amount
        key = self._raise_key(limit)
        if key is None or key.base >= amount:
            return None
        self._raises[key] = amount
        return key

    def _defaults_in_force(self) -> dict[Limit, Decimal]:
        defaults = dict(self.defaults)
        if self.plan_pays:
            defaults.pop(DOLLARS, None)
            defaults.pop(TOKENS, None)
        return defaults

    def _raise_key(self, limit: Limit) -> RaiseKey | None:
        """None if nothing sets this limit."""
        sources = (self._defaults_in_force() | self.own, self._repository)
        bases = [amounts[limit] for amounts in sources if limit in amounts]
        if not bases:
            return None
        if limit.is_daily:
            return RaiseKey(today(), limit.key, min(bases))
        return RaiseKey(self._session, limit.key, min(bases))
