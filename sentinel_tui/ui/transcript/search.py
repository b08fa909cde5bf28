"""Finds words in the transcript, in folded text too. It is a screen of its own, so no key can reach a card."""

from bisect import bisect_right
from itertools import accumulate
from typing import ClassVar

from textual.app import ComposeResult
from textual.binding import Binding, BindingType
from textual.containers import Horizontal
from textual.screen import ModalScreen
from textual.widgets import Static

from sentinel_tui.journal import events
from sentinel_tui.ui.keys import action_hints
from sentinel_tui.ui.palette import palette_of
from sentinel_tui.ui.text import line
from sentinel_tui.ui.transcript.entries import Content, Prompt, ReplyText, ToolUse
from sentinel_tui.ui.transcript.view import Found, Transcript
from sentinel_tui.ui.widgets.field import Field

MAX_QUERY = 200


def searched_text(content: Content) -> str:
    match content:
        case ReplyText() | Prompt() | events.Noticed():
            return content.text
        case ToolUse():
            if content.decision:
                reason = content.decision.reason
            else:
                reason = ""
            return f"{content.tool} {content.summary}\n{reason}\n{content.output}"
        case events.Spawned():
            return content.role
        case events.Checkpointed(checkpoint=checkpoint):
            return "\n".join([checkpoint.id[:7], *(change.path for change in checkpoint.changes)])
    return ""


class SearchScreen(ModalScreen[None]):
    """A search field over the transcript."""

    DEFAULT_CSS = """
    SearchScreen Horizontal { dock: bottom; height: 1; padding: 0 2; background: $panel; }
    SearchScreen Static { width: auto; }
    SearchScreen Field, SearchScreen Field:focus { width: 1fr; height: 1; border: none; padding: 0 1; }
    """
    BINDINGS: ClassVar[list[BindingType]] = [
        Binding("escape", "dismiss", id="search_close"),
        Binding("up,enter,ctrl+f", "step(-1)", id="search_older", priority=True),
        Binding("down", "step(1)", id="search_newer", priority=True),
    ]

    def __init__(self, transcript: Transcript) -> None:
        super().__init__()
        self.styles.background = "transparent"  # Set here, since the app's rule for screens outranks DEFAULT_CSS.
        self._transcript = transcript
        self._query = Field(compact=False)
        self._tally = Static()
        self._before = [0]
        """How many matches come before each entry, and then how many there are."""
        self._at = 0

    @property
    def _words(self) -> str:
        return self._query.value.strip()[:MAX_QUERY]

    def compose(self) -> ComposeResult:
        with Horizontal():
            yield Static(line("Find", f"bold {palette_of(self).primary}"))
            yield self._query
            yield self._tally

    def on_mount(self) -> None:
        self._show()

    def on_unmount(self) -> None:
        self._transcript.end_search()

    def on_input_changed(self) -> None:
        words = self._words.lower()
        entries = self._transcript.entries.all if words else ()
        self._before = [0, *accumulate(searched_text(entry.content).lower().count(words) for entry in entries)]
        self._at = self._before[-1] - 1
        self._show()

    def action_step(self, direction: int) -> None:
        if total := self._before[-1]:
            self._at = (self._at + direction) % total
            self._show()

    def _show(self) -> None:
        palette, words = palette_of(self), self._words
        if total := self._before[-1]:
            entry = bisect_right(self._before, self._at) - 1
            self._transcript.reveal(Found(words, entry, self._at - self._before[entry]))
            tally = line(f"{self._at + 1:,} of {total:,}   ")
        else:
            self._transcript.end_search()
            tally = line("no match   " if words else "", palette.warning)
        self._tally.update(
            tally + action_hints(self, ("step(-1)", "older"), ("step(1)", "newer"), ("dismiss", "close"))
        )
