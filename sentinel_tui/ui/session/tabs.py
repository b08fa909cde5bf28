"""Opens, shows and closes the app's sessions. It is there from the first frame, so it imports each part when needed."""

import asyncio
from collections.abc import Callable
from pathlib import Path
from time import monotonic
from typing import TYPE_CHECKING

from msgspec.structs import replace
from textual.app import App
from textual.screen import Screen

from sentinel_tui.errors import SessionError
from sentinel_tui.journal.options import Options
from sentinel_tui.printable import printable
from sentinel_tui.workspace.config import Config
from sentinel_tui.workspace.workspace import Workspace

if TYPE_CHECKING:
    from sentinel_tui.agents.script import Script
    from sentinel_tui.journal.store import SessionRecord
    from sentinel_tui.ui.session.base_tab import BaseTab
    from sentinel_tui.ui.session.tab import Tab

MAX_TABS = 9
SECOND_QUIT_SECONDS = 5
SAVE_TITLE, RESTORE_TITLE = "\x1b[22;0t", "\x1b[23;0t"


class Tabs:
    """The open sessions and watched loops in the order of their tabs, and which one is in front."""

    front: "BaseTab"

    def __init__(self, app: App[None], workspace: Workspace, prompt: str | None, script: "Script | None") -> None:
        """`prompt` goes to the first session."""
        self.app, self.script = app, script
        self.all: list[BaseTab] = []
        self.window_title = ""
        self.after_last: Callable[[], Screen[None]] | None = None
        """Makes the screen to show once the last tab has closed. Without it the app ends."""
        self._workspace, self._prompt = workspace, prompt
        self._second_quit_by = 0.0

    @property
    def sessions(self) -> "list[Tab]":
        """The tabs whose session runs in this process."""
        from sentinel_tui.ui.session.tab import Tab

        return [tab for tab in self.all if isinstance(tab, Tab)]

    def find(self, session_id: str) -> "BaseTab | None":
        return next((tab for tab in self.all if tab.session_id == session_id), None)

    def works_in(self, root: Path) -> bool:
        return any(tab.works_in(root) for tab in self.all)

    def workspace_at(self, root: Path) -> Workspace:
        if root == self._workspace.root:
            return self._workspace
        return Workspace.find(root, self._workspace.environment)

    def require_free_tab(self) -> None:
        if len(self.all) >= MAX_TABS:
            raise SessionError(f"{MAX_TABS} tabs is the limit. Close one with /close.")

    async def open(
        self,
        workspace: Workspace,
        options: Options,
        resume: str | None,
        config: Config | None = None,
        *,
        on_config_error: Callable[[str], None] | None = None,
    ) -> "Tab":
        """Adds a tab for a new session, or for the one with the id `resume`. Raises SessionError."""
        from sentinel_tui.session.session import Session
        from sentinel_tui.ui.session.screen import SessionScreen
        from sentinel_tui.ui.session.tab import Tab
        from sentinel_tui.worktrees.entering import workspace_for
        from sentinel_tui.worktrees.records import latest_conversation
        from sentinel_tui.worktrees.removal import leave

        if resume == "":
            resume = await asyncio.to_thread(latest_conversation, workspace)
        workspace = await asyncio.to_thread(workspace_for, workspace, options, resume)
        try:
            session = Session(
                workspace, options, resume=resume, script=self.script, config=config, on_config_error=on_config_error
            )
        except SessionError:
            if options.worktree:
                await asyncio.to_thread(leave, workspace)
            raise
        session.trust.offers_import = self.script is None
        past = await asyncio.to_thread(session.past)
        screen = SessionScreen(self, session, past, self._prompt, scripted=self.script is not None)
        tab = Tab(screen, on_change=self.redraw)
        self._prompt = None
        self.add(tab)
        if session.worktree and options.worktree and resume is None:
            branch = session.worktree.branch
            words = f"This tab has its own worktree, on the branch {branch}. It starts from the latest commit."
            screen.call_after_refresh(tab.view.tell, "info", words)
        return tab

    def add(self, tab: "BaseTab") -> None:
        if not self.all:
            self.front = tab
            tab.is_front = True
        self.all.append(tab)
        self.app.install_screen(tab.screen, f"tab-{id(tab)}")

    def replace(self, old: "BaseTab", new: "BaseTab") -> None:
        """Shows `new`, which was just added, in the place of `old`, and closes that."""
        self.all.remove(new)
        self.all.insert(self.all.index(old), new)
        self.show(new)
        self.app.call_later(self._drop, old)

    async def reopen(self, options: Options, record: "SessionRecord") -> "BaseTab":
        for number, tab in enumerate(self.all, 1):
            if tab.session_id == record.id:
                return tab
            if tab.works_in(record.root):
                raise SessionError(f"Tab {number} is working in that session's tree. Close it first, with /close.")
        tab = await self.open(self.workspace_at(record.root), options, record.id)
        tab.topic = record.title
        return tab

    async def open_another(self, options: Options) -> "Tab":
        """Adds a tab for a new session, in a worktree of its own if a tab already works in this tree."""
        if self.works_in(self._workspace.root):
            options = replace(options, worktree=True)
        return await self.open(self._workspace, options, None)

    async def start_afresh(self) -> None:
        """Replaces the front tab's session with a new one that has the options that it started with."""
        old = next(tab for tab in self.sessions if tab.is_front)
        tab = await self.open(old.session.workspace, replace(old.first_options, loop=None, until=None), None)
        old.view.composer.disabled = True
        await old.session.close()
        self.replace(old, tab)

    def show(self, tab: "BaseTab") -> None:
        # Keys typed across the switch were meant for neither the card left nor the card reached.
        for each in self.sessions:
            if each.view.is_mounted:
                each.view.answering.disarm()
        self.front.is_front = False
        self.front = tab
        tab.is_front = True
        tab.has_ended_unseen = False
        self.app.switch_screen(tab.screen)
        self.redraw()

    def bring_forward(self, tab: "BaseTab") -> None:
        """Shows the tab in the place of the screens on which it was chosen."""
        while len(self.app.screen_stack) > 2:
            self.app.pop_screen()
        self.show(tab)

    def step(self, by: int) -> None:
        self.show(self.all[(self.all.index(self.front) + by) % len(self.all)])

    def go_to(self, index: int) -> None:
        if index < len(self.all):
            self.show(self.all[index])

    def is_any_busy(self) -> bool:
        return any(tab.view.is_busy for tab in self.sessions)

    def confirm_quit(self) -> bool:
        """Handles the quit key. It first clears a message, and needs a second press while another tab is in use."""
        from sentinel_tui.ui.composer.field import Composer
        from sentinel_tui.ui.keys import key_for

        focused = self.app.focused
        if isinstance(focused, Composer) and focused.text:
            focused.clear()
            return False
        is_another_in_use = any(tab.is_in_use for tab in self.all if tab is not self.front)
        if is_another_in_use and monotonic() > self._second_quit_by:
            self._second_quit_by = monotonic() + SECOND_QUIT_SECONDS
            key = key_for(self.front.screen, "clear_or_quit")
            self.front.warn(f"Another tab is at work or holds a draft. {key} again closes them all.")
            return False
        return True

    def redraw(self) -> None:
        """Updates every tab bar, and the window's title."""
        labels = [tab.label for tab in self.all]
        for tab in self.all:
            tab.bar.show(labels)
        activities = [tab.activity for tab in self.all]
        waiting = activities.count("waiting")
        if waiting:
            state = f"◆ {waiting} waiting for you · "
        elif "working" in activities:
            state = "● working · "
        else:
            state = ""
        title = printable(f"{state}Sentinel · {self._workspace.root.name}", lines=False)
        if self.app._driver and title != self.window_title:
            if not self.window_title:
                self.app._driver.write(SAVE_TITLE)
            self.app._driver.write(f"\x1b]2;{title}\a")
            self.window_title = title

    def restore_title(self) -> None:
        if self.app._driver and self.window_title:
            self.app._driver.write(RESTORE_TITLE)

    def close_front(self) -> None:
        if len(self.all) == 1 and self.after_last:
            self.app.switch_screen(self.after_last())
            self.app.call_later(self._drop, self.front)
        elif len(self.all) == 1:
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

    async def _drop(self, tab: "BaseTab") -> None:
        await tab.close()
        if tab.left_behind and self.front is not tab:
            self.front.warn(tab.left_behind)
        self.all.remove(tab)
        self.app.uninstall_screen(tab.screen)
        tab.screen.remove()
        self.redraw()
