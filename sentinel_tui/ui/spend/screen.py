"""What all the user's sessions cost, by day, repository, session or model."""

import asyncio
from pathlib import Path
from typing import ClassVar

from rich.text import Text
from textual.app import ComposeResult
from textual.binding import Binding, BindingType
from textual.screen import ModalScreen
from textual.widgets import Static

from sentinel_tui.errors import SessionError
from sentinel_tui.journal.events import Metered
from sentinel_tui.spend.report import GROUPS, Report
from sentinel_tui.ui.keys import action_hints
from sentinel_tui.ui.palette import palette_of
from sentinel_tui.ui.spend.plan import window_gauges
from sentinel_tui.ui.spend.table import NOTHING, footnotes, table
from sentinel_tui.ui.text import prose
from sentinel_tui.ui.widgets.scroller import Pager
from sentinel_tui.workspace.spend_report import read_report

MAX_ROWS = 500
MARGINS = 6


class SpendScreen(ModalScreen[None]):
    """The spend report, with keys that change how it is grouped."""

    DEFAULT_CSS = """
    SpendScreen { background: $background; }
    SpendScreen Pager { height: 1fr; padding: 1 2 0 2; }
    """
    BINDINGS: ClassVar[list[BindingType]] = [
        Binding("escape,q", "dismiss", id="spend_close"),
        Binding("right,tab", "group(1)", priority=True, id="spend_next_group"),
        Binding("left,shift+tab", "group(-1)", priority=True, id="spend_previous_group"),
        Binding("pageup,up", "page(-1)", priority=True, id="spend_page_up"),
        Binding("pagedown,down", "page(1)", priority=True, id="spend_page_down"),
    ]

    def __init__(self, journal_file: Path, meter: Metered) -> None:
        super().__init__()
        self._meter = meter
        self._journal_file = journal_file
        self._group = 0
        self.report: Report | None = None
        self.heading = Static(classes="bar")
        self.pager = Pager()

    def compose(self) -> ComposeResult:
        yield from (self.heading, self.pager)
        hints = ("group(-1) group(1)", "group"), ("page(-1) page(1)", "scroll"), ("dismiss", "back")
        yield Static(action_hints(self, *hints), classes="hints")

    def on_mount(self) -> None:
        self.action_group(0)

    def on_resize(self) -> None:
        self._draw()

    def action_group(self, step: int) -> None:
        self._group = (self._group + step) % len(GROUPS)
        by, palette = list(GROUPS)[self._group], palette_of(self)
        tabs = (Text(name, f"bold underline {palette.primary}" if name == by else palette.muted) for name in GROUPS)
        self.heading.update(Text("  ").join([Text("Spend by"), *tabs]))
        self.run_worker(self._load(by), exclusive=True)

    def action_page(self, direction: int) -> None:
        self.pager.page(direction)

    async def _load(self, by: str) -> None:
        try:
            self.report = await asyncio.to_thread(read_report, self._journal_file, by)
        except SessionError as error:
            self.report = None
            self.pager.show(prose(str(error), palette_of(self).error))
        self._draw()

    def _draw(self) -> None:
        if self.report is None:
            return
        palette, rows = palette_of(self), table(self.report, self.size.width - MARGINS, MAX_ROWS)
        lines = [Text.assemble(text, (bar, palette.primary)) for text, bar in rows]
        lines[0].stylize(palette.muted)
        lines[-1].stylize("bold")
        lines += [Text(note, palette.muted) for note in footnotes(self.report, MAX_ROWS)]
        if not self.report.rows:
            lines = [Text(NOTHING)]
        if windows := window_gauges(self._meter, palette, self.size.width - MARGINS):
            lines = [Text("Your plan", "bold"), *windows, Text(), *lines]
        self.pager.show(Text("\n").join(lines))
