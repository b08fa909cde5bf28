"""The agent's to-do list, above the message box."""

from collections.abc import Sequence

from rich.text import Text
from textual.geometry import Size
from textual.widget import Widget

from sentinel_tui.journal import events
from sentinel_tui.policy.calls import Todo
from sentinel_tui.ui.palette import Palette, palette_of
from sentinel_tui.ui.text import line

SCREEN_ROWS_PER_ITEM = 6


class TodoPanel(Widget):
    """The items around the one in hand. Beside a card it is one row, and a finished list goes at the next prompt."""

    DEFAULT_CSS = "TodoPanel { height: auto; padding: 0 1; text-wrap: nowrap; text-overflow: ellipsis; }"

    def __init__(self) -> None:
        super().__init__()
        self._items: Sequence[Todo] = ()
        self._most_items = 0
        self.display = False

    def hear(self, event: events.Event) -> None:
        if isinstance(event, events.TodosListed):
            self._items = event.items
        elif isinstance(event, events.Prompted) and self._items and self._done() == len(self._items):
            self._items = ()
        else:
            return
        self.display = bool(self._items)
        self.refresh(layout=True)

    def fit(self, screen_rows: int, *, has_card: bool) -> None:
        most_items = 0 if has_card else screen_rows // SCREEN_ROWS_PER_ITEM
        if most_items != self._most_items:
            self._most_items = most_items
            self.refresh(layout=True)

    def get_content_height(self, container: Size, viewport: Size, width: int) -> int:
        return 1 + len(self._in_sight())

    def render(self) -> Text:
        palette = palette_of(self)
        heading = Text.assemble(("To do", "bold"), (f" · {self._done()} of {len(self._items)} done", palette.muted))
        rows = [_row(item, palette) for item in self._in_sight()]
        if not rows and self._done() < len(self._items):
            heading += line(f" · {self._items[self._in_hand()].text}")
        return Text("\n").join([heading, *rows])

    def _done(self) -> int:
        return sum(item.status == "completed" for item in self._items)

    def _in_hand(self) -> int:
        statuses = [item.status for item in self._items]
        return next((statuses.index(each) for each in ("in_progress", "pending") if each in statuses), 0)

    def _in_sight(self) -> Sequence[Todo]:
        if self._done() == len(self._items):
            return ()
        first = max(min(self._in_hand() - 1, len(self._items) - self._most_items), 0)
        return self._items[first : first + self._most_items]


def _row(item: Todo, palette: Palette) -> Text:
    if item.status == "completed":
        return line(f"  ✓ {item.text}", palette.muted)
    if item.status == "in_progress":
        return line(f"  ▸ {item.text}", f"bold {palette.primary}")
    return line(f"  ○ {item.text}")
