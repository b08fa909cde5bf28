"""What the overview's keys do to the app's tabs."""

import asyncio
from functools import partial

from sentinel_tui.errors import SessionError
from sentinel_tui.journal.options import Options
from sentinel_tui.loop.remote import Remote
from sentinel_tui.overview.survey import Row
from sentinel_tui.printable import printable
from sentinel_tui.ui.loop.card_dialog import confirm
from sentinel_tui.ui.overview.watching import watch_loop, watch_session
from sentinel_tui.ui.session.base_tab import BaseTab
from sentinel_tui.ui.session.tabs import Tabs
from sentinel_tui.workspace.workspace import Workspace
from sentinel_tui.worktrees.leftovers import Leftovers, leftovers_of, size_of
from sentinel_tui.worktrees.records import Worktree, worktree_at
from sentinel_tui.worktrees.removal import is_in_use, remove


class OverviewActions:
    """Opens, reviews, lands or cleans up after the session of one row. The coroutines raise SessionError."""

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
        if row.status.is_loop:
            return watch_loop(self._tabs, Remote(self._workspace, row.record.id))
        if row.status.is_open or self._tabs.works_in(row.record.root):
            return watch_session(self._tabs, row.record)
        return await self._tabs.reopen(Options(), row.record)

    async def review(self, row: Row) -> None:
        await self.open(row)
        await self._tabs.front.screen.run_action("review")

    async def merge(self, row: Row) -> None:
        from sentinel_tui.ui.merge.flow import offer_merge

        tree = self._worktree_of(row)
        if tab := next((tab for tab in self._tabs.all if tab.root == tree.root), None):
            # Landing closes that tab, which must not happen beneath the overview.
            self._tabs.bring_forward(tab)
        offer_merge(self._tabs, self._workspace, tree.root)

    async def clean_up(self, row: Row) -> None:
        tree = self._worktree_of(row)
        if is_in_use(self._workspace, tree) or any(tab.root == tree.root for tab in self._tabs.all):
            raise SessionError(f"A session or a tab is open in {tree.root}. Close it first.")
        left = await asyncio.to_thread(leftovers_of, tree)
        size = await asyncio.to_thread(size_of, tree)
        meaning = f"{tree.root} takes {size / 1e6:,.1f} MB, and holds {left.describe()}."
        yes = "remove it, and lose that for good" if left else "remove it"
        confirm(self._app.screen, "Remove this worktree?", meaning, yes, partial(self._remove, tree, left))

    async def _remove(self, tree: Worktree, shown: Leftovers) -> None:
        try:
            if await asyncio.to_thread(leftovers_of, tree) != shown:
                raise SessionError("What the worktree holds has changed since you were asked, so it was kept.")
            await asyncio.to_thread(remove, self._workspace, tree, is_confirmed=bool(shown))
        except SessionError as error:
            self._app.notify(printable(str(error)), severity="error", markup=False)
        else:
            self._app.notify(printable(f"Removed {tree.root}."), markup=False)

    def _worktree_of(self, row: Row) -> Worktree:
        tree = worktree_at(self._workspace, row.record.root)
        if tree is None:
            raise SessionError("This session does not work in a worktree that Sentinel made.")
        return tree
