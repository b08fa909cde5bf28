"""The messages that the agent has not got yet, above the message box."""

from collections.abc import Sequence

from rich.text import Text
from textual.widgets import Static

from sentinel_tui.ui.palette import palette_of
from sentinel_tui.ui.text import MAX_LINE, line

ROWS = 3


class WaitingMessages(Static):
    """The start of each of the next few, a row apiece."""

    DEFAULT_CSS = """
    WaitingMessages { display: none; height: auto; padding: 0 1; text-wrap: nowrap; text-overflow: ellipsis; }
    """

    def show(self, messages: Sequence[str]) -> None:
        self.display = bool(messages)
        if messages:
            muted = palette_of(self).muted
            starts = (" ".join(text[:MAX_LINE].split()) for text in messages[:ROWS])
            self.update(Text("\n").join(line(f"▌ {start}", muted) for start in starts))
