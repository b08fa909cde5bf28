"""Scrolling whose cost does not grow with the content: only the blocks in sight are ever laid out."""

from collections.abc import Iterable, Iterator, Sequence
from itertools import islice

from rich.console import Console, RenderableType
from rich.text import Text
from textual import events
from textual.geometry import Region, Size
from textual.strip import Strip
from textual.widget import Widget

from sentinel_tui.ui.keys import key_for
from sentinel_tui.ui.palette import palette_of

Place = tuple[int, int]
"""A block, and a row within it."""

WHEEL_ROWS = 3
MAX_PIECE = 4_000


def strips(console: Console, renderable: RenderableType, width: int) -> list[Strip]:
    options = console.options.update(width=max(width, 1), height=None, highlight=False, markup=False)
    if isinstance(renderable, Text):
        options = options.update(no_wrap=bool(renderable.no_wrap), overflow=renderable.overflow or "fold")
    return Strip.from_lines(console.render_lines(renderable, options, pad=False))


def _pieces(text: Text) -> Iterable[Text]:
    if len(text) > MAX_PIECE:
        return text.divide(range(MAX_PIECE, len(text), MAX_PIECE))
    return [text]


class Scroller(Widget):
    """Its position is a place in the content, not a row number, so no total height is needed."""

    ALLOW_SELECT = False
    MORE = "↓ more below: {page}"
    FOLLOWS = False
    """Whether reaching the end sticks to it."""

    def __init__(self, id: str | None = None) -> None:
        super().__init__(id=id)
        self.top: Place | None = None if self.FOLLOWS else (0, 0)
        self._frame: list[Strip] | None = None
        self._painted: dict[int, Strip | None] = {}
        self._is_due = False

    def block_count(self) -> int:
        raise NotImplementedError

    def block(self, index: int, width: int) -> list[Strip]:
        raise NotImplementedError

    def decorated(self, rows: list[Strip]) -> list[Strip]:
        """The rows in sight, with whatever is drawn over them."""
        return rows

    def redraw(self) -> None:
        """Once the waiting messages are handled, paints the rows that differ."""
        self._frame = None
        if not self._is_due:
            self._is_due = self.call_later(self._paint_changes)

    def _paint_changes(self) -> None:
        self._is_due, (width, height) = False, self.size
        if width:
            frame = dict(enumerate(self._visible()))
            rows = [y for y in range(height) if self._painted.get(y) != frame.get(y)]
            if rows:
                self.refresh(Region(0, rows[0], width, rows[-1] - rows[0] + 1))

    def move(self, rows: int) -> None:
        end = self._last_top()
        top = min(self.top or end, end)
        if rows < 0:
            top = self._above(top, -rows)
        else:
            top = min([top, *(place for place, _ in islice(self._rows(top, self.size.width), rows + 1))][-1], end)
        if self.FOLLOWS and top == end:
            self.top = None
        else:
            self.top = top
        self.redraw()

    def page(self, direction: int) -> None:
        self.move(direction * max(self.size.height - 2, 1))

    def place_at(self, y: int) -> Place:
        """Below the content, its last row."""
        top = self.top or self._last_top()
        return [top, *(place for place, _ in islice(self._rows(top, self.size.width), max(y, 0) + 1))][-1]

    def visible_text(self) -> str:
        return "\n".join(strip.text.rstrip() for strip in self._visible())

    def render_line(self, y: int) -> Strip:
        frame, style = self._visible(), self.rich_style
        strip = self._painted[y] = frame[y] if y < len(frame) else None
        return (strip or Strip([])).apply_style(style).adjust_cell_length(self.size.width, style)

    def on_resize(self) -> None:
        self.redraw()

    def notify_style_update(self) -> None:
        super().notify_style_update()
        self._frame = None

    def on_mouse_scroll_up(self, event: events.MouseScrollUp) -> None:
        event.stop()
        self.move(-WHEEL_ROWS)

    def on_mouse_scroll_down(self, event: events.MouseScrollDown) -> None:
        event.stop()
        self.move(WHEEL_ROWS)

    def _visible(self) -> list[Strip]:
        if self._frame is None:
            width, height = self.size
            rows = [strip for _, strip in islice(self._rows(self.top or self._last_top(), width), height + 1)]
            rows = self.decorated(rows)
            if len(rows) > height > 1:
                words = self.MORE.format(page=key_for(self, "page(1)"), latest=key_for(self, "latest"))
                more = Text(words, palette_of(self).warning, no_wrap=True)
                rows[height - 1 :] = strips(self.app.console, more, width)
            self._frame = rows
        return self._frame

    def _rows(self, start: Place, width: int) -> Iterator[tuple[Place, Strip]]:
        first, skipped = start
        for index in range(first, self.block_count()):
            rows = self.block(index, width)
            if index == first:
                first_row = skipped
            else:
                first_row = 0
            for row in range(first_row, len(rows)):
                yield (index, row), rows[row]

    def _above(self, place: Place, rows: int) -> Place:
        index, row = place[0], place[1] - rows
        while row < 0 and index > 0:
            index -= 1
            row += len(self.block(index, self.size.width))
        return index, max(row, 0)

    def _last_top(self) -> Place:
        return self._above((self.block_count(), 0), self.size.height)


class Pager(Scroller):
    """Shows a text of any length, wrapped. With `height: auto` it grows up to `most_rows`."""

    def __init__(self, id: str | None = None) -> None:
        super().__init__(id)
        self.most_rows = 10
        self._lines: Sequence[Text] = ()
        self._drawn: dict[tuple[int, int], list[Strip]] = {}

    def show(self, text: Text) -> None:
        # A very long line is wrapped a piece at a time, as it comes into sight.
        self._lines = [piece for each in text.split() for piece in _pieces(each)]
        self._drawn, self.top = {}, (0, 0)
        self.redraw()
        self.refresh(layout=True)

    def block_count(self) -> int:
        return len(self._lines)

    def block(self, index: int, width: int) -> list[Strip]:
        if (index, width) not in self._drawn:
            self._drawn[index, width] = strips(self.app.console, self._lines[index], width) or [Strip([])]
        return self._drawn[index, width]

    def get_content_height(self, container: Size, viewport: Size, width: int) -> int:
        return sum(1 for _ in islice(self._rows((0, 0), width), self.most_rows))
