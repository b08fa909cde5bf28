"""Adds the tabs that follow a loop or a session in another process."""

from sentinel_tui.journal.options import Options
from sentinel_tui.journal.store import SessionRecord
from sentinel_tui.loop.event_tail import EventTail
from sentinel_tui.loop.follower import Follower
from sentinel_tui.loop.remote import Remote
from sentinel_tui.ui.loop.screen import LoopScreen
from sentinel_tui.ui.loop.tab import WatchTab
from sentinel_tui.ui.session.tabs import Tabs


def watch_loop(tabs: Tabs, remote: Remote) -> WatchTab:
    async def take_over() -> None:
        tabs.replace(tab, await tabs.open(workspace, Options(), remote.id))

    workspace = tabs.workspace_at(remote.root)
    tab = WatchTab(LoopScreen(tabs, workspace, remote, take_over), remote.record, tabs.redraw)
    tabs.add(tab)
    return tab


def watch_session(tabs: Tabs, record: SessionRecord) -> WatchTab:
    from sentinel_tui.ui.overview.session_screen import SessionWatchScreen

    async def resume() -> None:
        resumed = await tabs.open(workspace, Options(), record.id)
        resumed.topic = tab.topic
        tabs.replace(tab, resumed)

    workspace = tabs.workspace_at(record.root)
    screen = SessionWatchScreen(tabs, workspace, Follower(EventTail(workspace), record), resume)
    tab = WatchTab(screen, record, tabs.redraw)
    tabs.add(tab)
    return tab
