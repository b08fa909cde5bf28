"""What a request costs, from the user's own prices or genai-prices' offline data."""

import re
from collections.abc import Iterator, Mapping
from datetime import UTC, datetime
from decimal import Decimal
from functools import cache
from typing import TYPE_CHECKING

from msgspec import Struct
from msgspec.structs import astuple

from sentinel_tui.spend.usage import NO_EXTRAS, Extras, Usage

if TYPE_CHECKING:
    from genai_prices.types import ModelInfo

MILLION = 1_000_000
_PROVIDER = re.compile(r"^(anthropic|openai|google):")
_RELEASE = re.compile(r"([-@](20\d{6}|20\d\d-\d\d-\d\d|\d\d-(20)?\d\d|0\d{2,3}|latest|preview|v\d(:\d)?))+$")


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

    def __init__(self, given: tuple[Decimal, ...] | None = None, table: Mapping[str, Price] | None = None) -> None:
        """`given` is for the main model, and for any other that has no price. `table` is by model."""
        self._given = Price(*given) if given else None
        self._table = {_plain(name): price for name, price in (table or {}).items()}
        self.main_model = ""
        self.tier = ""
        self.region = ""
        """The tier and the region hold for a request that names none."""

    def cost(self, model: str, usage: Usage, extras: Extras = NO_EXTRAS) -> Decimal | None:
        """None when the price is unknown."""
        if self._given and self._is_main(model):
            return self._given.cost(usage)
        if own := self._own(model):
            return own.cost(usage)
        if listed := _listed(_plain(model)):
            return _listed_cost(listed, usage, extras)
        if not self._given:
            return None
        return self._given.cost(usage)

    def is_borrowed(self, model: str) -> bool:
        """Whether it is charged at the main model's price for want of its own."""
        return bool(self._given) and not (self._is_main(model) or self._own(model) or _listed(_plain(model)))

    def worst_case(self, model: str, prompt_tokens: int, output_tokens: int) -> Decimal | None:
        """The most that a request of this size can cost, whatever a five-minute cache does with its prompt."""
        kinds = ("input", "cache_read", "cache_write")
        costs = [self.cost(model, Usage(output=output_tokens, **{kind: prompt_tokens})) for kind in kinds]
        return max((cost for cost in costs if cost is not None), default=None)

    def _is_main(self, model: str) -> bool:
        return not self.main_model or _stem(model) == _stem(self.main_model)

    def _own(self, model: str) -> Price | None:
        return self._table.get(_plain(model)) or self._table.get(_stem(model))


def _plain(model: str) -> str:
    return _PROVIDER.sub("", model.lower())


def _stem(model: str) -> str:
    """Without the date or mark of a release."""
    return _RELEASE.sub("", _plain(model))


def _listed_cost(listed: "ModelInfo", usage: Usage, extras: Extras) -> Decimal:
    from genai_prices import Usage as Counts

    # Some prices change on a date, or with the hour.
    price = listed.get_prices(datetime.now(UTC))

    def total(**counts: int) -> Decimal:
        return price.calc_price(Counts(**counts))["total_price"]

    prompt = total(
        input_tokens=usage.prompt,
        cache_read_tokens=usage.cache_read,
        cache_write_tokens=usage.cache_write + usage.cache_write_1h,
        cache_write_1h_tokens=usage.cache_write_1h,
        web_searches=extras.searches,
    )
    context = max(usage.prompt, extras.context)
    return prompt + total(input_tokens=context, output_tokens=usage.output) - total(input_tokens=context)


@cache
def _listed(name: str) -> "ModelInfo | None":
    from genai_prices import Usage as Counts
    from genai_prices import calc_price

    try:
        listed = calc_price(Counts(input_tokens=MILLION), name, provider_id="aws" if "anthropic." in name else None)
    except LookupError:
        return None
    # The list matches by prefix, which would price `claude-opus-4-1-max` or `claude-opus-4-10` as `claude-opus-4-1`.
    is_named = any(_stem(name).endswith(_stem(each)) for each in (listed.model.id, *_names(listed.model.match, name)))
    # An entry without prices is an unknown price, not a free model.
    if is_named and listed.total_price:
        return listed.model
    return None


def _names(clause: object, name: str) -> Iterator[str]:
    """Those that a rule of the list spells out to their end."""
    for inner in getattr(clause, "or_", None) or getattr(clause, "and_", ()):
        yield from _names(inner, name)
    yield from filter(None, (getattr(clause, kind, "") for kind in ("equals", "starts_with", "contains", "ends_with")))
    if (pattern := getattr(clause, "regex", "")).endswith("$") and re.search(pattern, name):
        yield name
