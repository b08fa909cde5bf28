"""A meter's limits in colour, and as a bar."""

from decimal import Decimal

from rich.text import Text

from sentinel_tui.journal.events import Metered
from sentinel_tui.journal.gauges import cost_words, limits, other_limit_words
from sentinel_tui.spend.enforcer import WARNING_SHARE
from sentinel_tui.spend.format import dollars
from sentinel_tui.ui.palette import Palette


def spent_share(meter: Metered) -> float | None:
    """How much of the nearer of the dollar and token limits is used, or None when neither can be measured."""
    shares = (limit.share for limit in limits(meter) if limit.kind in ("dollars", "tokens"))
    return max((share for share in shares if share is not None), default=None)


def cost_text(meter: Metered, palette: Palette) -> Text:
    colour = share_colour(spent_share(meter), palette, palette.foreground)
    return Text(cost_words(meter), colour)


def other_limits(meter: Metered, palette: Palette) -> list[Text]:
    return [Text(words, share_colour(share, palette, palette.muted)) for words, share in other_limit_words(meter)]


def cost_cell(cost: Decimal | None) -> str:
    if cost is None:
        return "no price"
    return dollars(cost)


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
