"""The bar that shows which tabs need the person."""

from typing import NamedTuple

from rich.style import Style
from rich.text import Text
from textual.widget import Widget

from sentinel_tui.journal.events import Activity
from sentinel_tui.ui.keys import key_for
from sentinel_tui.ui.palette import Palette, palette_of
from sentinel_tui.ui.session.status import ACTIVITIES
from sentinel_tui.ui.text import line

MAX_TAB_COLUMNS = 36


class TabLabel(NamedTuple):
    """What the bar shows of one tab."""

    caption: str
    activity: Activity
    has_ended_unseen: bool
    is_front: bool


class TabBar(Widget):
    """One row with a label for each tab. It is hidden while there is only one."""

    DEFAULT_CSS = "TabBar { height: 1; display: none; background: $surface; text-wrap: nowrap; }"
    ALLOW_SELECT = False

    def __init__(self) -> None:
        super().__init__()
        self._labels: list[TabLabel] = []
        self.auto_links = False

    def show(self, labels: list[TabLabel]) -> None:
        self._labels = labels
        self.display = len(labels) > 1
        self.refresh()

    def render(self) -> Text:
        palette, tabs, bar = palette_of(self), self._labels, Text()
        hint = Text(f" {key_for(self, 'step_tab(-1)', 'step_tab(1)')} switch ", palette.muted)
        tab_width = (self.size.width - hint.cell_len) // max(len(tabs), 1)
        for index, tab in enumerate(tabs):
            label = Text.assemble(f" {index + 1} ", _badge(tab, palette), " ", line(tab.caption), " ")
            label.truncate(min(tab_width, MAX_TAB_COLUMNS), overflow="ellipsis")
            if tab.is_front:
                label.stylize("bold reverse")
            label.stylize(Style.from_meta({"@click": f"screen.go_to_tab({index})"}))
            bar.append(label)
        bar.truncate(max(self.size.width - hint.cell_len, 1), pad=True)
        return bar + hint


def _badge(tab: TabLabel, palette: Palette) -> Text:
    if tab.activity == "waiting":
        return Text("◆ needs you", f"bold {palette.warning}")
    if tab.has_ended_unseen:
        return Text("✓ ended", palette.success)
    return Text(ACTIVITIES[tab.activity][0])
