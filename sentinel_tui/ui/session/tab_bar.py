"""The bar that shows which tabs need the person."""

from rich.style import Style
from rich.text import Text
from textual.widget import Widget

from sentinel_tui.ui.keys import key_for
from sentinel_tui.ui.palette import palette_of
from sentinel_tui.ui.session.status import ACTIVITIES
from sentinel_tui.ui.session.tabs import Tabs
from sentinel_tui.ui.text import line

WIDEST_TAB = 36


class TabBar(Widget):
    DEFAULT_CSS = "TabBar { height: 1; display: none; background: $surface; text-wrap: nowrap; }"
    ALLOW_SELECT = False

    def __init__(self, tabs: Tabs) -> None:
        super().__init__()
        self._tabs = tabs
        self.auto_links = False

    def render(self) -> Text:
        palette, tabs, bar = palette_of(self), self._tabs.all, Text()
        hint = Text(f" {key_for(self, 'step_tab(-1)', 'step_tab(1)')} switch ", palette.muted)
        room = (self.size.width - hint.cell_len) // max(len(tabs), 1)
        for index, tab in enumerate(tabs):
            if tab.session.activity == "waiting":
                badge = Text("◆ needs you", f"bold {palette.warning}")
            else:
                if tab.has_news:
                    badge = Text("✓ ended", palette.success)
                else:
                    badge = Text(ACTIVITIES[tab.session.activity][0])
            label = Text.assemble(f" {index + 1} ", badge, " ", line(tab.caption), " ")
            label.truncate(min(room, WIDEST_TAB), overflow="ellipsis")
            label.stylize("bold reverse" if tab is self._tabs.front else "")
            label.stylize(Style.from_meta({"@click": f"screen.go_to_tab({index})"}))
            bar.append(label)
        bar.truncate(max(self.size.width - hint.cell_len, 1), pad=True)
        return bar + hint
