"""A tab that follows a loop or a session in another process."""

from collections.abc import Callable
from pathlib import Path

from sentinel_tui.journal.events import Activity
from sentinel_tui.journal.store import SessionRecord
from sentinel_tui.ui.loop.watch_screen import WatchScreen
from sentinel_tui.ui.session.base_tab import BaseTab

MAX_TOPIC = 40


class WatchTab(BaseTab):
    """Closing it leaves the other process alone."""

    screen: WatchScreen

    def __init__(self, screen: WatchScreen, record: SessionRecord, on_change: Callable[[], None]) -> None:
        """`on_change` is called when the tab's label has changed."""
        super().__init__(screen, screen.bar, record.id, record.root)
        self.topic = record.title[:MAX_TOPIC]
        self._on_change = on_change
        self._shown = self.activity
        screen.on_change = self._note_change

    @property
    def activity(self) -> Activity:
        return self.screen.tab_activity

    def parting_words(self) -> list[str]:
        return self.screen.parting_words()

    def works_in(self, root: Path) -> bool:
        return root == self.root and self.activity != "stopped"

    def warn(self, words: str) -> None:
        self.screen.say(words, is_error=True)

    async def close(self) -> None:
        """The screen stops following when it is removed."""

    def _note_change(self) -> None:
        if self.activity != self._shown:
            self._shown = self.activity
            self.has_ended_unseen = self._shown in ("idle", "stopped") and not self.is_front
            self._on_change()
