"""Where the person types. It is the session's only focusable widget, so keys are handled in the order typed."""

from collections.abc import Callable

from textual import events
from textual.message import Message
from textual.widgets import TextArea

from sentinel_tui.session.printable import printable

NEWLINE_KEYS = ("ctrl+j", "shift+enter", "alt+enter")


class Composer(TextArea):
    class Submitted(Message):
        def __init__(self, text: str) -> None:
            super().__init__()
            self.text = text

    def __init__(self) -> None:
        super().__init__(highlight_cursor_line=False)
        self.cursor_blink = False
        self.intercept: Callable[[events.Key | events.Paste], bool] = lambda _: False
        """Sees each key and paste first. True means that it was used."""

    def take(self) -> str:
        text = self.text
        self.clear()
        return text

    def add(self, text: str) -> None:
        """Puts `text` after whatever is there, on a line of its own."""
        if text:
            self.move_cursor(self.document.end)
            self.insert(f"\n{text}" if self.text else text)

    async def _on_key(self, event: events.Key) -> None:
        if self.intercept(event):
            pass
        elif event.key in NEWLINE_KEYS:
            self._type("\n")
        elif event.key != "enter":
            return
        elif self.text.strip():
            self.post_message(self.Submitted(self.take().strip()))
        event.stop()
        event.prevent_default()

    async def _on_paste(self, event: events.Paste) -> None:
        event.stop()
        event.prevent_default()
        self.intercept(event)
        self._type(printable(event.text.replace("\r\n", "\n").replace("\r", "\n")))

    def _type(self, text: str) -> None:
        self.replace(text, *self.selection, maintain_selection_offset=False)
