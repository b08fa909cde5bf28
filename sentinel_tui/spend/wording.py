"""Limits in words for a person, and as command-line options."""

from dataclasses import dataclass
from decimal import Decimal

from sentinel_tui.spend.format import dollars, duration
from sentinel_tui.spend.limits import DAILY_DOLLARS, DOLLARS, TIME, TOKENS, TURNS, Amounts, Limit

_RUN_OPTIONS = {
    DOLLARS: " --budget {:.2f}",
    TOKENS: " --token-limit {:.0f}",
    TURNS: " --rounds {:.0f}",
    TIME: " --time {:.0f}s",
    DAILY_DOLLARS: " --daily-budget {:.2f}",
}


@dataclass(frozen=True)
class Wording:
    """Names limits and their amounts."""

    turn: str = "turn"
    """What a turn is called. A loop calls it a round."""

    def title(self, limit: Limit) -> str:
        """Such as `daily token limit`."""
        names = {"dollars": "budget", "tokens": "token limit", "turns": f"{self.turn} limit", "time": "time limit"}
        return _daily_if_so(limit, names[limit.unit])

    def amount(self, limit: Limit, amount: Decimal) -> str:
        """Such as `$2.50` or `20 turns`."""
        if limit.unit == "dollars":
            return dollars(amount)
        if limit.unit == "time":
            return duration(float(amount))
        noun = {"tokens": "token", "turns": self.turn}[limit.unit]
        if amount == 1:
            return f"1 {noun}"
        return f"{amount:,.0f} {noun}s"

    def amounts(self, amounts: Amounts) -> str:
        """Such as `20 turns, $5.00 a day`."""
        phrases = []
        for limit, amount in amounts.items():
            phrase = self.amount(limit, amount)
            if limit.is_daily:
                phrase += " a day"
            phrases.append(phrase)
        return ", ".join(phrases)

    def reached(self, limit: Limit, amount: Decimal) -> str:
        title = self.title(limit)
        if limit.unit in ("tokens", "turns"):
            # The amount already names the unit.
            title = _daily_if_so(limit, "limit")
        return f"Reached the {title} of {self.amount(limit, amount)}."

    def too_little_left(self, limit: Limit, *, needed: Decimal, left: Decimal) -> str:
        return (
            f"The next request could take up to {self.amount(limit, needed)},"
            f" but the {self.title(limit)} has {self.amount(limit, left)} left."
        )


def as_options(amounts: Amounts) -> str:
    """The options of `sentinel run` that set these limits, each after a space."""
    return "".join(_RUN_OPTIONS[limit].format(amount) for limit, amount in amounts.items() if limit in _RUN_OPTIONS)


def _daily_if_so(limit: Limit, name: str) -> str:
    if limit.is_daily:
        return f"daily {name}"
    return name
