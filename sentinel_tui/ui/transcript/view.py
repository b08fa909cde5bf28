"""The transcript widget."""

from textual.cache import LRUCache
from textual.strip import Strip

from sentinel_tui.session.events import Event, Printed, Streamed
from sentinel_tui.ui.palette import palette_of
from sentinel_tui.ui.scroller import Scroller
from sentinel_tui.ui.transcript.draw import Pen
from sentinel_tui.ui.transcript.entries import Entries

ENTRIES_CACHED = 256
STREAM_FRAME_SECONDS = 0.05


class Transcript(Scroller):
    MORE = "↓ newer below: PgDn, or Ctrl+End for the latest"
    FOLLOWS = True

    def __init__(self) -> None:
        super().__init__()
        self.entries = Entries()
        self.expanded = False
        self._frame_due = False
        self._drawn: LRUCache[int, tuple[tuple[Pen, int], list[Strip]]] = LRUCache(ENTRIES_CACHED)

    def add(self, event: Event) -> None:
        self.entries.add(event)
        if not isinstance(event, Streamed | Printed):
            self.redraw()
        elif not self._frame_due:
            self._frame_due = True
            self.set_timer(STREAM_FRAME_SECONDS, self._show_stream)

    def _show_stream(self) -> None:
        self._frame_due = False
        self.redraw()

    def follow(self) -> None:
        self.top = None
        self.redraw()

    def toggle_expanded(self) -> None:
        self.expanded = not self.expanded
        self.top = self.top and (self.top[0], 0)
        self.redraw()

    def block_count(self) -> int:
        return len(self.entries.all)

    def block(self, index: int, width: int) -> list[Strip]:
        entry = self.entries.all[index]
        pen = Pen(self.app.console, palette_of(self), width, self.expanded)
        cached = self._drawn.get(index)
        if cached is None or cached[0] != (pen, entry.version):
            cached = (pen, entry.version), pen.entry(entry)
            self._drawn.discard(index)
            self._drawn[index] = cached
        return cached[1]
