"""Makes sure that some limit can count each model that a session uses."""

from collections.abc import Callable
from decimal import Decimal
from typing import Literal

from sentinel_tui.spend.limits import DEFAULT_TOKENS, TOKENS, Limits
from sentinel_tui.spend.prices import Prices
from sentinel_tui.spend.usage import Usage
from sentinel_tui.spend.wording import Wording

Level = Literal["info", "warning", "error"]


class PriceCheck:
    """Dollars cannot count a model that is free or has no known price, so a token limit must."""

    def __init__(self, prices: Prices, limits: Limits, notice: Callable[[Level, str], None]) -> None:
        self._prices = prices
        self._limits = limits
        self._notice = notice
        self._checked: set[str] = set()
        self.has_unpriced = False
        self.error = ""
        """Why a dollar limit that was asked for cannot be kept. No request may be sent while it is set."""

    def check(self, model: str) -> None:
        if model in self._checked:
            return
        self._checked.add(model)
        limits = self._limits
        cost = self._prices.cost(model, Usage(input=1, output=1))
        if self._prices.is_borrowed(model):
            self._notice("warning", f"{model} has no known price, so it is charged at your --price.")
        if cost is None:
            self.has_unpriced = True
        if cost is None and limits.asked_in_dollars:
            self._report_uncountable(model)
        elif not cost and TOKENS not in limits.own | limits.defaults:
            limits.defaults[TOKENS] = Decimal(DEFAULT_TOKENS)
            price, advice = "zero", ""
            if cost is None:
                price, advice = "unknown", " Give --price IN,OUT to count dollars."
            if limits.plan_pays:
                return
            self._notice("info", f"The price of {model} is {price}, so the limit is {DEFAULT_TOKENS:,} tokens.{advice}")

    def why_uncountable(self, model: str) -> str:
        """Why a dollar limit that was asked for could not be kept with this model, or ''."""
        limit = self._limits.uncountable()
        if limit is None or self._prices.cost(model, Usage()) is not None:
            return ""
        alternative = "--token-limit"
        if limit.is_daily:
            alternative = "set daily_tokens in config.toml"
        return (
            f"The price of {model} is unknown, so a dollar budget cannot be kept."
            f" Give --price IN,OUT (dollars for a million tokens) or {alternative}."
        )

    def _report_uncountable(self, model: str) -> None:
        if why := self.why_uncountable(model):
            self.error = why
        else:
            asked = Wording().amounts(self._limits.asked_in_dollars)
            self._notice("warning", f"The price of {model} is unknown, so {asked} cannot be kept.")
