"""What the overview's keys do to the app's tabs."""

from sentinel_tui.errors import SessionError
from sentinel_tui.journal.options import Options
from sentinel_tui.loop.remote import Remote
from sentinel_tui.overview.survey import Row
from sentinel_tui.ui.overview.watching import watch_loop, watch_session
from sentinel_tui.ui.session.base_tab import BaseTab
from sentinel_tui.ui.session.tabs import Tabs
from sentinel_tui.workspace.workspace import Workspace


class OverviewActions:
    """Opens, reviews, lands or cleans up after the session of one row."""

    def __init__(self, tabs: Tabs, workspace: Workspace) -> None:
        self._tabs, self._workspace, self._app = tabs, workspace, tabs.app

    def tab_number(self, row: Row) -> int | None:
        if tab := self._tabs.find(row.record.id):
            return self._tabs.all.index(tab) + 1
        return None

    def leave(self) -> None:
        if self._tabs.all:
            self._tabs.bring_forward(self._tabs.front)
        else:
            self._app.call_later(self._app.action_quit)

    async def open(self, row: Row) -> None:
        self._tabs.bring_forward(self._tabs.find(row.record.id) or await self._new_tab(row))

    async def _new_tab(self, row: Row) -> BaseTab:
        self._tabs.require_free_tab()
        _require_tree(row)
        if row.status.is_loop:
            return watch_loop(self._tabs, Remote(self._workspace, row.record.id))
        if row.status.is_open or self._tabs.works_in(row.record.root):
            return watch_session(self._tabs, row.record)
        return await self._tabs.reopen(Options(), row.record)

    async def review(self, row: Row) -> None:
        await self.open(row)
        await self._tabs.front.screen.run_action("review")

    async def merge(self, row: Row) -> None:
        await self.open(row)
        await self._tabs.front.screen.run_action("merge")

    async def clean_up(self, row: Row) -> None:
        raise SessionError("Remove it with `git worktree remove`.")


def _require_tree(row: Row) -> None:
    if not row.record.root.is_dir():
        raise SessionError(
            f"Its tree, {row.record.root}, is gone. `sentinel sessions export {row.record.id}` prints it."
        )
