"""The keys and slash commands."""

from typing import ClassVar

from rich.text import Text
from textual.app import ComposeResult
from textual.binding import Binding, BindingType
from textual.containers import VerticalScroll
from textual.dom import DOMNode
from textual.keys import format_key
from textual.screen import ModalScreen
from textual.widgets import Static

from sentinel_tui.ui.composer.commands import COMMANDS
from sentinel_tui.ui.palette import palette_of

TYPING_KEYS = {
    "Enter": "send; while the agent works, queue",
    "Ctrl+J": "new line (Shift+Enter too, in some terminals)",
    "↑ ↓": "earlier messages",
    "/  @": "complete a command, or a file's path",
    "Tab": "complete; move between a card and your message",
    "?": "this page, when your message is empty",
}
KEY_NAMES = {"escape": "Esc", "pageup": "PgUp", "pagedown": "PgDn"}
UNDESCRIBED = {
    "clear_or_quit": "clear your message; when it is empty, quit",
    "step_tab(-1)": "the previous tab",
    "step_tab(1)": "the next tab",
}

LOOP_KEYS = {
    "p  r": "pause, resume; r also runs an ended loop on",
    "s": "stop at a checkpoint",
    "b": "raise the limits",
    "t": "take over by hand, in the same session",
    "i": "answer the questions in the inbox",
    "↓ ↑": "choose a round, and see its check's output",
    "Esc": "back to the latest",
    "Tab": "once it has ended: summary or transcript",
    "PgUp PgDn": "scroll",
    "Ctrl+O": "expand or fold commands, output and thinking",
    "q  Ctrl+C": "close this screen; the loop goes on",
}


def _bound(view: DOMNode) -> list[tuple[str, Binding]]:
    """Sentinel's bindings from `view` up to the app, each with the name of its first key, rebound or not."""
    found = []
    for node in view.ancestors_with_self:
        for binding in vars(type(node)).get("BINDINGS", ()):
            if isinstance(binding, Binding):
                key = view.app._keymap.get(binding.id or "", binding.key).split(",")[0].strip()
                parts = (KEY_NAMES.get(part) or format_key(part) for part in key.split("+"))
                found.append(
                    ("+".join(part if part in KEY_NAMES.values() else part.title() for part in parts), binding)
                )
    return found


def key_for(view: DOMNode, action: str) -> str:
    return next((key for key, binding in _bound(view) if binding.action == action.removeprefix("app.")), "")


def session_keys(view: DOMNode) -> dict[str, str]:
    does = UNDESCRIBED | {command.action.removeprefix("app."): command.does for command in reversed(COMMANDS)}
    keys = {key: text for key, binding in _bound(view) if (text := binding.description or does.get(binding.action))}
    return {**TYPING_KEYS, **keys, "": "", **{f"{each.name} {each.argument}": each.does for each in COMMANDS}}


class HelpScreen(ModalScreen[None]):
    BINDINGS: ClassVar[list[BindingType]] = [Binding("escape,f1,enter,q,question_mark", "dismiss", id="help_close")]

    def __init__(self, keys: dict[str, str]) -> None:
        super().__init__()
        self._keys = keys

    def compose(self) -> ComposeResult:
        colour = palette_of(self).primary
        rows, width = self._keys.items(), max(map(len, self._keys)) + 2
        with VerticalScroll() as page:
            page.border_title, page.border_subtitle = "Keys and commands", "↑ ↓ scroll · Esc closes"
            yield Static(Text("\n").join(Text.assemble((f"{key:<{width}}", colour), does) for key, does in rows))
