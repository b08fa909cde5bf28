"""What the agent is doing, or in its place the closing summary or one round's check."""

from rich.text import Text
from textual.app import ComposeResult
from textual.containers import Vertical
from textual.content import Content

from sentinel_tui.journal import events
from sentinel_tui.ui.transcript.view import Transcript
from sentinel_tui.ui.widgets.scroller import Pager, Scroller
from sentinel_tui.workspace.workspace import Workspace


class ActivityPane(Vertical):
    """Shows either the transcript or a page of text."""

    def __init__(self, workspace: Workspace) -> None:
        super().__init__(id="activity")
        self.transcript, self.page = Transcript(workspace), Pager()
        self._shown: tuple[str, Text | None] | None = None

    def compose(self) -> ComposeResult:
        yield self.transcript
        yield self.page

    @property
    def in_sight(self) -> Scroller:
        if self.page.display:
            return self.page
        return self.transcript

    def show(self, title: str, page: Text | None) -> None:
        """With no page, the transcript."""
        if self._shown != (title, page):
            self._shown = title, page
            self.border_title = Content(title)
            self.transcript.display, self.page.display = page is None, page is not None
            self.page.show(page or Text())

    def add(self, event: events.Event, round_under_way: int | None) -> None:
        """A round's prompt repeats the task and the check's output, so its number stands for it."""
        if isinstance(event, events.Prompted) and round_under_way:
            event = events.Prompted(event.turn, f"Round {round_under_way:,}")
        self.transcript.entries.add(event)
