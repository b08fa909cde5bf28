"""The bottom line of a session: the keys that apply now."""

from typing import TYPE_CHECKING

from rich.text import Text

from sentinel_tui.ui.keys import key_for, key_hints

if TYPE_CHECKING:
    from sentinel_tui.ui.session.view import SessionView


def session_hints(view: "SessionView") -> Text:
    return key_hints(view, *_hints(view), width=view.size.width - 4)


def _hints(view: "SessionView") -> list[tuple[str, str]]:
    def bound(**does: str) -> list[tuple[str, str]]:
        return [(key_for(view, action), text) for action, text in does.items()]

    if view.answering.writing_for:
        return [("Enter", "send"), ("Ctrl+J", "new line"), ("Esc", "back to the card")]
    if view.prompting.menu.display:
        return [("↑ ↓", "choose"), ("Tab", "complete"), ("Esc", "close")]
    hints = bound(interrupt="interrupt") if view.is_busy else []
    if view.answering.card:
        hints.append(("Tab", "to the card" if view.answering.stance == "aside" else "to your message"))
    if view.composer.text:
        more = bound(clear_or_quit="clear") + ([] if hints else bound(editor="editor"))
        return [("Enter", "queue" if hints else "send"), *hints, ("Ctrl+J", "new line"), *more, *bound(help="keys")]
    hints += bound(timeline="undo", authority="authority", palette="commands", ledger="ledger")
    return [*hints, *bound(clear_or_quit="quit"), ("?", "keys")]
