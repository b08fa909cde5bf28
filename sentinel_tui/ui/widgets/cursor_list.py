"""A list with a cursor. Only the rows in sight are drawn, so its cost does not grow with its length."""

from collections.abc import Callable

from rich.text import Text
from textual import events
from textual.color import Color
from textual.geometry import Region, Size
from textual.scroll_view import ScrollView
from textual.strip import Strip

from sentinel_tui.ui.palette import palette_of
from sentinel_tui.ui.widgets.scroller import strips

SHADE = 0.22


class CursorList(ScrollView):
    """A list whose rows are drawn by a function, on demand."""

    ALLOW_SELECT = False

    def __init__(self, draw: Callable[[int, int], Text], moved: Callable[[], None]) -> None:
        """`draw` takes a row's index and the width."""
        super().__init__()
        self._draw, self.moved = draw, moved
        self.cursor = self._length = 0

    @property
    def span(self) -> range:
        """The rows that are chosen."""
        return range(self.cursor, self.cursor + 1)

    def set_length(self, rows: int) -> None:
        self._length, self.virtual_size = rows, Size(0, rows)
        self.refresh(layout=True)
        self.call_after_refresh(self._reveal)

    def action_move(self, rows: int) -> None:
        if (cursor := max(min(self.cursor + rows, self._length - 1), 0)) != self.cursor:
            self.cursor = cursor
            self._reveal()
            self.moved()

    def on_click(self, event: events.Click) -> None:
        if offset := event.get_content_offset(self):
            self.action_move(self.scroll_offset.y + offset.y - self.cursor)

    def _reveal(self) -> None:
        self.scroll_to_region(Region(0, self.cursor, 1, 1), animate=False, immediate=True)
        self.refresh()

    def render_line(self, y: int) -> Strip:
        index, width, style = self.scroll_offset.y + y, self.scrollable_content_region.width, self.rich_style
        if index >= self._length:
            return Strip.blank(width, style)
        palette, pointer = palette_of(self), "  "
        if index in self.span:
            pointer = "┃ "
            if index == self.cursor:
                pointer = "▸ "
            shade = Color.parse(palette.background).blend(Color.parse(palette.primary), SHADE)
            style += style.from_color(bgcolor=shade.rich_color)
        text = Text.assemble(pointer, self._draw(index, width - len(pointer)), no_wrap=True, overflow="ellipsis")
        return strips(self.app.console, text, width)[0].apply_style(style).adjust_cell_length(width, style)
