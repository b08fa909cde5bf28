"""Spend, what each agent may edit, and this session's checkpoints, beside the transcript where there is room."""

from rich.text import Text
from textual.widget import Widget

from sentinel_tui.checkpoints.records import Checkpoint
from sentinel_tui.journal.events import Checkpointed, Event, Metered, Prompted
from sentinel_tui.journal.gauges import token_words
from sentinel_tui.ui.authority.format import writable
from sentinel_tui.ui.authority.lineage import Lineage, changes_lineage
from sentinel_tui.ui.palette import Palette, palette_of
from sentinel_tui.ui.spend.limits import bar, cost_text, other_limits, spent_share
from sentinel_tui.ui.spend.plan import window_texts
from sentinel_tui.ui.text import count, line
from sentinel_tui.ui.timeline.rows import TimelineRow, history_rows, struck, turn_title, what_changed

MAX_SUB_AGENTS = 5
MAX_DEPTH_INDENT = 6
KIND_WORDS = {"person": "your edits", "manual": "saved by hand"}


class SideBar(Widget):
    """Three short lists: spend, write scopes and checkpoints."""

    def __init__(self, meter: Metered, lineage: Lineage) -> None:
        super().__init__()
        self.meter, self.lineage = meter, lineage
        self.checkpoints: list[Checkpoint] = []
        self.prompts: dict[int, str] = {}

    def add(self, event: Event) -> None:
        if isinstance(event, Prompted):
            self.prompts[event.turn] = event.text
        elif isinstance(event, Checkpointed):
            self.checkpoints.append(event.checkpoint)
        elif isinstance(event, Metered):
            self.meter = event
        elif not changes_lineage(event):
            return
        self.refresh()

    def render(self) -> Text:
        palette = palette_of(self)
        heading = f"bold {palette.muted}"
        latest = self.checkpoints[-max(self.size.height, 1) :]
        rows = history_rows([each for each in latest if each.changes or each.changes_git])
        steps = [struck(self._label(row, palette), row, palette) for row in rows] or [
            Text("None yet: one follows each change.", palette.muted)
        ]
        parts = {"SPEND": self._spend(palette), "MAY EDIT": self._writers(palette), "CHECKPOINTS": steps}
        return Text("\n\n").join(Text("\n").join([Text(name, heading), *part]) for name, part in parts.items())

    def _label(self, row: TimelineRow, palette: Palette) -> Text:
        note = row.last.note
        if row.kind == "turn":
            return turn_title(note.turn, self.prompts.get(note.turn, ""))
        if note.kind == "step":
            lead = "  ◇ "
        else:
            lead = f"{KIND_WORDS.get(note.kind, note.kind)}: "
        return line(lead) + what_changed(row, palette, self.size.width - len(lead))

    def _writers(self, palette: Palette) -> list[Text]:
        """The main agent and the newest sub-agents, with those still at work preferred."""
        lineage = self.lineage
        main, *others = lineage.walk()
        kept = sorted(others, key=lambda each: not each[1].retired)[-MAX_SUB_AGENTS:]
        rows = []
        if lineage.team:
            rows = [line(f"the team: {writable(lineage.ceiling)}")]
        for depth, principal in (main, *(each for each in others if each in kept)):
            name = "agent"
            if depth:
                indent = "  " * (min(depth, MAX_DEPTH_INDENT) - 1)
                name = f"{indent}└ {principal.role}"
            words = f"{name}: {writable(principal.store)}"
            rows.append(line(words, palette.muted if principal.retired else ""))
        if lineage.refusals:
            rows.append(Text(f"{count(len(lineage.refusals), 'step')} refused", palette.error))
        return rows

    def _spend(self, palette: Palette) -> list[Text]:
        meter, usage = self.meter, self.meter.usage
        lines = [cost_text(meter, palette)]
        if (share := spent_share(meter)) is not None:
            lines.append(bar(share, self.size.width, palette))
        lines.append(Text(token_words(meter)))
        lines.append(Text(f"{usage.prompt:,} in, {usage.output:,} out", palette.muted))
        if usage.cache_read:
            lines.append(Text(f"{usage.cache_read:,} read from the cache", palette.muted))
        return lines + other_limits(meter, palette) + window_texts(meter, palette)
