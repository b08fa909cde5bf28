"""What a request costs, from genai-prices' offline data or the user's own price."""

from decimal import Decimal
from functools import cache
from typing import TYPE_CHECKING

from sentinel_tui.spend.usage import Usage

if TYPE_CHECKING:
    from genai_prices.types import ModelPrice

MILLION = 1_000_000


class Prices:
    def __init__(self, own: tuple[Decimal, Decimal] | None = None) -> None:
        self._own = own

    def cost(self, model: str, usage: Usage) -> Decimal | None:
        """None when the price is unknown. The user's own price charges cached input in full."""
        if self._own:
            return (self._own[0] * usage.prompt + self._own[1] * usage.output) / MILLION
        price = _listed_price(model)
        if price is None:
            return None
        from genai_prices import Usage as Counts

        counts = Counts(
            input_tokens=usage.prompt,
            output_tokens=usage.output,
            cache_read_tokens=usage.cache_read,
            cache_write_tokens=usage.cache_write + usage.cache_write_1h,
            cache_write_1h_tokens=usage.cache_write_1h,
        )
        return price.calc_price(counts)["total_price"]

    def worst_case(self, model: str, prompt_tokens: int, output_tokens: int) -> Decimal | None:
        """The most that a request of this size can cost, whether or not its prompt is written to a cache."""
        plain = self.cost(model, Usage(input=prompt_tokens, output=output_tokens))
        cached = self.cost(model, Usage(cache_write=prompt_tokens, output=output_tokens))
        return None if plain is None or cached is None else max(plain, cached)


@cache
def _listed_price(model: str) -> "ModelPrice | None":
    from genai_prices import Usage as Counts
    from genai_prices import calc_price

    prefix, _, rest = model.partition(":")
    name = rest if prefix in ("anthropic", "openai", "google") else model
    try:
        listed = calc_price(Counts(input_tokens=MILLION), name, provider_id="aws" if "anthropic." in name else None)
    except LookupError:
        return None
    # An entry without prices is an unknown price, not a free model.
    return listed.model_price if listed.total_price else None
