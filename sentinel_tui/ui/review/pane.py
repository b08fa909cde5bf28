"""One file's hunks with a cursor, in one column or two. Only the rows in sight are drawn."""

from collections.abc import Callable, Sequence

from rich.segment import Segment
from rich.style import Style
from rich.text import Text
from textual import events
from textual.strip import Strip

from sentinel_tui.ui.palette import palette_of
from sentinel_tui.ui.timeline.diff import DiffPainter
from sentinel_tui.ui.widgets.scroller import Scroller, strips

SIDE_BY_SIDE_FROM = 120
GUTTER = 2
MARGIN = 3
"""Rows kept in sight beyond the cursor."""


class DiffPane(Scroller):
    """The cursor is on a row, which holds one line or two. Lines are named by their index in the painter's."""

    def __init__(self, words: Callable[[int], Sequence[Text]], moved: Callable[[], None]) -> None:
        """`words` gives what stands for a line that is not code, or what stands under one that is."""
        super().__init__("changes")
        self._words, self._moved = words, moved
        self._painter = DiffPainter()
        self._pairs: Sequence[tuple[int | None, int | None]] = ()
        self._has_both_sides = self.is_side_by_side = False
        self._wants_side_by_side: bool | None = None
        self._cursor = 0
        self._anchor: int | None = None

    @property
    def line(self) -> int:
        """The line under the cursor. Of two, the newer."""
        return max(self._lines_of(self._cursor), default=0)

    @property
    def has_range(self) -> bool:
        return self._anchor is not None

    @property
    def chosen_lines(self) -> list[int]:
        return sorted(index for row in self._chosen_rows for index in self._lines_of(row))

    @property
    def _chosen_rows(self) -> range:
        ends = [self._cursor]
        if self._anchor is not None:
            ends.append(self._anchor)
        return range(min(ends), max(ends) + 1)

    def show(self, painter: DiffPainter, line: int = 0, *, stays: bool = False) -> None:
        """With `stays`, the view scrolls no more than it must."""
        self._painter = painter
        self._has_both_sides = {"+", "-"} <= {each.sign for each in painter.lines}
        self._arrange()
        if stays:
            self._cursor = self._row_of(line)
            self.top = min(self.top or (0, 0), self._last_top())
            self.step(0)
        else:
            self.go_to(line)

    def go_to(self, line: int) -> None:
        self._cursor, self._anchor = self._row_of(line), None
        self.top = min(self._above((self._cursor, 0), MARGIN), self._last_top())
        self._show_cursor()

    def step(self, rows: int) -> None:
        self._cursor = max(min(self._cursor + rows, len(self._pairs) - 1), 0)
        highest = self._above((self._cursor, 0), MARGIN)
        lowest = self._above((self._cursor + 1, 0), self.size.height - MARGIN)
        self.top = min(max(self.top or (0, 0), min(lowest, self._last_top())), highest)
        self._show_cursor()

    def move(self, rows: int) -> None:
        """Scrolls, and takes the cursor along, so that no key acts on a line that is out of sight."""
        before = self.top
        super().move(rows)
        first, last = self.place_at(0)[0], self.place_at(self.size.height - 2)[0]
        if self.top == before:
            self._cursor += rows
        self._cursor = max(min(self._cursor, last), first)
        self._show_cursor()

    def set_range(self, *, is_on: bool) -> None:
        if not is_on:
            self._anchor = None
        elif self._anchor is None:
            self._anchor = self._cursor
        self._show_cursor()

    def toggle_layout(self) -> None:
        self._wants_side_by_side = not self.is_side_by_side
        self.show(self._painter, self.line)

    def on_resize(self) -> None:
        if self._suits_two_sides() != self.is_side_by_side:
            self.show(self._painter, self.line)

    def on_click(self, event: events.Click) -> None:
        if offset := event.get_content_offset(self):
            self._cursor = self.place_at(offset.y)[0]
            self._show_cursor()

    def block_count(self) -> int:
        return len(self._pairs)

    def block(self, index: int, width: int) -> list[Strip]:
        console, palette, width = self.app.console, palette_of(self), max(width - GUTTER, 1)
        lines = self._lines_of(index)
        rows: list[Strip] = []
        if self._painter.lines[lines[0]].kind == "code":
            if self.is_side_by_side:
                rows += self._painter.draw_pair(*self._pairs[index], width, console, palette)
            else:
                rows += self._painter.draw(lines[0], width, console, palette)
        for line in lines:
            rows += [row for text in self._words(line) for row in strips(console, text, width)]
        rows = rows or [Strip([])]
        pointers = ["┃ " if index in self._chosen_rows else "  "] * len(rows)
        if index == self._cursor:
            # A heading begins with an empty row.
            first = next((place for place, row in enumerate(rows) if row.text.strip()), 0)
            pointers[: first + 1] = ["  "] * first + ["▸ "]
        style = Style(color=palette.primary, bold=True)
        return [Strip([Segment(pointer, style), *row]) for pointer, row in zip(pointers, rows, strict=True)]

    def _suits_two_sides(self) -> bool:
        if self._wants_side_by_side is None:
            return self._has_both_sides and self.size.width >= SIDE_BY_SIDE_FROM
        return self._wants_side_by_side

    def _arrange(self) -> None:
        self.is_side_by_side, self._anchor = self._suits_two_sides(), None
        if self.is_side_by_side:
            self._pairs = self._painter.pairs
        else:
            self._pairs = [(index, index) for index in range(len(self._painter.lines))]

    def _lines_of(self, row: int) -> list[int]:
        return sorted({line for pair in self._pairs[row : row + 1] for line in pair if line is not None})

    def _row_of(self, line: int) -> int:
        return next((row for row, pair in enumerate(self._pairs) if line in pair), max(len(self._pairs) - 1, 0))

    def _show_cursor(self) -> None:
        self.redraw()
        self._moved()
