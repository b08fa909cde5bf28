"""A line to type in."""

from textual import events
from textual.widgets import Input

from sentinel_tui.printable import printable

MAX = 10_000


class Field(Input):
    """A paste is put on one line, with its control characters as escapes. One that does not fit is refused."""

    def __init__(self, placeholder: str = "", *, id: str | None = None, compact: bool = True) -> None:
        super().__init__(placeholder=placeholder, id=id, compact=compact, max_length=MAX)
        self.cursor_blink = False

    def validate_value(self, value: str) -> str:
        return printable(value, lines=False)

    def _on_paste(self, event: events.Paste) -> None:
        event.stop()
        event.prevent_default()
        text = printable(" ".join(event.text.splitlines()), lines=False)
        if len(self.value) - len(self.selected_text) + len(text) > MAX:
            self.notify(f"That paste is too long. This field takes {MAX:,} characters.", severity="warning")
        else:
            self.replace(text, *self.selection)
