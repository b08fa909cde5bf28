"""A meter's limits, each as an amount used of an amount allowed, in words and as a bar."""

from dataclasses import dataclass
from decimal import Decimal
from typing import Literal

from rich.text import Text

from sentinel_tui.journal.events import Metered
from sentinel_tui.journal.meter import charged_and_equivalent
from sentinel_tui.spend.enforcer import WARNING_SHARE
from sentinel_tui.spend.format import dollars, duration
from sentinel_tui.ui.palette import Palette
from sentinel_tui.ui.text import count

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


def spent_share(meter: Metered) -> float | None:
    """How much of the nearer of the dollar and token limits is used, or None when neither can be measured."""
    shares = (limit.share for limit in limits(meter) if limit.kind in ("dollars", "tokens"))
    return max((share for share in shares if share is not None), default=None)


def cost_text(meter: Metered, palette: Palette) -> Text:
    colour = share_colour(spent_share(meter), palette, palette.foreground)
    if meter.cost is None:
        return Text("cost unknown", colour)
    return Text(_cost_words(meter, meter.cost), colour)


def _cost_words(meter: Metered, cost: Decimal) -> str:
    """Real charges and equivalents are named apart, and the limit follows whatever it counts."""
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


def other_limits(meter: Metered, palette: Palette) -> list[Text]:
    """Those on turns, time and the day that are set, nearest first."""
    nouns = {"turns": " turns", "time": "", "today": " today"}
    found = [limit for limit in limits(meter) if limit.most and limit.kind in nouns]
    return [
        Text(limit.words + nouns[limit.kind], share_colour(limit.share, palette, palette.muted))
        for limit in sorted(found, key=lambda limit: -(limit.share or 0))
    ]


def token_words(meter: Metered) -> str:
    if meter.token_limit is None:
        return count(meter.usage.total, "token")
    return f"{meter.usage.total:,} of {count(meter.token_limit, 'token')}"


def cost_cell(cost: Decimal | None) -> str:
    if cost is None:
        return "no price"
    return dollars(cost)


def roughly(seconds: float) -> str:
    """From ten minutes on the seconds go, so that a clock on screen rarely needs drawing."""
    if seconds < 600:
        return duration(seconds)
    return duration(round(seconds) // 60 * 60)


def share_colour(share: float | None, palette: Palette, otherwise: str) -> str:
    if share is None or share < float(WARNING_SHARE):
        return otherwise
    if share >= 1:
        return palette.error
    return palette.warning


def bar(share: float, width: int, palette: Palette) -> Text:
    filled = round(min(share, 1) * width)
    colour = share_colour(share, palette, palette.primary)
    return Text.assemble(("━" * filled, colour), ("─" * (width - filled), palette.border))
