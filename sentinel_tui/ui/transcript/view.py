"""The transcript widget."""

import asyncio
from collections.abc import Callable
from typing import NamedTuple

from rich.style import Style
from textual import events, work
from textual.cache import LRUCache
from textual.strip import Strip

from sentinel_tui.checkpoints.records import Checkpoint
from sentinel_tui.journal.events import Checkpointed, Event, Printed, Streamed
from sentinel_tui.printable import printable
from sentinel_tui.ui.palette import palette_of
from sentinel_tui.ui.text import count
from sentinel_tui.ui.transcript.draw import Renderer
from sentinel_tui.ui.transcript.entries import Entries, ReplyText, TranscriptEntry
from sentinel_tui.ui.transcript.folding import Folding
from sentinel_tui.ui.transcript.marks import Span, locate, marked, text_of
from sentinel_tui.ui.widgets.scroller import Place, Scroller
from sentinel_tui.workspace.workspace import Workspace

ENTRIES_CACHED = 256
STREAM_FRAME_SECONDS = 0.05


class Found(NamedTuple):
    """The current match of a search."""

    words: str
    entry: int
    nth: int


class Transcript(Scroller):
    """Scrolls through a session's entries, with search and mouse selection."""

    MORE = "↓ newer below: {page}, or {latest} for the latest"
    FOLLOWS = True

    def __init__(self, workspace: Workspace, blank: Callable[[str], str] | None = None) -> None:
        """Diffs come from the history of `workspace`. `blank` is a live session's way to hide the secrets it knows."""
        super().__init__()
        self._workspace, self._blank = workspace, blank
        self._diffs_wanted: set[TranscriptEntry] = set()
        self._reading = asyncio.Lock()
        self.entries = Entries()
        self.expanded = False
        self._frame_due = False
        self._found: Found | None = None
        self._located: tuple[Found, list[Strip], list[Span]] | None = None
        self._opened: int | None = None
        """The entry that a search unfolded."""
        self._drag: list[tuple[Place, int]] = []
        """The cell where the button went down, then the one where the pointer is."""
        self._drawn: LRUCache[int, tuple[tuple[Renderer, int, int], list[Strip]]] = LRUCache(ENTRIES_CACHED)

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
        self.top = self._opened = None
        self.redraw()

    def toggle_expanded(self) -> None:
        self.expanded, self._opened = not self.expanded, None
        self.top = self.top and (self.top[0], 0)
        self.redraw()

    def reveal(self, found: Found) -> None:
        self._found, self._opened = found, found.entry
        spans = self._spans(found, self._plain(found.entry, self.size.width))
        row = 0
        if spans:
            row = spans[0][0]
        self.top = min(self._above((found.entry, row), self.size.height // 2), self._last_top())
        self.redraw()

    def show_call(self, call_or_step: str) -> bool:
        """Scrolls to a call of this session, by its id or its step's, and unfolds it. False if there is none."""
        index = self.entries.position_of(call_or_step)
        if index is None:
            return False
        self._opened, self.top = index, (index, 0)
        self.redraw()
        return True

    def end_search(self) -> None:
        """Stays at the match, which stays unfolded."""
        self._found = None
        if self.is_attached:
            self.move(0)

    def copy_last_reply(self) -> None:
        contents = (entry.content for entry in reversed(self.entries.all) if not entry.depth)
        replies = (each.text for each in contents if isinstance(each, ReplyText) and not each.thinking)
        if reply := next(filter(str.strip, replies), ""):
            self._copy(printable(reply.replace("\r\n", "\n")))
        else:
            self.notify("There is no reply to copy yet.")

    def on_mouse_down(self, event: events.MouseDown) -> None:
        if event.button == 1 and self.entries.all:
            self._drag = [self._cell_at(event)]
            self.top = self.top or self._last_top()  # Text must not stream away under the pointer.
            self.capture_mouse()

    def on_mouse_move(self, event: events.MouseMove) -> None:
        if self._drag:
            if not 0 <= event.y < self.size.height:
                self.move(-1 if event.y < 0 else 1)
            self._drag[1:] = [self._cell_at(event)]
            self.redraw()

    def on_mouse_up(self) -> None:
        if not self._drag:
            return
        self.release_mouse()
        lines = []
        for index in range(min(self._drag)[0][0], max(self._drag)[0][0] + 1):
            rows = self._plain(index, self.size.width)
            lines += text_of(rows, self._selected(index, rows))
        self._drag = []
        if text := "\n".join(lines).strip("\n"):
            self._copy(text)
        self.move(0)

    def _copy(self, text: str) -> None:
        self.app.copy_to_clipboard(text)
        self.notify(f"Sent {count(len(text), 'character')} to the terminal's clipboard.", timeout=2)

    def _cell_at(self, event: events.MouseEvent) -> tuple[Place, int]:
        return self.place_at(min(event.y, self.size.height - 1)), max(event.x - self.gutter.left, 0)

    def _selected(self, index: int, rows: list[Strip]) -> list[Span]:
        if len(set(self._drag)) < 2:
            return []
        (first, left), (last, right) = sorted(self._drag)
        return [
            (row, left if (index, row) == first else 0, right + 1 if (index, row) == last else strip.cell_length)
            for row, strip in enumerate(rows)
            if first <= (index, row) <= last
        ]

    def block_count(self) -> int:
        return len(self.entries.all)

    def block(self, index: int, width: int) -> list[Strip]:
        rows = self._plain(index, width)
        if self._found and index == self._found.entry:
            rows = marked(rows, self._spans(self._found, rows), Style(reverse=True))
        if self._drag:
            return marked(rows, self._selected(index, rows), Style(reverse=True))
        return rows

    def decorated(self, rows: list[Strip]) -> list[Strip]:
        if self._found:
            return marked(rows, locate(rows, self._found.words), Style(bold=True, underline=True))
        return rows

    def _spans(self, found: Found, rows: list[Strip]) -> list[Span]:
        if self._located is None or self._located[0] != found or self._located[1] is not rows:
            self._located = found, rows, locate(rows, found.words, found.nth)
        return self._located[2]

    def _plain(self, index: int, width: int) -> list[Strip]:
        entry = self.entries.all[index]
        run = []
        if not self.expanded:
            folding = Folding(self.entries.all, self._opened)
            if folding.is_hidden(index):
                return []
            run = folding.run_from(index)
        self._want_diff(entry)
        renderer = Renderer(self.app.console, palette_of(self), width, self.expanded or index == self._opened)
        cached, key = self._drawn.get(index), (renderer, entry.version, len(run))
        if cached is None or cached[0] != key:
            cached = key, renderer.entry(entry, run)
            self._drawn.discard(index)
            self._drawn[index] = cached
        return cached[1]

    def _want_diff(self, entry: TranscriptEntry) -> None:
        if not isinstance(entry.content, Checkpointed) or entry in self._diffs_wanted:
            return
        self._diffs_wanted.add(entry)
        checkpoint = entry.content.checkpoint
        if checkpoint.note.kind == "step" and any(
            each.lines_added or each.lines_removed for each in checkpoint.changes
        ):
            self._read_diff(entry, checkpoint)

    @work(group="diffs")
    async def _read_diff(self, entry: TranscriptEntry, checkpoint: Checkpoint) -> None:
        from sentinel_tui.ui.transcript.edits import read_diff

        async with self._reading:
            entry.diff = await asyncio.to_thread(read_diff, self._workspace, checkpoint, self._blank)
        entry.version += 1
        self.redraw()
