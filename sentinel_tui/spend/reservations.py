"""How large a model request may be under the limits.

Before a request is sent, its worst case is reserved: the whole prompt, and as many output tokens as its cap allows.
The cap is the largest whose worst case fits in what is left after every other reservation. When the reply ends, the
real charge replaces the reservation. So requests in flight cannot overspend together, even from several processes.

A request whose output cannot be capped goes if its prompt and the longest reply so far fit, and reserves all that the
model can write. If that is more than is left, no other request fits until enough is released. So a limit is passed by
one reply at most, and only by one that is longer than all before it.
"""

from bisect import bisect_left
from decimal import Decimal
from functools import partial

from msgspec import Struct

from sentinel_tui.spend.limits import Amounts, Limit
from sentinel_tui.spend.prices import Prices
from sentinel_tui.spend.usage import Usage

MIN_REPLY = 1_000
"""A request that cannot pay for this many output tokens is not worth sending."""
FULL_REPLY = 8_000
"""A request that cannot have this many waits for those in flight, which nearly always cost less than they reserve."""


class Charge(Struct, frozen=True):
    """What one request takes from the limits. `cost` is None where the model's price is unknown."""

    usage: Usage
    cost: Decimal | None

    def against(self, limit: Limit) -> Decimal:
        """An unknown cost counts as 0. It is let through only where a token limit stands in for the dollars."""
        if limit.unit == "dollars":
            return self.cost or Decimal(0)
        if limit.unit == "tokens":
            return Decimal(self.usage.total)
        return Decimal(0)

    def beyond(self, other: "Charge") -> "Charge":
        """By how many dollars and tokens it exceeds `other`."""
        cost = (self.cost or Decimal(0)) - (other.cost or Decimal(0))
        return Charge(Usage(input=max(self.usage.total - other.usage.total, 0)), max(cost, Decimal(0)))


class ReservationRequest(Struct, frozen=True):
    """A request that is about to be sent. `prompt_tokens` is an upper bound, and `wanted` is in output tokens."""

    prices: Prices
    model: str
    prompt_tokens: int
    wanted: int
    can_cap: bool = True
    is_one_of_many: bool = False
    """Others are likely to follow at once, as a sub-agent's siblings do."""

    def worst_case(self, output: int) -> Charge:
        cost = self.prices.worst_case(self.model, self.prompt_tokens, output)
        return Charge(Usage(input=self.prompt_tokens, output=output), cost)

    def least(self) -> Charge:
        """What must fit for it to be sent."""
        if self.can_cap:
            return self.worst_case(min(self.wanted, MIN_REPLY))
        return self.worst_case(min(self.wanted, self.prices.longest_reply or 1))

    def shortfall(self, available: Amounts) -> dict[Limit, Decimal]:
        """The limits that it does not fit, each with the amount that it needs."""
        least = self.least()
        return {limit: least.against(limit) for limit, left in available.items() if least.against(limit) > left}

    def fits_whole(self, available: Amounts) -> bool:
        return not self._is_too_much(self.wanted, available)

    def affordable(self, available: Amounts) -> int:
        """The largest output cap, up to `wanted`, whose worst case fits."""
        if self.fits_whole(available):
            return self.wanted
        too_much = partial(self._is_too_much, available=available)
        return max(bisect_left(range(self.wanted), True, key=too_much) - 1, 0)

    def cap(self, available: Amounts, *, is_alone: bool, can_wait: bool) -> int:
        """The output cap, or 0 if it cannot go now. Beside others it takes a quarter, so that more can run at once."""
        if self.shortfall(available):
            return 0
        if not self.can_cap:
            return self.wanted
        most = self.affordable(available)
        least = MIN_REPLY
        if can_wait and not is_alone:
            least = FULL_REPLY
        if most < min(self.wanted, least):
            return 0
        if is_alone and not self.is_one_of_many:
            return most
        quarter = {limit: left / 4 for limit, left in available.items()}
        return min(most, max(FULL_REPLY, self.affordable(quarter)))

    def _is_too_much(self, output: int, available: Amounts) -> bool:
        charge = self.worst_case(output)
        return any(charge.against(limit) > left for limit, left in available.items())
