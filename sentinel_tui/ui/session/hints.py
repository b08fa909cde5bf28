"""The bottom line of a session: the keys that apply now."""

from typing import TYPE_CHECKING

from textual.widgets import Static

from sentinel_tui.ui.keys import key_for, key_hints

if TYPE_CHECKING:
    from sentinel_tui.ui.session.view import SessionView


class Hints(Static):
    def __init__(self, view: "SessionView") -> None:
        super().__init__(classes="hints")
        self._view = view
        self._shown: object = None

    def follow(self) -> None:
        """Called at every key, few of which change anything."""
        view, answering = self._view, self._view.answering
        keys = answering.card is None, answering.stance, view.prompting.menu.display, bool(view.composer.text)
        if (state := (keys, view.is_busy, view.size.width, self.app.theme)) != self._shown:
            self._shown = state
            self.update(key_hints(view, *_hints(view), width=view.size.width - 4), layout=False)


def _hints(view: "SessionView") -> list[tuple[str, str]]:
    def bound(**does: str) -> list[tuple[str, str]]:
        return [(key_for(view, action), text) for action, text in does.items()]

    if view.answering.writing_for:
        return [("Enter", "send"), ("Ctrl+J", "new line"), ("Esc", "back to the card")]
    if view.prompting.menu.display:
        return [("↑ ↓", "choose"), ("Tab", "complete"), ("Esc", "close")]
    hints = []
    if view.is_busy:
        hints = bound(interrupt="interrupt")
    if view.answering.card:
        hints.append(("Tab", "to the card" if view.answering.stance == "aside" else "to your message"))
    if view.composer.text:
        more = bound(clear_or_quit="clear") + ([] if hints else bound(editor="editor"))
        return [("Enter", "queue" if hints else "send"), *hints, ("Ctrl+J", "new line"), *more, *bound(help="keys")]
    hints += bound(timeline="undo", authority="authority", palette="commands", ledger="ledger")
    return [*hints, *bound(clear_or_quit="quit"), ("?", "keys")]
