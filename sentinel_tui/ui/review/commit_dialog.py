"""The dialog in which a commit's message is written, and its hooks' output is shown."""

from collections.abc import Sequence
from typing import ClassVar, Literal

from rich.text import Text
from textual.app import ComposeResult
from textual.binding import Binding, BindingType
from textual.containers import Vertical, VerticalScroll
from textual.screen import ModalScreen
from textual.widgets import Static, TextArea
from textual.worker import Worker

from sentinel_tui.cards.blocked import denied_in_words
from sentinel_tui.checkpoints.hunk_review import Review
from sentinel_tui.checkpoints.hunks import Hunk
from sentinel_tui.clipping import clipped, name_some
from sentinel_tui.errors import SessionError
from sentinel_tui.printable import printable
from sentinel_tui.review.commit import CommitOutcome, commit_hunks, files_of
from sentinel_tui.review.commit_index import Correction
from sentinel_tui.review.commit_message import suggested_message
from sentinel_tui.ui.keys import action_hints
from sentinel_tui.ui.palette import palette_of
from sentinel_tui.ui.text import count, line, prose
from sentinel_tui.workspace.contained_git import NeedsConsent
from sentinel_tui.workspace.policy_loader import locations_of
from sentinel_tui.workspace.workspace import Workspace

MAX_NAMED = 4
MAX_OUTPUT = 30_000
Stage = Literal["writing", "asking", "running", "done"]
_HINTS: dict[Stage, list[tuple[str, str]]] = {
    "writing": [("commit", "commit"), ("close", "back")],
    "asking": [("consent", "run them uncontained"), ("close", "back")],
    "running": [("close", "stop and take back")],
    "done": [("close", "back")],
}
_drafts: dict[str, str] = {}
"""For each tree, the message of a commit that failed, so that it is there for the next try."""


class CommitDialog(ModalScreen[bool]):
    """Ends with whether a commit was made. Hooks may have changed files either way."""

    DEFAULT_CSS = """
    CommitDialog { align: center middle; background: $background 70%; }
    CommitDialog > Vertical {
        width: 100; max-width: 100%; height: auto; max-height: 100%;
        padding: 0 1; border: round $primary; background: $background;
    }
    CommitDialog TextArea, CommitDialog TextArea:focus { height: 7; border: round $secondary; background: $background; }
    CommitDialog VerticalScroll { height: auto; max-height: 50vh; }
    """
    AUTO_FOCUS = "TextArea"
    BINDINGS: ClassVar[list[BindingType]] = [
        Binding("ctrl+s", "commit", priority=True, id="commit_confirm"),
        Binding("y", "consent", id="commit_uncontained"),
        Binding("escape", "close", priority=True, id="commit_close"),
        Binding("pageup", "page(-1)", priority=True, id="commit_page_up"),
        Binding("pagedown", "page(1)", priority=True, id="commit_page_down"),
    ]

    def __init__(self, workspace: Workspace, review: Review, hunks: Sequence[Hunk]) -> None:
        super().__init__()
        self._workspace, self._review = workspace, review
        self._left_out = [each.path for each in files_of(review, hunks) if each.private or each.worktree]
        self._hunks = [each for each in hunks if each.path not in self._left_out]
        self._files = files_of(review, self._hunks)
        self.message = TextArea(_drafts.get(str(workspace.root)) or suggested_message(workspace, self._files))
        self.report, self._hints = Static(), Static()
        self._scroll = VerticalScroll(self.report, can_focus=False)
        self._worker: Worker[None] | None = None
        self._output = ""
        self._corrections: list[Correction] = []
        self._is_committed = False
        self.stage: Stage = "writing"

    def compose(self) -> ComposeResult:
        names = name_some([each.path for each in self._files], MAX_NAMED)
        with Vertical() as box:
            box.border_title = f"Commit {count(len(self._hunks), 'hunk')}"
            yield Static(line(names))
            yield self.message
            yield self._scroll
            yield self._hints

    def on_mount(self) -> None:
        self.message.cursor_blink = False
        self.message.move_cursor((0, len(self.message.document.get_line(0))))
        note = ""
        if self._left_out:
            note = f"Left out, as ignored, secret or in another worktree: {name_some(self._left_out, MAX_NAMED)}."
        self._show("writing", prose(note, palette_of(self).warning))

    def on_text_area_changed(self) -> None:
        safe = printable(self.message.text)
        if safe != self.message.text:
            self.message.load_text(safe)

    def action_commit(self) -> None:
        if self.stage == "writing":
            self._start(may_run_uncontained=False)

    def action_consent(self) -> None:
        if self.stage == "asking":
            self._start(may_run_uncontained=True)

    def action_close(self) -> None:
        if self.stage == "running":
            if self._worker and not self._worker.is_cancelled:
                self._worker.cancel()
        elif self.stage == "asking":
            self._show("writing", Text())
        elif self.is_active:
            self.dismiss(self._is_committed)

    def action_page(self, direction: int) -> None:
        self._scroll.scroll_relative(y=direction * self._scroll.size.height, animate=False)

    def _start(self, *, may_run_uncontained: bool) -> None:
        _drafts[str(self._workspace.root)] = self.message.text
        self._output = ""
        self._show("running", prose("Committing…", palette_of(self).muted))
        self._worker = self.run_worker(self._commit(may_run_uncontained=may_run_uncontained))

    async def _commit(self, *, may_run_uncontained: bool) -> None:
        palette = palette_of(self)
        try:
            outcome = await commit_hunks(
                self._workspace,
                self._review,
                self._hunks,
                self.message.text,
                corrections=self._corrections,
                may_run_uncontained=may_run_uncontained,
                on_output=self._add_output,
            )
        except NeedsConsent as question:
            self._show("asking", prose(str(question), palette.warning))
        except SessionError as error:
            self._show("writing", prose(str(error), palette.error))
        else:
            self._show_outcome(outcome)
        finally:
            if self.stage == "running" and self.is_attached:
                self._show("writing", prose("Stopped.", palette.warning))

    def _add_output(self, text: str) -> None:
        self._output = clipped(self._output + text, MAX_OUTPUT)
        self.report.update(_plain(self._output))
        self._scroll.scroll_end(animate=False)

    def _show_outcome(self, outcome: CommitOutcome) -> None:
        palette, notes = palette_of(self), list(outcome.notes)
        if outcome.blocked:
            notes.append(f"The sandbox blocked {denied_in_words(outcome.blocked, locations_of(self._workspace))}.")
        parts = [_plain(outcome.output), *(prose(each, palette.warning) for each in notes)]
        if outcome.commit:
            self._is_committed = True
            _drafts.pop(str(self._workspace.root), None)
            self._show("done", Text("\n").join([*parts, prose(f"Committed {outcome.commit[:7]}.", palette.success)]))
        else:
            self._corrections += outcome.corrections
            failed = "Nothing was committed."
            if self._corrections:
                failed += " Commit again to include the hook's corrections."
            self._show("writing", Text("\n").join([*parts, prose(failed, palette.error)]))

    def _show(self, stage: Stage, report: Text) -> None:
        self.stage = stage
        self.message.disabled = stage != "writing"
        if stage == "writing":
            self.message.focus()
        self.report.update(report)
        self._scroll.scroll_end(animate=False)
        self._hints.update(action_hints(self, *_HINTS[stage]))


def _plain(output: str) -> Text:
    """Hooks colour their output even with no terminal."""
    return prose(Text.from_ansi(output.replace("\r\n", "\n").rstrip()).plain)
