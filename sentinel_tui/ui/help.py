"""The keys and slash commands."""

from typing import ClassVar

from rich.text import Text
from textual.app import ComposeResult
from textual.binding import Binding, BindingType
from textual.containers import VerticalScroll
from textual.screen import ModalScreen
from textual.widgets import Static

from sentinel_tui.ui.palette import palette_of

COMMANDS = {
    "/undo": ("timeline", "undo a turn, a step or a file"),
    "/timeline": ("timeline", "every checkpoint, with its diff and cost"),
    "/ledger": ("ledger", "list, search and revoke rules"),
    "/authority": ("authority", "who holds what, and what was refused"),
    "/spend": ("spend", "costs by day, repository, session and model"),
    "/new": ("app.new_task", "start a new task, with an empty ceiling"),
    "/theme": ("app.next_theme", "switch the theme"),
    "/help": ("help", "show this page"),
    "/quit": ("app.quit", "quit; the session can be resumed"),
}
"""Each command's action, and what it does. Other text that starts with a slash goes to the agent."""

KEYS = {
    "Enter": "send; while the agent works, queue",
    "Ctrl+J": "new line (Shift+Enter too, in some terminals)",
    "Esc": "interrupt; twice when idle, open the timeline",
    "Tab": "move between a card and your message",
    "PgUp PgDn": "scroll the card, or else the transcript",
    "Ctrl+End": "jump to the latest",
    "Ctrl+O": "expand or fold commands, output and thinking",
    "Ctrl+F": "search the transcript, folded output too",
    "Ctrl+Y": "copy the last reply; drag to copy other text",
    "Ctrl+Z": "the timeline: diffs, undo, restore and redo",
    "Ctrl+L": "list, search and revoke rules",
    "Ctrl+T": "who holds what, and what was refused",
    "Ctrl+B": "show or hide the side bar",
    "Ctrl+C": "clear your message; when it is empty, quit",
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


class HelpScreen(ModalScreen[None]):
    BINDINGS: ClassVar[list[BindingType]] = [Binding("escape,f1,enter,q", "dismiss")]

    def __init__(self, keys: dict[str, str] | None = None) -> None:
        """By default, a session's keys and commands."""
        super().__init__()
        self._keys = keys or {**KEYS, "": "", **{name: does for name, (_, does) in COMMANDS.items()}}

    def compose(self) -> ComposeResult:
        colour = palette_of(self).primary
        rows = self._keys.items()
        with VerticalScroll() as page:
            page.border_title, page.border_subtitle = "Keys and commands", "Esc closes"
            yield Static(Text("\n").join(Text.assemble((f"{key:<12}", colour), does) for key, does in rows))
