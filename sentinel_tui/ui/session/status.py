"""The line that says at a glance what the agent is doing and what it has cost."""

from rich.text import Text
from textual.widget import Widget

from sentinel_tui.session.events import Activity, Metered
from sentinel_tui.ui.palette import Palette, palette_of
from sentinel_tui.ui.spend.limits import EQUIVALENT, Limit, limits, share_colour
from sentinel_tui.ui.text import count, line

COLUMNS_FOR_THE_STATE = 32


def spent_share(meter: Metered) -> float | None:
    """How much of the nearer of the dollar and token limits is used, or None when neither can be measured."""
    shares = (limit.share for limit in limits(meter) if limit.kind in ("dollars", "tokens"))
    return max((share for share in shares if share is not None), default=None)


def spend_colour(meter: Metered, palette: Palette) -> str:
    return share_colour(spent_share(meter), palette, palette.foreground)


def cost_words(meter: Metered) -> str:
    if meter.cost is None:
        return "cost unknown"
    return Limit("dollars", meter.cost, meter.dollar_limit).words + f" {EQUIVALENT}" * meter.is_equivalent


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


class StatusLine(Widget):
    def __init__(self, agent: str, model: str, meter: Metered, *, scripted: bool) -> None:
        super().__init__()
        self.activity: Activity = "starting"
        self.contained: bool | None = None
        self.agent, self.model, self.meter, self.scripted = agent, model, meter, scripted
        self._files_read: int | None = None

    def show_progress(self, files_read: int | None) -> None:
        self._files_read = files_read
        self.refresh()

    def render(self) -> Text:
        palette = palette_of(self)
        words, colour = {
            "starting": ("○ starting", palette.muted),
            "idle": ("○ ready", palette.success),
            "working": ("● working", palette.primary),
            "waiting": ("◆ waiting for you", palette.warning),
            "stopped": ("■ stopped", palette.error),
        }[self.activity]
        right = Text.assemble("  ", (cost_words(self.meter), spend_colour(self.meter, palette)))
        others, tokens = other_limits(self.meter, palette), Text(token_words(self.meter), palette.muted)
        for index, part in enumerate([tokens, *others] if self.meter.token_limit else [*others, tokens]):
            if not index or right.cell_len + part.cell_len + COLUMNS_FOR_THE_STATE <= self.size.width:
                right.append(" · ", palette.muted).append(part)
        room = self.size.width - right.cell_len
        left = Text.assemble((words, f"bold {colour}"), "  ")
        if self._files_read is None:
            left.append(self._names(palette, room - left.cell_len))
        else:
            left.append(f"first checkpoint: {count(self._files_read, 'file')}", palette.accent)
        left.truncate(max(room, len(words) + 1), overflow="ellipsis", pad=True)
        return left + right

    def _names(self, palette: Palette, room: int) -> Text:
        """The most telling first, since the end is what gets cut."""
        names = []
        if self.contained is not None:
            names.append(line("contained", palette.success) if self.contained else line("no sandbox", palette.warning))
        dot, agent = Text(" · ", palette.muted), line(self.agent, palette.muted)
        if not self.scripted:
            return dot.join(name for name in (*names, agent, line(self.model, palette.muted)) if name)
        full, short = line("scripted model", palette.accent), line("scripted", palette.accent)
        forms = [dot.join([*names, *rest]) for rest in ([full, agent], [full], [short])]
        return next((form for form in forms if form.cell_len <= room), forms[-1])
