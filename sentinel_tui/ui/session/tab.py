"""One session as a tab: its screen, its worktree and its alerts."""

import asyncio
from collections.abc import Callable
from pathlib import Path

from sentinel_tui.journal import events
from sentinel_tui.loop.viewers import Viewers
from sentinel_tui.session.alerts import alert
from sentinel_tui.ui.session.base_tab import BaseTab
from sentinel_tui.ui.session.screen import SessionScreen
from sentinel_tui.worktrees.removal import leave


class Tab(BaseTab):
    """One open session with its screen. It rings the bell when the session needs a person who is looking elsewhere."""

    screen: SessionScreen

    def __init__(self, screen: SessionScreen, on_change: Callable[[], None]) -> None:
        """`on_change` is called when the tab's label may have changed."""
        super().__init__(screen, screen.bar, screen.session.id, screen.session.workspace.root)
        self.session = screen.session
        self.view = screen.view
        self.first_options = self.session.options
        """Before any limit was raised."""
        self._on_change = on_change
        self.session.subscribe(self._hear)
        self._viewers = Viewers(self.session)
        self._viewers.start()

    @property
    def activity(self) -> events.Activity:
        return self.session.activity

    @property
    def caption(self) -> str:
        return self.topic or self.session.options.agent or ""

    @property
    def is_in_use(self) -> bool:
        return self.view.is_busy or bool(self.view.composer.text)

    def works_in(self, root: Path) -> bool:
        return root == self.root

    def warn(self, words: str) -> None:
        self.view.tell("warning", words)

    async def close(self) -> None:
        for draft in self.view.unsent():
            self.view.prompting.history.add(draft)
        self._viewers.stop()
        await self.session.close()
        if self.session.taken_back_at_close:  # Its worktree stays too, for the redo.
            self.left_behind = self.session.taken_back_at_close
        elif self.session.worktree:
            self.left_behind = await asyncio.to_thread(leave, self.session.workspace)

    def parting_words(self) -> list[str]:
        return self.left_behind.splitlines()

    def _hear(self, event: events.Event) -> None:
        if not self.screen.is_running:
            return
        if isinstance(event, events.Prompted):
            self.topic = self.topic or " ".join(self.session.journal.redacted(event.text[:2000]).split())[:40]
        elif isinstance(event, events.TurnEnded) and event.ending != "interrupted":
            self.has_ended_unseen = not self.is_front
            self._alert("A turn has ended")
        elif not isinstance(event, events.Became):
            return
        elif event.activity == "waiting":
            self._alert("Waiting for you")
        self.screen.app.call_later(self._on_change)

    def _alert(self, why: str) -> None:
        if not self.is_front or not self.screen.app.app_focus:
            self.screen.app.bell()
            alert(f"Sentinel: {why}", self.caption, self.session.workspace.environment, bell=False)
