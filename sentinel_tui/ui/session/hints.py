"""The bottom line of a session: the keys that apply now."""

from typing import NamedTuple

from textual.widgets import Static

from sentinel_tui.ui.cards.view import Stance
from sentinel_tui.ui.keys import key_for, key_hints

Hint = tuple[str, str]
"""A key, and what it does."""


class InputState(NamedTuple):
    """What decides which keys apply."""

    has_card: bool
    stance: Stance
    is_menu_open: bool
    has_text: bool
    is_busy: bool
    is_shell_command: bool


class Hints(Static):
    """One line of keys, each with what it does."""

    def __init__(self) -> None:
        super().__init__(classes="hints")
        self._shown: tuple[InputState, int, str] | None = None

    def show(self, state: InputState, width: int) -> None:
        """Redraws only if something has changed, since it is called at every key."""
        if self._shown != (state, width, self.app.theme):
            self._shown = (state, width, self.app.theme)
            self.update(key_hints(self, *self._hints(state), width=width - 4), layout=False)

    def _hints(self, state: InputState) -> list[Hint]:
        if state.stance == "writing":
            return [("Enter", "send"), ("Ctrl+J", "new line"), ("Esc", "back to the card")]
        if state.is_menu_open:
            return [("↑ ↓", "choose"), ("Tab", "complete"), ("Esc", "close")]
        hints = []
        if state.is_busy:
            hints = self._bound(interrupt="interrupt")
        if state.has_card and state.stance == "aside":
            hints.append(("Tab", "to the card"))
        elif state.has_card:
            hints.append(("Tab", "to your message"))
        if not state.has_text:
            hints += self._bound(
                timeline="undo", review="review", authority="authority", palette="commands", ledger="ledger"
            )
            return [*hints, *self._bound(clear_or_quit="quit"), ("?", "keys")]
        if state.is_shell_command:
            return [("Enter", "run"), *hints, *self._bound(clear_or_quit="clear", help="keys")]
        if hints:
            return [
                ("Enter", "send now"),
                *self._bound(queue="queue"),
                *hints,
                ("Ctrl+J", "new line"),
                *self._bound(clear_or_quit="clear", help="keys"),
            ]
        more = self._bound(clear_or_quit="clear", editor="editor", help="keys")
        return [("Enter", "send"), ("Ctrl+J", "new line"), *more]

    def _bound(self, **does: str) -> list[Hint]:
        """Hints for these actions, with the keys that the user has bound to them."""
        return [(key_for(self, action), text) for action, text in does.items()]
