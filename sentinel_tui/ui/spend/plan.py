"""A subscription's windows, in words and as bars."""

from rich.text import Text

from sentinel_tui.journal.events import Metered
from sentinel_tui.spend.plan import PlanWindow, current_windows, reset_time
from sentinel_tui.ui.palette import Palette
from sentinel_tui.ui.spend.limits import bar, share_colour
from sentinel_tui.ui.text import line

MAX_BAR = 40


def window_texts(meter: Metered, palette: Palette) -> list[Text]:
    """Such as `5-hour 42%, resets 14:30`, the fullest first."""
    return [_words(window, palette) for window in current_windows(meter.plan_windows)]


def window_gauges(meter: Metered, palette: Palette, width: int) -> list[Text]:
    """The same, each with a bar where its share is known."""
    windows = current_windows(meter.plan_windows)
    rows = [_words(window, palette) for window in windows]
    columns = max((row.cell_len for row in rows), default=0) + 1
    for window, row in zip(windows, rows, strict=True):
        if window.share_used is not None:
            row.pad_right(columns - row.cell_len)
            row.append(bar(window.share_used, min(max(width - columns, 0), MAX_BAR), palette))
    return rows


def _words(window: PlanWindow, palette: Palette) -> Text:
    words = window.name
    if window.share_used is not None:
        words += f" {window.share_used:.0%}"
    if window.resets_at:
        words += f", resets {reset_time(window.resets_at)}"
    return line(words, share_colour(window.share_used, palette, palette.muted))
