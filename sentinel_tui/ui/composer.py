"""Where the person types. It is the session's only focusable widget, so keys are handled in the order typed."""

import re
from collections.abc import Callable
from dataclasses import dataclass

from textual import events
from textual.message import Message
from textual.widgets import TextArea
from textual.widgets.text_area import Document, Edit, EditResult

from sentinel_tui.session.printable import printable

NEWLINE_KEYS = ("ctrl+j", "shift+enter", "alt+enter")
UNTYPED = "\0"


@dataclass(frozen=True)
class Draft:
    text: str = ""
    shadow: str = ""
    """The same text, with UNTYPED for each character that no key put there."""

    @property
    def typed(self) -> str:
        """A word that is partly pasted goes whole: its typed part, such as `src/`, may name more than it does."""
        if UNTYPED not in self.shadow:
            return self.shadow.strip()
        return " ".join(word for word in self.shadow.split() if UNTYPED not in word)


class Composer(TextArea):
    class Submitted(Message):
        def __init__(self, draft: Draft) -> None:
            super().__init__()
            self.draft = draft

    def __init__(self) -> None:
        super().__init__(highlight_cursor_line=False)
        self.cursor_blink = False
        self.intercept: Callable[[events.Key | events.Paste], bool] = lambda _: False
        """Sees each key and paste first. True means that it was used."""
        self._shadow = Document("")
        self._incoming: str | None = None

    def take(self) -> Draft:
        draft = Draft(self.text, self._shadow.text)
        self.clear()
        return draft

    def add(self, draft: Draft) -> None:
        """Puts `draft` after whatever is there, on a line of its own."""
        if draft.text:
            self.move_cursor(self.document.end)
            gap = "\n" if self.text else ""
            self._put(gap + draft.text, gap + draft.shadow)

    def type(self, text: str) -> None:
        self._put(text, text)

    def edit(self, edit: Edit) -> EditResult:
        """Every change comes through here. Text counts as pasted unless it is known to be typed."""
        shadow = re.sub(r"\S", UNTYPED, edit.text) if self._incoming is None else self._incoming
        self._incoming = None
        self._shadow.replace_range(edit.top, edit.bottom, shadow)
        return super().edit(edit)

    def undo(self) -> None:
        """Off, since it would go around `edit`. With nothing undone, there is nothing to redo either."""

    async def _on_key(self, event: events.Key) -> None:
        if self.intercept(event):
            pass
        elif event.key in NEWLINE_KEYS:
            self.type("\n")
        elif event.is_printable and event.character:
            self.type(event.character)
        elif event.key != "enter":
            return
        elif self.text.strip():
            self.post_message(self.Submitted(self.take()))
        event.stop()
        event.prevent_default()

    async def _on_paste(self, event: events.Paste) -> None:
        event.stop()
        event.prevent_default()
        self.intercept(event)
        self._put(printable(event.text.replace("\r\n", "\n").replace("\r", "\n")), None)

    def _put(self, text: str, shadow: str | None) -> None:
        self._incoming = shadow
        self.replace(text, *self.selection, maintain_selection_offset=False)
