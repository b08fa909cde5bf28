"""What the screens share that follow a session in another process, as a tab."""

from collections.abc import Callable

from textual.binding import Binding
from textual.screen import Screen

from sentinel_tui.journal.events import Activity
from sentinel_tui.ui.session.tab_bar import TabBar
from sentinel_tui.ui.session.tabs import Tabs
from sentinel_tui.ui.widgets.help import HelpScreen

TAB_BINDINGS = (
    Binding("ctrl+s", "app.overview", "every session and loop", priority=True, id="overview"),
    Binding("f4", "app.merge", "land its worktree", priority=True, id="merge"),
    Binding("ctrl+n", "app.new_tab", "a new tab", priority=True, id="new_tab"),
    Binding("f5,ctrl+pageup", "step_tab(-1)", "the previous tab", priority=True, id="previous_tab"),
    Binding("f6,ctrl+pagedown", "step_tab(1)", "the next tab", priority=True, id="next_tab"),
)


class WatchScreen(Screen[None]):
    """A subclass yields `bar` first, lists `TAB_BINDINGS`, and calls `on_change` when its state may have changed."""

    AUTO_FOCUS = ""

    def __init__(self, tabs: Tabs) -> None:
        super().__init__()
        self.bar = TabBar()
        self.on_change: Callable[[], None] = lambda: None
        self._tabs = tabs

    @property
    def tab_activity(self) -> Activity:
        """The state for the tab's label. "stopped" says that no process runs the session."""
        raise NotImplementedError

    def say(self, note: str, *, is_error: bool = False) -> None:
        """Shows a note above the hints."""
        raise NotImplementedError

    def parting_words(self) -> list[str]:
        return []

    def action_step_tab(self, by: int) -> None:
        self._tabs.step(by)

    def action_go_to_tab(self, index: int) -> None:
        self._tabs.go_to(index)

    def action_close_tab(self) -> None:
        self._tabs.close_front()

    def action_help(self) -> None:
        self.app.push_screen(HelpScreen.of(self))
