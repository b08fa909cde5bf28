"""Cost by round, as columns of block characters."""

from collections.abc import Sequence
from decimal import Decimal
from math import ceil

from rich.text import Text

from sentinel_tui.journal.events import RoundEnded
from sentinel_tui.journal.gauges import roughly
from sentinel_tui.spend.format import dollars
from sentinel_tui.ui.palette import Palette

BLOCKS = " ▁▂▃▄▅▆▇█"
STEPS = len(BLOCKS) - 1
WIDEST_COLUMN = 4
AXIS_COLUMNS = 8


def plot(rounds: Sequence[RoundEnded], chosen: int | None, palette: Palette, width: int, height: int) -> Text:
    """Every round is in it: where several share a column, it is as tall as the dearest. With no price, it is time."""
    plot_width, rows = width - AXIS_COLUMNS, height - 1
    if not rounds or plot_width < 1 or rows < 1:
        return Text("Cost by round is drawn here.", palette.muted)
    is_priced = all(each.cost is not None for each in rounds)
    values = [float(each.cost or 0) if is_priced else each.seconds for each in rounds]
    together, top = ceil(len(rounds) / plot_width), max(values)
    firsts = range(0, len(rounds), together)
    span = min(plot_width // len(firsts), WIDEST_COLUMN)
    if is_priced:
        label = dollars(max(each.cost or Decimal(0) for each in rounds))
    else:
        label = roughly(top)
    lines = [
        Text(f"{'' if row else label:>{AXIS_COLUMNS - 1}}{'│' if row else '┤'}", palette.muted) for row in range(rows)
    ]
    for first in firsts:
        group = slice(first, first + together)
        level = ceil(max(values[group]) / (top or 1) * rows * STEPS)
        if rounds[group][-1].passed:
            colour = palette.success
        else:
            colour = palette.primary
        if chosen is not None and first <= chosen < group.stop:
            colour = palette.accent
        for above, text in enumerate(reversed(lines)):
            block = BLOCKS[min(max(level - above * STEPS, 0), STEPS)]
            text.append((block * max(span - 1, 1)).ljust(span), colour)
    caption = f"{'cost' if is_priced else 'time'} by round, {rounds[0].round:,} to {rounds[-1].round:,}"
    return Text("\n").join([*lines, Text(caption.rjust(min(AXIS_COLUMNS + len(caption), width)), palette.muted)])
