"""One session as a tab: its screen, its worktree, and how it calls for the person."""

import asyncio
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from time import monotonic
from typing import TYPE_CHECKING

from sentinel_tui.errors import SessionError
from sentinel_tui.journal import events
from sentinel_tui.session.alerts import alert
from sentinel_tui.session.session import Session
from sentinel_tui.ui.composer.field import Composer
from sentinel_tui.ui.keys import key_for
from sentinel_tui.ui.session.screen import SessionScreen
from sentinel_tui.ui.session.tabs import Tabs
from sentinel_tui.ui.session.view import SessionView

if TYPE_CHECKING:
    from sentinel_tui.workspace.git_worktree import GitWorktree

SECOND_QUIT_SECONDS = 5


class Tab:
    def __init__(self, tabs: Tabs, session: Session, prompt: str | None) -> None:
        self.tabs, self.session = tabs, session
        self.first_options = session.options
        """Before any limit was raised."""
        self.view = SessionView(session, prompt, scripted=tabs.script is not None)
        self.screen = SessionScreen(self)
        self.side_tree: GitWorktree | None = None
        self.topic = ""
        self.has_news = False
        """A turn ended while another tab was in front."""
        self._second_quit_by = 0.0
        session.subscribe(self._hear)

    @property
    def caption(self) -> str:
        return self.topic or self.session.options.agent or ""

    @property
    def is_in_use(self) -> bool:
        return self.view.is_busy or bool(self.view.composer.text)

    @contextmanager
    def telling_faults(self) -> Iterator[None]:
        try:
            yield
        except SessionError as error:
            self.view.tell("error", str(error))

    def lets_quit(self) -> bool:
        """The quit key first clears a message, and takes a second press while another tab is in use."""
        if isinstance(focused := self.tabs.app.focused, Composer) and focused.text:
            focused.clear()
            return False
        if monotonic() > self._second_quit_by and any(tab.is_in_use for tab in self.tabs.all if tab is not self):
            self._second_quit_by = monotonic() + SECOND_QUIT_SECONDS
            key = key_for(self.screen, "clear_or_quit")
            self.view.tell("warning", f"Another tab is at work or holds a draft. {key} again closes them all.")
            return False
        return True

    async def close(self) -> None:
        with suppress(OSError):
            for draft in self.view.unsent():
                self.view.prompting.history.add(draft)
        await self.session.close()
        if tree := self.side_tree:
            self.side_tree = None
            await asyncio.to_thread(tree.remove_if_unused)

    def _hear(self, event: events.Event) -> None:
        if not self.screen.is_running or self not in self.tabs.all:
            return
        is_behind = self is not self.tabs.front
        if isinstance(event, events.Prompted):
            self.topic = self.topic or " ".join(self.session.parts.journal.redacted(event.text[:2000]).split())[:40]
        elif isinstance(event, events.TurnEnded) and event.ending != "interrupted":
            self.has_news = is_behind
            self._call("A turn has ended", is_behind)
        elif not isinstance(event, events.Became):
            return
        elif event.activity == "waiting":
            self._call("Waiting for you", is_behind)
        self.tabs.app.call_later(self.tabs.redraw)

    def _call(self, why: str, is_behind: bool) -> None:
        if is_behind or not self.tabs.app.app_focus:
            self.tabs.app.bell()
            alert(f"Sentinel: {why}", self.caption, self.session.workspace.environment, bell=False)
