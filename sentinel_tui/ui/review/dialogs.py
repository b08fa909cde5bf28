"""The review's two small dialogs: writing a comment, and confirming what a key would do."""

import re
from collections import Counter
from collections.abc import Sequence
from typing import ClassVar

from rich.text import Text
from textual.app import ComposeResult
from textual.binding import Binding, BindingType
from textual.content import Content
from textual.screen import ModalScreen
from textual.widgets import Static

from sentinel_tui.review.comments import Comment
from sentinel_tui.ui.composer.field import UNTYPED, Composer, MessageDraft
from sentinel_tui.ui.keys import action_hints, key_for, key_hints
from sentinel_tui.ui.text import line
from sentinel_tui.ui.timeline.diff import DiffView, Line


def draft_of(comment: Comment) -> MessageDraft:
    """To edit it again. A word that was ever pasted in it counts as pasted."""
    pasted = Counter(comment.text.split()) - Counter(comment.typed.split())

    def shadow(word: re.Match[str]) -> str:
        if word[0] in pasted:
            return UNTYPED * len(word[0])
        return word[0]

    return MessageDraft(comment.text, re.sub(r"\S+", shadow, comment.text))


class CommentDialog(ModalScreen[MessageDraft | None]):
    """Ends with the comment, which knows its typed words from its pasted ones."""

    AUTO_FOCUS = "Composer"
    BINDINGS: ClassVar[list[BindingType]] = [Binding("escape", "dismiss", id="comment_close")]

    def __init__(self, title: str, draft: MessageDraft) -> None:
        super().__init__()
        self.composer, self._hints, self._draft = Composer(), Static(classes="hints"), draft
        self.composer.border_title = Content(line(title).plain)

    def compose(self) -> ComposeResult:
        yield self.composer
        yield self._hints

    def on_mount(self) -> None:
        self.set_focus(self.composer)
        self.composer.placeholder = "What should the agent change here?"
        self.composer.add(self._draft)
        hints = ("Enter", "keep the comment"), ("Ctrl+J", "new line"), (key_for(self, "dismiss"), "cancel")
        self._hints.update(key_hints(self, *hints))

    def on_composer_submitted(self, event: Composer.Submitted) -> None:
        event.stop()
        if self.is_active:
            self.dismiss(event.draft)


class ConfirmDialog(ModalScreen[bool]):
    """Shows all that would happen, and ends with True if the person agrees."""

    DEFAULT_CSS = """
    ConfirmDialog DiffView { height: 1fr; padding: 0 1; border: round $primary; border-title-color: $primary; }
    """
    BINDINGS: ClassVar[list[BindingType]] = [
        Binding("y", "confirm", id="review_confirm"),
        Binding("escape,n", "dismiss", id="review_cancel"),
        Binding("pageup,up", "page(-1)", id="review_confirm_page_up"),
        Binding("pagedown,down", "page(1)", id="review_confirm_page_down"),
    ]

    def __init__(self, title: str, verb: str, words: Sequence[Text], lines: Sequence[Line] = ()) -> None:
        super().__init__()
        self._view, self._hints, self._verb = DiffView(), Static(classes="hints"), verb
        self._view.border_title = Content(title)
        self._content = words, lines

    def compose(self) -> ComposeResult:
        yield self._view
        yield self._hints

    def on_mount(self) -> None:
        self._view.show(*self._content)
        hints = ("confirm", self._verb), ("page(-1) page(1)", "scroll"), ("dismiss", "cancel")
        self._hints.update(action_hints(self, *hints))

    def action_confirm(self) -> None:
        if self.is_active:
            self.dismiss(True)

    def action_page(self, direction: int) -> None:
        self._view.page(direction)
