"""The line that says at a glance what the agent is doing and what it has cost."""

from rich.text import Text
from textual.widget import Widget

from sentinel_tui.journal import events
from sentinel_tui.journal.gauges import token_words
from sentinel_tui.ui.palette import Palette, palette_of
from sentinel_tui.ui.sandbox_text import sandbox_text
from sentinel_tui.ui.spend.limits import cost_text, other_limits
from sentinel_tui.ui.spend.plan import window_texts
from sentinel_tui.ui.text import count, line

ACTIVITIES: dict[events.Activity, tuple[str, str, str]] = {
    "starting": ("○", "starting", "muted"),
    "idle": ("○", "ready", "success"),
    "working": ("●", "working", "primary"),
    "waiting": ("◆", "waiting for you", "warning"),
    "stopped": ("■", "stopped", "error"),
}
"""A sign, words, and a colour of the palette."""
Part = tuple[int, Text]
"""An item of the line, with its rank. Rank 0 always shows, and the others are added in order while they fit."""
FIGURE_RANKS = (2, 5, 8, 9, 10, 11)
GAUGE_RANK, BARE_CONTEXT_RANK = 3, 12
NEARLY_FULL = 0.8


class StatusLine(Widget):
    """The top line. Where it is too narrow, the least important items are left out."""

    def __init__(self, agent: str, model: str, meter: events.Metered, *, scripted: bool) -> None:
        super().__init__()
        self.activity: events.Activity = "starting"
        self.agent, self.model, self.meter, self.scripted = agent, model, meter, scripted
        self.is_planning = False
        self._started: events.Started | None = None
        self._effort = ""
        self._measured = events.ContextMeasured(0)
        self._files_read: int | None = None

    def hear(self, event: events.Event) -> None:
        match event:
            case events.Started():
                self.agent, self.model, self.scripted = event.agent, event.model, event.scripted
                self._started = event
                self._effort = event.effort
            case events.ContextMeasured():
                self._measured = event
            case events.Metered():
                self.meter = event
            case events.PlanModeSet():
                self.is_planning = event.is_on
            case events.Became():
                self.activity = event.activity
            case _:
                return
        self.refresh()

    def show_progress(self, files_read: int | None) -> None:
        self._files_read = files_read
        self.refresh()

    def render(self) -> Text:
        palette, width = palette_of(self), self.size.width
        sign, words, colour = ACTIVITIES[self.activity]
        state = Text.assemble((f"{sign} {words}", f"bold {getattr(palette, colour)}"), "  ")
        if self.is_planning:
            state += Text.assemble((" plan mode ", f"bold reverse {palette.accent}"), "  ")
        names, figures = self._names(palette), self._figures(palette)
        dot, shown = Text(" · ", palette.muted), {0}

        def sides() -> list[Text]:
            return [dot.join(text for rank, text in side if rank in shown) for side in (names, figures)]

        for rank in sorted(rank for rank, _ in names + figures if rank):
            shown.add(rank)
            if sum(each.cell_len for each in (state, *sides())) + 2 > width:
                shown.remove(rank)
        left, right = sides()
        left = state + left
        left.truncate(max(width - right.cell_len - 2, state.cell_len), overflow="ellipsis", pad=True)
        return Text.assemble(left, "  ", right)

    def _names(self, palette: Palette) -> list[Part]:
        if self._files_read is not None:
            return [(0, Text(f"first checkpoint: {count(self._files_read, 'file')}", palette.accent))]
        if self.scripted:
            model = (0, Text("scripted model", palette.accent))
        else:
            model = (6, line(f"{self.model} {self._effort}".strip(), palette.muted))
        parts = [(7, line(self.agent, palette.muted)), model]
        if started := self._started:
            # Where a wall is missing, only `new` is possible.
            rank, level_rank = (0, 4) if started.no_sandbox or started.failed_walls else (4, 1)
            level = line(f"ask: {started.ask}", palette.muted)
            parts[:0] = [(rank, sandbox_text(started, palette)), (level_rank, level)]
        return [part for part in parts if part[1]]

    def _figures(self, palette: Palette) -> list[Part]:
        others, tokens = other_limits(self.meter, palette), Text(token_words(self.meter), palette.muted)
        if self.meter.token_limit:
            rest = [tokens, *others]
        else:
            rest = [*others, tokens]
        windows = window_texts(self.meter, palette)
        # The fullest window is what will stop the work, so it comes before the other figures.
        rest = [*windows[:1], *rest, *windows[1:]]
        return [*self._gauge(palette), (0, cost_text(self.meter, palette)), *zip(FIGURE_RANKS, rest, strict=False)]

    def _gauge(self, palette: Palette) -> list[Part]:
        """How full the context is. It comes before the other figures once it is nearly full."""
        used, window = self._measured.used, self._measured.window
        if not used:
            return []
        if not window:
            return [(BARE_CONTEXT_RANK, Text(f"context {used:,}", palette.muted))]
        words = f"context {used / window:.0%}"
        if used / window >= NEARLY_FULL:
            return [(0, Text(words, palette.warning))]
        return [(GAUGE_RANK, Text(words, palette.muted))]
