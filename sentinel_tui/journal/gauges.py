"""A meter's limits, each as an amount used of an amount allowed, and in words."""

from dataclasses import dataclass
from decimal import Decimal
from typing import Literal

from sentinel_tui.journal.events import Metered
from sentinel_tui.journal.meter import charged_and_equivalent
from sentinel_tui.spend.format import dollars, duration
from sentinel_tui.spend.limits import TOKENS
from sentinel_tui.spend.wording import Wording

Kind = Literal["dollars", "tokens", "turns", "time", "today"]
EQUIVALENT = "API equivalent"


@dataclass(frozen=True)
class LimitGauge:
    """How much of one limit is used."""

    kind: Kind
    used: Decimal | float | None
    """None where a price is unknown."""
    most: Decimal | float | None

    @property
    def share(self) -> float | None:
        if self.used is not None and self.most:
            return float(self.used) / float(self.most)
        return None

    @property
    def words(self) -> str:
        if self.used is None:
            used = "unknown"
        else:
            used = self._amount(self.used)
        if self.most is None:
            return used
        return f"{used} of {self._amount(self.most)}"

    def _amount(self, amount: Decimal | float) -> str:
        if self.kind == "time":
            return roughly(float(amount))
        if isinstance(amount, Decimal):
            return dollars(amount)
        return f"{amount:,}"


def limits(meter: Metered) -> list[LimitGauge]:
    counted = meter.cost
    if counted is not None and not meter.limit_counts_equivalent:
        counted -= meter.equivalent_cost
    return [
        LimitGauge("dollars", counted, meter.dollar_limit),
        LimitGauge("tokens", meter.usage.total, meter.token_limit),
        LimitGauge("turns", meter.turns, meter.turn_limit),
        LimitGauge("time", meter.seconds, meter.time_limit),
        LimitGauge("today", meter.day_cost, meter.day_limit),
    ]


def cost_words(meter: Metered) -> str:
    """Real charges and equivalents are named apart, and the limit follows whatever it counts."""
    cost = meter.cost
    if cost is None:
        return "cost unknown"
    equivalent = f"{dollars(meter.equivalent_cost)} {EQUIVALENT}"
    charged = cost - meter.equivalent_cost
    if meter.equivalent_cost and not meter.limit_counts_equivalent:
        return f"{LimitGauge('dollars', charged, meter.dollar_limit).words} + {equivalent}"
    whole = LimitGauge("dollars", cost, meter.dollar_limit).words
    if meter.is_equivalent:
        return f"{whole} {EQUIVALENT}"
    if not meter.equivalent_cost:
        return whole
    both = charged_and_equivalent(meter)
    if meter.dollar_limit is None:
        return both
    return f"{both}, of {dollars(meter.dollar_limit)}"


def other_limit_words(meter: Metered) -> list[tuple[str, float | None]]:
    """Those on turns, time and the day that are set, nearest first, each with the share that is used."""
    nouns = {"turns": " turns", "time": "", "today": " today"}
    found = [limit for limit in limits(meter) if limit.most and limit.kind in nouns]
    found.sort(key=lambda limit: -(limit.share or 0))
    return [(limit.words + nouns[limit.kind], limit.share) for limit in found]


def token_words(meter: Metered) -> str:
    if meter.token_limit is None:
        return Wording().amount(TOKENS, Decimal(meter.usage.total))
    return f"{meter.usage.total:,} of {Wording().amount(TOKENS, Decimal(meter.token_limit))}"


def roughly(seconds: float) -> str:
    """From ten minutes on the seconds go, so that a clock on screen rarely needs drawing."""
    if seconds < 600:
        return duration(seconds)
    return duration(round(seconds) // 60 * 60)
