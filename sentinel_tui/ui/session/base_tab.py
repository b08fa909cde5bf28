"""What the app needs of a tab, whether it runs a session or watches one in another process."""

from abc import ABC, abstractmethod
from pathlib import Path

from textual.screen import Screen

from sentinel_tui.journal.events import Activity
from sentinel_tui.ui.session.tab_bar import TabBar, TabLabel


class BaseTab(ABC):
    """One screen behind a label of the tab bar."""

    def __init__(self, screen: Screen[None], bar: TabBar, session_id: str, root: Path) -> None:
        self.screen, self.bar, self.session_id, self.root = screen, bar, session_id, root
        self.topic = ""
        self.left_behind = ""
        """What its worktree still holds, or what closing took back, once it has closed."""
        self.is_front = False
        self.has_ended_unseen = False
        """A turn or a loop ended while another tab was in front."""

    @property
    def label(self) -> TabLabel:
        return TabLabel(self.caption, self.activity, self.has_ended_unseen, self.is_front)

    @property
    def caption(self) -> str:
        return self.topic

    @property
    @abstractmethod
    def activity(self) -> Activity: ...

    @property
    def is_in_use(self) -> bool:
        """Whether closing it would stop work or put a draft away."""
        return False

    def parting_words(self) -> list[str]:
        """Lines to print once the app has ended."""
        return []

    @abstractmethod
    def works_in(self, root: Path) -> bool:
        """Whether its agent may be changing that tree."""

    @abstractmethod
    def warn(self, words: str) -> None: ...

    @abstractmethod
    async def close(self) -> None: ...
