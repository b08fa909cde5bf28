"""The first frame. It is on screen while the rest of the app is imported, so it imports almost nothing."""

from rich.text import Text
from textual.screen import Screen

from sentinel_tui.ui.palette import palette_of
from sentinel_tui.ui.session.layout import INVITATION, conversation_columns, has_room_for_side_bar


class Splash(Screen[None]):
    """A picture of the empty session screen."""

    def __init__(self, *, has_composer: bool) -> None:
        super().__init__(id="_default")
        self._has_composer = has_composer

    def render(self) -> Text:
        palette, (width, height) = palette_of(self), self.size
        rows = [Text(" ○ starting".ljust(width), f"bold {palette.muted} on {palette.panel}")]
        if self._has_composer:
            margin, columns = conversation_columns(width, has_side_bar=has_room_for_side_bar(width))
            inner = max(columns - 2, 0)
            box = [f"╭{'─' * inner}╮", f"│{f' {INVITATION}'[:inner]:<{inner}}│", f"╰{'─' * inner}╯"]
            rows += [Text()] * (height - 5) + [Text(" " * margin + row, palette.muted) for row in box]
        return Text("\n").join(rows)
