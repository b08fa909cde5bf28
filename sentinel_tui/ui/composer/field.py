"""Where the person types. It is the session's only focusable widget, so keys are handled in the order typed."""

import re
from collections.abc import Callable
from dataclasses import dataclass

from textual import events
from textual.message import Message
from textual.widgets import TextArea
from textual.widgets.text_area import Document, Edit, EditResult, Selection

from sentinel_tui.printable import printable

NEWLINE_KEYS = ("ctrl+j", "shift+enter", "alt+enter")
UNTYPED = "\0"
FOLD_FROM_LINES = 8
FOLD_FROM_CHARACTERS = 800
PASTED_RUN = re.compile(r"\x00[\x00\s]*\x00")
FOLD = re.compile(r"\[paste \d+: [\d,]+ \w+\]")


@dataclass(frozen=True)
class MessageDraft:
    """A message, with a record of which characters were typed. Only typed words can grant anything."""

    text: str = ""
    shadow: str = ""
    """The same text, with UNTYPED for each character that no key put there."""

    @classmethod
    def pasted(cls, text: str) -> "MessageDraft":
        text = printable(text.replace("\r\n", "\n").replace("\r", "\n"))
        return cls(text, re.sub(r"\S", UNTYPED, text))

    def swap(self, start: int, end: int, other: "MessageDraft") -> "MessageDraft":
        return MessageDraft(
            self.text[:start] + other.text + self.text[end:], self.shadow[:start] + other.shadow + self.shadow[end:]
        )

    @property
    def typed(self) -> str:
        """A word that is partly pasted goes whole: its typed part, such as `src/`, may name more than it does."""
        if UNTYPED not in self.shadow:
            return self.shadow.strip()
        return " ".join(word for word in self.shadow.split() if UNTYPED not in word)

    @property
    def is_shell_command(self) -> bool:
        """A pasted `!` does not count, so that a paste alone can never run."""
        return self.shadow.startswith("!") and bool(self.text[1:].strip())

    @property
    def pastes(self) -> list[str]:
        """Each stretch of pasted text."""
        return [self.text[run.start() : run.end()] for run in PASTED_RUN.finditer(self.shadow)]


class Composer(TextArea):
    """The message box. It tells typed text from pasted text, and folds a long paste into a label."""

    class Submitted(Message):
        """The person pressed Enter on a message."""

        def __init__(self, draft: MessageDraft) -> None:
            super().__init__()
            self.draft = draft

    def __init__(self) -> None:
        super().__init__(highlight_cursor_line=False)
        self.cursor_blink = False
        self.intercept: Callable[[events.Key | events.Paste], bool] = lambda _: False
        """Sees each key and paste first. True means that it was used."""
        self.assist: Callable[[events.Key], bool] = lambda _: False
        """Sees the keys that `intercept` leaves."""
        self._folds: dict[str, MessageDraft] = {}
        self._shadow = Document("")
        self._incoming: str | None = None

    @property
    def draft(self) -> MessageDraft:
        """The message, with its pastes unfolded."""
        draft = MessageDraft(self.text, self._shadow.text)
        for label in reversed(list(FOLD.finditer(draft.text))):
            if label[0] in self._folds:
                draft = draft.swap(*label.span(), self._folds[label[0]])
        return draft

    @property
    def has_pasted(self) -> bool:
        return UNTYPED in self._shadow.text

    @property
    def typed_word(self) -> str:
        """The word that ends at the cursor, if all of it was typed."""
        row, column = self.cursor_location
        before, after = self._shadow[row][:column], self._shadow[row][column : column + 1]
        word = ""
        if before[-1:].strip() and not after.strip():
            word = before.rsplit(maxsplit=1)[-1]
        if UNTYPED in word:
            return ""
        return word

    def complete(self, draft: MessageDraft) -> None:
        """Puts `draft` in the place of `typed_word`."""
        row, column = self.cursor_location
        self.selection = Selection((row, column - len(self.typed_word)), (row, column))
        self._put(draft.text, draft.shadow)

    def take(self) -> MessageDraft:
        draft = self.draft
        self.clear()
        return draft

    def add(self, draft: MessageDraft) -> None:
        """Puts `draft` after whatever is there, on a line of its own."""
        if printable(draft.text) != draft.text:
            draft = MessageDraft.pasted(draft.text)
        if draft.text:
            self.move_cursor(self.document.end)
            gap = ""
            if self.text:
                gap = "\n"
            draft = self._folded(draft)
            self._put(gap + draft.text, gap + draft.shadow)

    def type(self, text: str) -> None:
        self._put(text, text)

    def edit(self, edit: Edit) -> EditResult:
        """Every change comes through here. Text counts as pasted unless it is known to be typed."""
        if self._incoming is None:
            shadow = re.sub(r"\S", UNTYPED, edit.text)
        else:
            shadow = self._incoming
        self._incoming = None
        top, bottom = edit.top, edit.bottom
        edit.from_location, edit.to_location = self._outside_fold(top, top == bottom), self._outside_fold(bottom, True)
        self._shadow.replace_range(edit.top, edit.bottom, shadow)
        return super().edit(edit)

    def _outside_fold(self, location: tuple[int, int], after: bool) -> tuple[int, int]:
        """A fold is deleted whole or not at all, since half a label would lose its paste unseen."""
        row, column = location
        if self._folds and row < self.document.line_count:
            for label in FOLD.finditer(self.document[row]):
                if label.start() < column < label.end() and label[0] in self._folds:
                    return row, label.end() if after else label.start()
        return location

    def _folded(self, draft: MessageDraft) -> MessageDraft:
        for run in reversed(list(PASTED_RUN.finditer(draft.shadow))):
            lines = run[0].count("\n") + 1
            if lines >= FOLD_FROM_LINES or len(run[0]) >= FOLD_FROM_CHARACTERS:
                if lines > 1:
                    size = f"{lines:,} lines"
                else:
                    size = f"{len(run[0]):,} characters"
                label = f"[paste {len(self._folds) + 1}: {size}]"
                self._folds[label] = MessageDraft(draft.text[run.start() : run.end()], run[0])
                draft = draft.swap(*run.span(), MessageDraft.pasted(label))
        return draft

    def undo(self) -> None:
        """Off, since it would go around `edit`. With nothing undone, there is nothing to redo either."""

    async def _on_key(self, event: events.Key) -> None:
        if self.intercept(event) or self.assist(event):
            pass
        elif event.key in NEWLINE_KEYS:
            self.type("\n")
        elif event.is_printable and event.character:
            self.type(event.character)
        elif action := self._editing_action(event.key):
            await self.run_action(action)
        elif event.key != "enter":
            return
        elif self.text.strip():
            self.post_message(self.Submitted(self.take()))
        event.stop()
        event.prevent_default()

    def _editing_action(self, key: str) -> str | None:
        """Left to its binding, such a key would take effect after letters typed just behind it."""
        actions = (binding.action for binding in self._bindings.key_to_bindings.get(key, ()))
        return next((action for action in actions if action.startswith(("delete_", "cursor_"))), None)

    async def _on_paste(self, event: events.Paste) -> None:
        event.stop()
        event.prevent_default()
        self.intercept(event)
        self._put(self._folded(MessageDraft.pasted(event.text)).text, None)

    def _put(self, text: str, shadow: str | None) -> None:
        self._incoming = shadow
        self.replace(text, *self.selection, maintain_selection_offset=False)
