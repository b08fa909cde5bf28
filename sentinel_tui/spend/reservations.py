"""The limits that there are, and how much of a request fits under them."""

from bisect import bisect_left
from collections.abc import Mapping
from decimal import Decimal
from typing import Literal, NamedTuple

from msgspec import Struct

from sentinel_tui.spend.format import dollars, duration
from sentinel_tui.spend.prices import Prices
from sentinel_tui.spend.usage import Usage

DEFAULT_DOLLARS = Decimal(10)
DEFAULT_TOKENS = 5_000_000
"""Stands in for the default dollar limit where the price is unknown or zero."""
MIN_REPLY = 1_000
"""A request that cannot pay for this many output tokens is not worth sending."""
ROOMY_REPLY = 8_000
"""A request that cannot have this many waits for those in flight, which nearly always cost less than they hold."""

Unit = Literal["dollars", "tokens", "turns", "time"]


class Limit(NamedTuple):
    unit: Unit
    is_daily: bool = False

    @property
    def key(self) -> str:
        """In a [budget] table."""
        if self.is_daily:
            return f"daily_{self.unit}"
        return self.unit

    @property
    def title(self) -> str:
        name = {"dollars": "budget", "tokens": "token limit", "turns": "turn limit", "time": "time limit"}[self.unit]
        if self.is_daily:
            return f"daily {name}"
        return name

    def words(self, amount: Decimal) -> str:
        if self.unit == "dollars":
            return dollars(amount)
        if self.unit == "time":
            return duration(float(amount))
        return f"{amount:,.0f} {self.unit[:-1] if amount == 1 else self.unit}"


DOLLARS, TOKENS, TURNS, TIME = Limit("dollars"), Limit("tokens"), Limit("turns"), Limit("time")
DAILY_DOLLARS, DAILY_TOKENS, DAILY_TURNS, DAILY_TIME = (
    Limit(each.unit, is_daily=True) for each in (DOLLARS, TOKENS, TURNS, TIME)
)

Amounts = Mapping[Limit, Decimal]


class Charge(Struct, frozen=True):
    usage: Usage
    cost: Decimal | None

    def against(self, limit: Limit) -> Decimal:
        """An unknown cost is let through only where a token limit stands in for the dollars."""
        return Decimal({"dollars": self.cost or 0, "tokens": self.usage.total}.get(limit.unit, 0))


class ReservationRequest(Struct, frozen=True):
    """A request that is about to be sent. `prompt_tokens` is an upper bound."""

    prices: Prices
    model: str
    prompt_tokens: int
    wanted: int

    def worst_case(self, output: int) -> Charge:
        cost = self.prices.worst_case(self.model, self.prompt_tokens, output)
        return Charge(Usage(input=self.prompt_tokens, output=output), cost)

    def affordable(self, room: Amounts) -> int:
        """The largest output cap, up to `wanted`, whose worst case fits."""

        def too_much(output: int) -> bool:
            charge = self.worst_case(output)
            return any(charge.against(limit) > left for limit, left in room.items())

        if not too_much(self.wanted):
            return self.wanted
        return max(bisect_left(range(self.wanted), True, key=too_much) - 1, 0)

    def cap(self, room: Amounts, *, is_alone: bool, can_wait: bool) -> int:
        """0 if it cannot go now. Beside others it takes a quarter of the room, so that more can run at once."""
        most = self.affordable(room)
        if most < min(self.wanted, ROOMY_REPLY if can_wait and not is_alone else MIN_REPLY):
            return 0
        if is_alone:
            return most
        return min(most, max(ROOMY_REPLY, self.affordable({limit: left / 4 for limit, left in room.items()})))


def doubled(amount: Decimal, spent: Decimal, needed: Decimal) -> Decimal:
    """A higher limit, with room for what is needed and for half as much again as has been spent."""
    amount = amount * 2 or Decimal(1)
    while amount <= spent * Decimal("1.5") + needed:
        amount *= 2
    return amount
