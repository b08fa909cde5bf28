"""Listed prices, from genai-prices' offline data, under the names that providers and clouds give their models."""

import re
from collections.abc import Iterator
from datetime import UTC, datetime
from decimal import Decimal
from functools import cache
from typing import TYPE_CHECKING, NamedTuple

from sentinel_tui.spend.usage import Extras, Usage

if TYPE_CHECKING:
    from genai_prices.types import ModelInfo

REGIONAL_PREMIUM = Decimal("1.1")
"""What Claude 4.5 and later cost in one region or geography, against the global price."""
_NO_PREMIUM_REGIONS = ("", "global", "not_available")
_BEFORE_PREMIUM = r"claude-(\d|v\d|instant|(opus|sonnet)-4-[01]$)"

_PROVIDER = r"^(anthropic|openai|google|openrouter):"
_RELEASE = r"([-@](20\d{6}|20\d\d-\d\d-\d\d|\d\d-(20)?\d\d|0\d{2,3}|latest|preview|v\d(:\d)?))+$"
_SAME_PRICE_ENDING = r"(-customtools|\[1m\]|:nitro|:floor|:exacto)$"
_BEDROCK_CLAUDE = r"(?:(?P<region>[a-z-]+)\.)?anthropic\.(?P<name>claude.*?)(?:-v\d(?::\d)?)?"
_VERTEX = r"projects/[^/]+/locations/(?P<region>[^/]+)/publishers/[^/]+/models/(?P<name>.+)"
_OWN_PROVIDER = r"^(anthropic|openai|google|models)/"


class Listing(NamedTuple):
    """A model's entry in the list, and the region that its name gives."""

    entry: "ModelInfo"
    region: str = ""

    def cost(self, usage: Usage, extras: Extras) -> Decimal:
        from genai_prices import Usage as Counts

        # Some prices change on a date, or with the hour. Anthropic calls its fast tier a speed.
        price = self.entry.get_prices(datetime.now(UTC), {"service_tier": extras.tier, "speed": extras.tier})

        def total(**counts: int) -> Decimal:
            return price.calc_price(Counts(**counts))["total_price"]

        prompt = total(
            input_tokens=usage.prompt,
            cache_read_tokens=usage.cache_read,
            cache_write_tokens=usage.cache_write + usage.cache_write_1h,
            cache_write_1h_tokens=usage.cache_write_1h,
        )
        context = max(usage.prompt, extras.context)
        tokens = prompt + total(input_tokens=context, output_tokens=usage.output) - total(input_tokens=context)
        if self._has_premium(self.region or extras.region):
            tokens *= REGIONAL_PREMIUM
        if extras.searches:
            return tokens + total(web_searches=extras.searches)
        return tokens

    def _has_premium(self, region: str) -> bool:
        if region.lower() in _NO_PREMIUM_REGIONS:
            return False
        return self.entry.id.startswith("claude-") and not re.match(_BEFORE_PREMIUM, self.entry.id)


def plain_name(model: str) -> str:
    """In lower case, and without a `provider:` in front."""
    return re.sub(_PROVIDER, "", model.lower())


def stem(model: str) -> str:
    """Without the date or mark of a release."""
    return re.sub(_RELEASE, "", plain_name(model))


@cache
def listing(model: str) -> Listing | None:
    """None if the list has no price for it."""
    name = re.sub(_SAME_PRICE_ENDING, "", plain_name(model))
    if name.startswith("arn:"):
        name = name.rpartition("/")[2]
    if in_cloud := re.fullmatch(_BEDROCK_CLAUDE, name) or re.fullmatch(_VERTEX, name):
        # Both clouds charge the maker's prices, and only the maker's entries have the long-context tiers.
        entry = _entry(in_cloud["name"]) or _entry(name, "aws")
        region = in_cloud["region"] or "regional"
    elif "/" in name:
        name = name.removeprefix("openrouter/")
        entry = _entry(name, "openrouter") or _entry(re.sub(_OWN_PROVIDER, "", name))
        region = ""
    else:
        entry = _entry(name)
        region = ""
    if entry is None:
        return None
    return Listing(entry, region)


def _entry(name: str, provider: str | None = None) -> "ModelInfo | None":
    from genai_prices import Usage as Counts
    from genai_prices import calc_price

    try:
        listed = calc_price(Counts(input_tokens=1_000_000), name, provider_id=provider)
    except LookupError:
        return None
    # The list matches by prefix, which would price `claude-opus-4-1-max` or `claude-opus-4-10` as `claude-opus-4-1`.
    is_named = any(stem(name).endswith(stem(each)) for each in (listed.model.id, *_names(listed.model.match, name)))
    # An entry without prices is an unknown price, unless its name says that it is free.
    if is_named and (listed.total_price or name.endswith(":free")):
        return listed.model
    return None


def _names(clause: object, name: str) -> Iterator[str]:
    """Those that a rule of the list spells out to their end."""
    for inner in getattr(clause, "or_", None) or getattr(clause, "and_", ()):
        yield from _names(inner, name)
    yield from filter(None, (getattr(clause, kind, "") for kind in ("equals", "starts_with", "contains", "ends_with")))
    if (pattern := getattr(clause, "regex", "")).endswith("$") and re.search(pattern, name):
        yield name
