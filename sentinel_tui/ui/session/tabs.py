"""Opens, shows and closes the app's sessions. It is there from the first frame, so it imports each part when needed."""

import asyncio
from pathlib import Path
from typing import TYPE_CHECKING

from msgspec.structs import replace
from textual.app import App

from sentinel_tui.errors import SessionError
from sentinel_tui.journal.options import Options
from sentinel_tui.printable import printable
from sentinel_tui.workspace.config import Config
from sentinel_tui.workspace.workspace import Workspace

if TYPE_CHECKING:
    from sentinel_tui.agents.script import Script
    from sentinel_tui.journal.store import SessionRecord
    from sentinel_tui.ui.session.tab import Tab

MAX_TABS = 9
SAVE_TITLE, RESTORE_TITLE = "\x1b[22;0t", "\x1b[23;0t"


class Tabs:
    front: "Tab"

    def __init__(self, app: App[None], workspace: Workspace, prompt: str | None, script: "Script | None") -> None:
        """`prompt` goes to the first session."""
        self.app, self.script = app, script
        self.all: list[Tab] = []
        self.window_title = ""
        self._workspace, self._prompt = workspace, prompt

    def workspace_at(self, root: Path) -> Workspace:
        if root == self._workspace.root:
            return self._workspace
        return Workspace.find(root, self._workspace.environment)

    def require_room(self) -> None:
        if len(self.all) >= MAX_TABS:
            raise SessionError(f"{MAX_TABS} tabs is the limit. Close one with /close.")

    def open(self, workspace: Workspace, options: Options, resume: str | None, config: Config | None = None) -> "Tab":
        """Raises SessionError, as the other ways to open one do."""
        from sentinel_tui.session.session import Session
        from sentinel_tui.ui.session.tab import Tab

        tab = Tab(self, Session(workspace, options, resume=resume, script=self.script, config=config), self._prompt)
        if not self.all:
            self.front = tab
        self._prompt = None
        self.all.append(tab)
        self.app.install_screen(tab.screen, f"tab-{id(tab)}")
        return tab

    def reopen(self, options: Options, record: "SessionRecord") -> "Tab":
        for number, tab in enumerate(self.all, 1):
            if tab.session.id == record.id:
                return tab
            if tab.session.workspace.root == record.root:
                raise SessionError(f"Tab {number} is working in that session's tree. Close it first, with /close.")
        tab = self.open(self.workspace_at(record.root), options, record.id)
        tab.topic = record.title
        return tab

    async def open_another(self, options: Options) -> "Tab":
        """In a worktree of its own, if a tab already works in this tree."""
        from sentinel_tui.workspace.git_worktree import GitWorktree

        if all(tab.session.workspace.root != self._workspace.root for tab in self.all):
            return self.open(self._workspace, options, None)
        tree = await asyncio.to_thread(GitWorktree.add, self._workspace)
        try:
            tab = self.open(tree.workspace, options, None)
        except SessionError:
            tree.remove_if_unused()
            raise
        tab.side_tree = tree
        words = f"This tab has its own worktree, on the branch {tree.branch}. It starts from the latest commit."
        tab.screen.call_after_refresh(tab.view.tell, "info", words)
        return tab

    async def start_afresh(self) -> None:
        """Puts a new session, with the first options of the one in front, in that one's place."""
        old = self.front
        tab = self.open(old.session.workspace, replace(old.first_options, loop=None, until=None), None)
        self.all.insert(self.all.index(old), self.all.pop())
        tab.side_tree, old.side_tree = old.side_tree, None
        old.view.composer.disabled = True
        await old.session.close()
        self.show(tab)
        self.app.call_later(self._drop, old)

    def show(self, tab: "Tab") -> None:
        # Keys typed across the switch were meant for neither the card left nor the card reached.
        for each in self.all:
            if each.view.is_mounted:
                each.view.answering.disarm()
        self.front, tab.has_news = tab, False
        self.app.switch_screen(tab.screen)
        self.redraw()

    def step(self, by: int) -> None:
        self.show(self.all[(self.all.index(self.front) + by) % len(self.all)])

    def redraw(self) -> None:
        for tab in self.all:
            tab.screen.bar.display = len(self.all) > 1
            tab.screen.bar.refresh()
        activities = [tab.session.activity for tab in self.all]
        waiting = activities.count("waiting")
        if waiting:
            state = f"◆ {waiting} waiting for you · "
        else:
            state = ""
            if "working" in activities:
                state = "● working · "
        title = printable(f"{state}Sentinel · {self._workspace.root.name}", lines=False)
        if self.app._driver and title != self.window_title:
            self.app._driver.write(f"{'' if self.window_title else SAVE_TITLE}\x1b]2;{title}\a")
            self.window_title = title

    def restore_title(self) -> None:
        if self.app._driver and self.window_title:
            self.app._driver.write(RESTORE_TITLE)

    def close_front(self) -> None:
        if len(self.all) == 1:
            self.app.call_later(self.app.action_quit)
        else:
            old = self.front
            self.step(-1)
            self.app.call_later(self._drop, old)

    async def close_all(self) -> None:
        """Closes every one, even if one of them fails to."""
        for fault in await asyncio.gather(*(tab.close() for tab in self.all), return_exceptions=True):
            if fault:
                raise fault

    async def _drop(self, tab: "Tab") -> None:
        await tab.close()
        self.all.remove(tab)
        self.app.uninstall_screen(tab.screen)
        tab.screen.remove()
        self.redraw()
