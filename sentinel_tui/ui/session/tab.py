"""A session as a tab, and the bar that shows which tabs need the person."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

from rich.style import Style
from rich.text import Text
from textual.app import ComposeResult
from textual.screen import Screen
from textual.widget import Widget

from sentinel_tui.session import events
from sentinel_tui.session.alerts import alert
from sentinel_tui.ui.palette import palette_of
from sentinel_tui.ui.session.view import SessionView
from sentinel_tui.ui.text import line

if TYPE_CHECKING:
    from sentinel_tui.session.side_tree import SideTree

MOST_TABS = 9
MARKS = {"starting": "○", "idle": "○", "working": "●", "waiting": "◆", "stopped": "■"}


class SessionScreen(Screen[None]):
    def __init__(self, view: SessionView, tabs: Sequence["SessionScreen"]) -> None:
        super().__init__()
        self.view, self.session, self.tabs = view, view.session, tabs
        self.bar = TabBar(self)
        self.side_tree: SideTree | None = None
        self.topic = ""
        self.has_news = False
        """A turn ended while another tab was in front."""
        self.session.subscribe(self._hear)

    @property
    def is_in_use(self) -> bool:
        return self.session.activity in ("working", "waiting") or bool(self.view.composer.text)

    def compose(self) -> ComposeResult:
        yield self.bar
        yield self.view

    @property
    def caption(self) -> str:
        return self.topic or self.session.options.agent or ""

    def _hear(self, event: events.Event) -> None:
        if not self.is_running or self not in self.tabs:
            return
        is_behind = self not in self.app.screen_stack
        if isinstance(event, events.Prompted):
            self.topic = self.topic or " ".join(self.session.parts.journal.redacted(event.text[:2000]).split())[:40]
        elif isinstance(event, events.TurnEnded) and event.ending != "interrupted":
            self.has_news = is_behind
            self._call("A turn has ended", is_behind)
        elif event.__class__ is not events.Became:
            return
        elif self.session.activity == "waiting":
            self._call("Waiting for you", is_behind)
        self.app.call_later(self.app.run_action, "show_tabs")

    def _call(self, why: str, is_behind: bool) -> None:
        if is_behind or not self.app.app_focus:
            self.app.bell()
            alert(f"Sentinel: {why}", self.caption, self.session.workspace.environment, bell=False)


def window_title(tabs: Sequence[SessionScreen], folder: str) -> str:
    activities = [tab.session.activity for tab in tabs]
    waiting = activities.count("waiting")
    state = f"◆ {waiting} waiting for you · " if waiting else "● working · " if "working" in activities else ""
    return line(f"{state}Sentinel · {folder}").plain


class TabBar(Widget):
    DEFAULT_CSS = "TabBar { height: 1; display: none; background: $surface; text-wrap: nowrap; }"
    ALLOW_SELECT = False

    def __init__(self, own: SessionScreen) -> None:
        super().__init__()
        self._own = own
        self.auto_links = False

    def render(self) -> Text:
        palette, tabs, bar = palette_of(self), self._own.tabs, Text()
        hint = Text(" F5 F6 switch ", palette.muted)
        room = (self.size.width - hint.cell_len) // max(len(tabs), 1)
        for index, tab in enumerate(tabs):
            activity = tab.session.activity
            if activity == "waiting":
                badge = Text("◆ needs you", f"bold {palette.warning}")
            else:
                badge = Text("✓ ended", palette.success) if tab.has_news else Text(MARKS[activity])
            label = Text.assemble(f" {index + 1} ", badge, " ", line(tab.caption), " ")
            label.truncate(min(room, 36), overflow="ellipsis")
            label.stylize("bold reverse" if tab is self._own else "")
            label.stylize(Style.from_meta({"@click": f"app.go_to_tab({index})"}))
            bar.append(label)
        bar.truncate(max(self.size.width - hint.cell_len, 1), pad=True)
        return bar + hint
