"""Adds the tabs that follow a loop or a session in another process."""

from contextlib import closing

from sentinel_tui.journal.options import Options
from sentinel_tui.journal.store import Journal, SessionRecord
from sentinel_tui.loop.remote import Remote
from sentinel_tui.overview.choice import is_watched_as_loop
from sentinel_tui.ui.loop.screen import LoopScreen
from sentinel_tui.ui.loop.tab import WatchTab
from sentinel_tui.ui.session.tabs import Tabs
from sentinel_tui.workspace.workspace import Workspace


def watch(tabs: Tabs, workspace: Workspace, prefix: str) -> WatchTab:
    with closing(Journal(workspace.journal_file)) as journal:
        record = journal.find(workspace.root, prefix, with_unprompted=True)
    if is_watched_as_loop(workspace, record):
        return watch_loop(tabs, Remote(workspace, record.id))
    return watch_session(tabs, record)


def watch_loop(tabs: Tabs, remote: Remote) -> WatchTab:
    async def take_over() -> None:
        tabs.replace(tab, await tabs.open(workspace, Options(), remote.id))

    workspace = tabs.workspace_at(remote.root)
    tab = WatchTab(LoopScreen(tabs, workspace, remote, take_over), remote.record, tabs.redraw)
    tabs.add(tab)
    return tab


def watch_session(tabs: Tabs, record: SessionRecord) -> WatchTab:
    from sentinel_tui.overview.watched import WatchedSession
    from sentinel_tui.ui.overview.session_screen import SessionWatchScreen

    async def resume() -> None:
        resumed = await tabs.open(workspace, Options(), record.id)
        resumed.topic = tab.topic
        tabs.replace(tab, resumed)

    workspace = tabs.workspace_at(record.root)
    screen = SessionWatchScreen(tabs, WatchedSession(workspace, record), resume)
    tab = WatchTab(screen, record, tabs.redraw)
    tabs.add(tab)
    return tab
