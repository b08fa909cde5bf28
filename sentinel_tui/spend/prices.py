"""What a request costs: as the provider reports, by the user's own prices, or by the listed ones."""

import re
from collections.abc import Mapping
from decimal import Decimal
from urllib.parse import urlsplit

from msgspec import Struct
from msgspec.structs import astuple, replace

from sentinel_tui.repo.hosts import is_this_machine
from sentinel_tui.spend.price_list import Listing, listing, plain_name, stem
from sentinel_tui.spend.usage import NO_EXTRAS, Extras, Usage

MILLION = 1_000_000
_CLOSED_OR_ROUTED = r"claude|gemini|grok|/(gpt-|o)\d|^openrouter[/:]"


class Price(Struct, frozen=True, forbid_unknown_fields=True):
    """Dollars for a million tokens. A cache price that is left out is the input price."""

    input: Decimal
    output: Decimal
    cache_read: Decimal | None = None
    cache_write: Decimal | None = None
    cache_write_1h: Decimal | None = None

    def __post_init__(self) -> None:
        if not all(each is None or (each.is_finite() and 0 <= each <= MILLION) for each in astuple(self)):
            raise ValueError(f"a price must be from 0 to {MILLION:,}")

    def cost(self, usage: Usage) -> Decimal:
        if self.cache_read is None:
            read = self.input
        else:
            read = self.cache_read
        if self.cache_write is None:
            write = self.input
        else:
            write = self.cache_write
        # Whoever charges extra for a cache write charges twice the input price to keep it for an hour.
        usual_hour = write
        if write > self.input:
            usual_hour = max(write, self.input * 2)
        if self.cache_write_1h is None:
            hour = usual_hour
        else:
            hour = self.cache_write_1h
        cached = read * usage.cache_read + write * usage.cache_write + hour * usage.cache_write_1h
        return (self.input * usage.input + self.output * usage.output + cached) / MILLION


class Prices:
    """Looks a model up in --price, then in the config's table, then in the listed prices."""

    def __init__(
        self,
        given: tuple[Decimal, ...] | None = None,
        table: Mapping[str, Price] | None = None,
        server: str | None = None,
    ) -> None:
        """`given` is for the main model, and for any other that has no price. `table` is by model."""
        self._server = server or ""
        self.servers: dict[str, str] = {}
        """By model, where an agent's own settings choose the server."""
        self._given = Price(*given) if given else None
        self._table = {plain_name(name): price for name, price in (table or {}).items()}
        self._markups: dict[str, Decimal] = {}
        """By model, the most that a reported cost has been above its worst case, as a factor."""
        self.main_model = ""
        self.tier = ""
        self.region = ""
        """The tier and the region hold for a request that names none."""
        self.caches_for_an_hour = False
        self.longest_reply = 0
        """In tokens, so far."""

    def cost(self, model: str, usage: Usage, extras: Extras = NO_EXTRAS) -> Decimal | None:
        """None when the price is unknown."""
        reported = _reported(extras)
        if reported:
            return reported
        if self._given and self._is_main(model):
            return self._given.cost(usage)
        if own := self._own(model):
            return own.cost(usage)
        # A reported zero yields to the user's price, since some servers send it for every request.
        if reported is not None:
            return reported
        if listed := self._listing(model):
            extras = replace(extras, tier=extras.tier or self.tier, region=extras.region or self.region)
            return listed.cost(usage, extras)
        if not self._given:
            return None
        return self._given.cost(usage)

    def learn(self, model: str, usage: Usage, extras: Extras) -> None:
        """Raises later worst cases where a request has shown that they were too low."""
        self.longest_reply = max(self.longest_reply, usage.output)
        if usage.cache_write_1h:
            self.caches_for_an_hour = True
        if reported := _reported(extras):
            expected = self.worst_case(model, usage.prompt, usage.output)
            if expected and reported > expected:
                self._markups[model] = self._markups.get(model, 1) * reported / expected

    def is_borrowed(self, model: str) -> bool:
        """Whether it is charged at the main model's price for want of its own."""
        return bool(self._given) and not (self._is_main(model) or self._own(model) or self._listing(model))

    def leave_given_behind(self, model: str) -> bool:
        """Before `model` becomes the main one: if it has a price of its own, --price stays with the earlier model."""
        if self._given is None or self._is_main(model) or self.is_borrowed(model):
            return False
        self._table[plain_name(self.main_model)] = self._given
        self._given = None
        return True

    def worst_case(self, model: str, prompt_tokens: int, output_tokens: int) -> Decimal | None:
        """The most that a request of this size can cost, whatever the cache does with its prompt."""
        kinds = ["input", "cache_read", "cache_write"]
        if self.caches_for_an_hour:
            kinds.append("cache_write_1h")
        costs = [self.cost(model, Usage(output=output_tokens, **{kind: prompt_tokens})) for kind in kinds]
        markup = self._markups.get(model, 1)
        return max((cost * markup for cost in costs if cost is not None), default=None)

    def _listing(self, model: str) -> Listing | None:
        """A server on this machine may well run an open model for nothing. Any other, it can only pass on."""
        is_local = is_this_machine(urlsplit(self.servers.get(model, self._server)).hostname or "")
        if is_local and "/" in model and not re.search(_CLOSED_OR_ROUTED, model, re.IGNORECASE):
            return None
        return listing(model)

    def _is_main(self, model: str) -> bool:
        return not self.main_model or stem(model) == stem(self.main_model)

    def _own(self, model: str) -> Price | None:
        return self._table.get(plain_name(model)) or self._table.get(stem(model))


def _reported(extras: Extras) -> Decimal | None:
    """The provider's own figure, if it is one that a bill could hold."""
    cost = extras.reported_cost
    if cost is not None and cost.is_finite() and 0 <= cost <= MILLION:
        return cost
    return None
