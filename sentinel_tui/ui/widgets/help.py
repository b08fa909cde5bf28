"""A page of keys and commands."""

from typing import ClassVar

from rich.text import Text
from textual.app import ComposeResult
from textual.binding import Binding, BindingType
from textual.containers import VerticalScroll
from textual.content import Content
from textual.dom import DOMNode
from textual.screen import ModalScreen
from textual.widgets import Static

from sentinel_tui.ui.keys import key_for, key_name, own_bindings
from sentinel_tui.ui.palette import palette_of


class HelpScreen(ModalScreen[None]):
    """Lists keys and commands, each with what it does."""

    BINDINGS: ClassVar[list[BindingType]] = [Binding("escape,f1,enter,q,question_mark", "dismiss", id="help_close")]

    def __init__(self, keys: dict[str, str]) -> None:
        super().__init__()
        self._keys = keys

    @classmethod
    def of(cls, screen: DOMNode) -> "HelpScreen":
        return cls({key_name(screen, each): each.description for each in own_bindings(screen)})

    def compose(self) -> ComposeResult:
        colour = palette_of(self).primary
        rows, width = self._keys.items(), max(map(len, self._keys)) + 2
        with VerticalScroll() as page:
            page.border_title = "Keys and commands"
            page.border_subtitle = Content(f"↑ ↓ scroll · {key_for(self, 'dismiss')} closes")
            yield Static(Text("\n").join(Text.assemble((f"{key:<{width}}", colour), does) for key, does in rows))
