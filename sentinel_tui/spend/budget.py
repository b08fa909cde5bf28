"""A session's limits, what it has spent, and what requests in flight may still spend."""

from bisect import bisect_left
from decimal import Decimal

from msgspec import Struct

from sentinel_tui.spend.prices import Prices
from sentinel_tui.spend.usage import Usage

DEFAULT_DOLLARS = Decimal(10)
DEFAULT_TOKENS = 5_000_000
"""Stands in for the default dollar limit where the price is unknown."""
SMALLEST_REPLY = 1_000
"""A request that cannot pay for this many output tokens is not worth sending."""


class Charge(Struct, frozen=True):
    usage: Usage
    cost: Decimal | None


class Tally:
    """Charges by request id, so that a request counts once however often it is reported."""

    def __init__(self) -> None:
        self._charges: dict[str, Charge] = {}
        self.usage = Usage()
        self.cost = Decimal(0)
        self.unpriced_tokens = 0

    def __bool__(self) -> bool:
        return bool(self._charges)

    def put(self, request: str, charge: Charge) -> None:
        self.drop(request)
        self._charges[request] = charge
        self.usage += charge.usage
        self._count(charge, 1)

    def drop(self, request: str) -> None:
        if charge := self._charges.pop(request, None):
            self.usage -= charge.usage
            self._count(charge, -1)

    def _count(self, charge: Charge, sign: int) -> None:
        if charge.cost is None:
            self.unpriced_tokens += sign * charge.usage.total
        else:
            self.cost += sign * charge.cost


class Budget:
    def __init__(self, prices: Prices, dollars: Decimal | None, tokens: int | None) -> None:
        self.prices = prices
        self.dollars = dollars
        self.tokens = tokens
        self.spent = Tally()
        self.held = Tally()

    @property
    def share_spent(self) -> Decimal:
        """Of whichever limit is nearer."""
        pairs = ((self.spent.cost, self.dollars), (Decimal(self.spent.usage.total), self.tokens))
        return max((used / limit for used, limit in pairs if limit), default=Decimal(0))

    def affordable_output(self, model: str, prompt_tokens: int, wanted: int) -> int:
        """The largest output cap, up to `wanted`, whose worst case fits beside all that is spent and held."""

        def too_much(output: int) -> bool:
            return not self._fits(self.worst_case(model, prompt_tokens, output))

        if not too_much(wanted):
            return wanted
        return max(bisect_left(range(wanted), True, key=too_much) - 1, 0)

    def doubled_to_cover(self, charge: Charge) -> tuple[Decimal | None, int | None]:
        """Higher limits, with room for `charge` and for half as much again as has been spent."""
        dollars, tokens = self.dollars and self.dollars * 2, self.tokens and self.tokens * 2
        while dollars and dollars <= self.spent.cost * Decimal("1.5") + (charge.cost or 0):
            dollars *= 2
        while tokens and tokens <= self.spent.usage.total * 3 // 2 + charge.usage.total:
            tokens *= 2
        return dollars, tokens

    def worst_case(self, model: str, prompt_tokens: int, output_tokens: int) -> Charge:
        usage = Usage(input=prompt_tokens, output=output_tokens)
        return Charge(usage, self.prices.worst_case(model, prompt_tokens, output_tokens))

    def settle(self, request: str, model: str, usage: Usage) -> Charge:
        charge = Charge(usage, self.prices.cost(model, usage))
        self.held.drop(request)
        self.spent.put(request, charge)
        return charge

    def _fits(self, charge: Charge) -> bool:
        tokens = self.spent.usage.total + self.held.usage.total + charge.usage.total
        if self.tokens is not None and tokens > self.tokens:
            return False
        if charge.cost is None:
            return self.tokens is not None
        return self.dollars is None or self.spent.cost + self.held.cost + charge.cost <= self.dollars
