"""A list that narrows as you type: the command palette, and the search of earlier messages."""

from collections.abc import Sequence
from typing import ClassVar

from rich.text import Text
from textual.app import ComposeResult
from textual.binding import Binding, BindingType
from textual.containers import Vertical
from textual.content import Content
from textual.screen import ModalScreen
from textual.widgets import OptionList

from sentinel_tui.ui.keys import key_for
from sentinel_tui.ui.widgets.field import Field


class Picker(ModalScreen[int | None]):
    """Ends with the chosen row's index."""

    DEFAULT_CSS = """
    Picker > Vertical { width: 78; max-width: 100%; height: auto; margin-top: 2; background: $background; }
    Picker OptionList { height: auto; max-height: 16; text-wrap: nowrap; text-overflow: ellipsis; }
    """
    BINDINGS: ClassVar[list[BindingType]] = [
        Binding("escape", "dismiss", id="picker_close"),
        Binding("up", "move(-1)", id="picker_up"),
        Binding("down", "move(1)", id="picker_down"),
    ]

    def __init__(self, title: str, rows: Sequence[Text], marked: int = 0) -> None:
        """`marked` is the row that Enter chooses at first."""
        super().__init__()
        self._marked = marked
        self._rows, self._shown = rows, list(range(len(rows)))
        self._query, self._list = Field("Type to search", compact=False), OptionList(*rows)
        self._list.can_focus = False
        self._query.border_title = title
        self._searched = ""

    def compose(self) -> ComposeResult:
        yield Vertical(self._query, self._list)

    def on_mount(self) -> None:
        self._list.border_subtitle = Content(f"Enter chooses · {key_for(self, 'dismiss')} closes")
        self._list.highlighted = self._marked

    def on_input_changed(self) -> None:
        if (query := self._query.value.lower()) == self._searched:
            return
        self._searched, words = query, query.split()
        texts = [row.plain.lower() for row in self._rows]
        self._shown = [index for index, text in enumerate(texts) if all(word in text for word in words)]
        self._shown.sort(key=lambda index: not texts[index].lstrip("/").startswith(query.lstrip("/")))
        self._list.set_options(self._rows[index] for index in self._shown).action_first()

    def on_input_submitted(self) -> None:
        self.on_input_changed()
        self._list.action_select()

    def on_option_list_option_selected(self, event: OptionList.OptionSelected) -> None:
        if self.is_active:
            self.dismiss(self._shown[event.option_index])

    def action_move(self, by: int) -> None:
        if by > 0:
            self._list.action_cursor_down()
        else:
            self._list.action_cursor_up()
