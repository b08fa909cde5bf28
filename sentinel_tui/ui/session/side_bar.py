"""Spend, authority and this session's checkpoints, beside the transcript where there is room."""

from rich.text import Text
from textual.widget import Widget

from sentinel_tui.checkpoints.records import Checkpoint
from sentinel_tui.session.events import Metered
from sentinel_tui.ui.authority.lineage import Lineage
from sentinel_tui.ui.authority.panel import summary_rows
from sentinel_tui.ui.palette import Palette, palette_of
from sentinel_tui.ui.session.status import cost_words, other_limits, spend_colour, spent_share, token_words
from sentinel_tui.ui.spend.limits import bar
from sentinel_tui.ui.text import changed, line
from sentinel_tui.ui.timeline.rows import Row, history_rows, struck, turn_title

KIND_WORDS = {"person": "your edits", "manual": "saved by hand"}


class SideBar(Widget):
    def __init__(self, meter: Metered, lineage: Lineage) -> None:
        super().__init__()
        self.meter, self.lineage = meter, lineage
        self.checkpoints: list[Checkpoint] = []
        self.prompts: dict[int, str] = {}

    def render(self) -> Text:
        palette = palette_of(self)
        heading = f"bold {palette.muted}"
        rows = history_rows([each for each in self.checkpoints[-max(self.size.height, 1) :] if each.changes])
        steps = [struck(self._label(row, palette), row, palette) for row in rows] or [
            Text("None yet: one follows each change.", palette.muted)
        ]
        parts = {"SPEND": self._spend(palette), "AUTHORITY": summary_rows(self.lineage, palette), "CHECKPOINTS": steps}
        return Text("\n\n").join(Text("\n").join([Text(name, heading), *part]) for name, part in parts.items())

    def _label(self, row: Row, palette: Palette) -> Text:
        note = row.last.note
        if row.kind == "turn":
            return turn_title(note.turn, self.prompts.get(note.turn, ""))
        lead = "  ◇ " if note.kind == "step" else f"{KIND_WORDS.get(note.kind, note.kind)}: "
        return line(lead) + changed(row.changes, palette, self.size.width - len(lead))

    def _spend(self, palette: Palette) -> list[Text]:
        meter, usage = self.meter, self.meter.usage
        lines = [Text(cost_words(meter), spend_colour(meter, palette))]
        if (share := spent_share(meter)) is not None:
            lines.append(bar(share, self.size.width, palette))
        lines.append(Text(token_words(meter)))
        lines.append(Text(f"{usage.prompt:,} in, {usage.output:,} out", palette.muted))
        if usage.cache_read:
            lines.append(Text(f"{usage.cache_read:,} read from the cache", palette.muted))
        return lines + other_limits(meter, palette)
