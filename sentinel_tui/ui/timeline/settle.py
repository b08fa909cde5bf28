"""Settles an undo's conflicts, hunk by hunk or in the editor. It changes no file of the tree."""

from collections.abc import Sequence
from pathlib import Path, PurePosixPath
from tempfile import TemporaryDirectory
from typing import ClassVar

from rich.text import Text
from textual import work
from textual.app import ComposeResult
from textual.binding import Binding, BindingType
from textual.screen import ModalScreen
from textual.widgets import Static

from sentinel_tui.checkpoints.conflict_file import Choice, ConflictFile, ConflictHunk
from sentinel_tui.errors import SessionError
from sentinel_tui.ui.file_editor import edit_at
from sentinel_tui.ui.keys import action_hints
from sentinel_tui.ui.palette import palette_of
from sentinel_tui.ui.text import line, prose
from sentinel_tui.ui.timeline.diff import DiffView, Line, pieces
from sentinel_tui.workspace.workspace import Workspace

CONTEXT_LINES = 3
CHOSEN = {None: "Not settled", "keep": "Chosen: keep", "take": "Chosen: take back", "both": "Chosen: both"}


class SettleScreen(ModalScreen[bool]):
    """Shows one hunk at a time, and records the choices in `files`. Its result says whether to go on."""

    BINDINGS: ClassVar[list[BindingType]] = [
        Binding("escape", "dismiss(False)", id="settle_close"),
        Binding("enter", "finish", id="settle_finish"),
        Binding("k", "choose('keep')", id="settle_keep"),
        Binding("t", "choose('take')", id="settle_take"),
        Binding("b", "choose('both')", id="settle_both"),
        Binding("s", "split", id="settle_split"),
        Binding("e", "edit", id="settle_edit"),
        Binding("x", "drop_edit", id="settle_drop_edit"),
        Binding("up", "move(-1)", id="settle_previous"),
        Binding("down", "move(1)", id="settle_next"),
        Binding("pageup", "page(-1)", id="settle_page_up"),
        Binding("pagedown", "page(1)", id="settle_page_down"),
    ]

    def __init__(self, workspace: Workspace, files: Sequence[ConflictFile]) -> None:
        super().__init__()
        self._workspace, self._files, self._at = workspace, files, 0
        self._bar, self._view, self._hints = Static(classes="bar"), DiffView("preview"), Static(classes="hints")

    @property
    def _hunks(self) -> list[tuple[ConflictFile, ConflictHunk]]:
        return [(file, hunk) for file in self._files for hunk in file.hunks]

    def compose(self) -> ComposeResult:
        yield from (self._bar, self._view, self._hints)

    def on_mount(self) -> None:
        self._show()

    def action_page(self, direction: int) -> None:
        self._view.page(direction)

    def action_move(self, direction: int) -> None:
        self._at = min(max(self._at + direction, 0), len(self._hunks) - 1)
        self._show()

    def action_choose(self, choice: Choice) -> None:
        file, hunk = self._hunks[self._at]
        if file.edited is None and not (choice == "both" and file.is_whole):
            hunk.choice = choice
            self.action_move(1)

    def action_split(self) -> None:
        file, hunk = self._hunks[self._at]
        if file.edited is None and hunk.can_split:
            file.split(hunk)
            self._show()

    def action_drop_edit(self) -> None:
        self._hunks[self._at][0].edited = None
        self._show()

    def action_finish(self) -> None:
        for index, (file, hunk) in enumerate(self._hunks):
            if not file.is_settled and (file.edited is not None or hunk.choice is None):
                self._at = index
                self._show("Settle this one first.")
                return
        self.dismiss(True)

    @work
    async def action_edit(self) -> None:
        file = self._hunks[self._at][0]
        if file.lines is None:
            return
        before, name = file.contents(), PurePosixPath(file.path).name
        try:
            # The state folder is out of the agent's reach.
            with TemporaryDirectory(dir=self._workspace.state) as folder:
                copy = Path(folder, name)
                copy.write_bytes(before)
                await edit_at(self.app, Path(folder), name, file.marker_line() or 1, self._workspace.environment)
                after = copy.read_bytes()
        except (SessionError, OSError) as error:
            self._show(str(error))
            return
        if after != before:
            file.edited = after
        self._show()

    def _show(self, problem: str = "") -> None:
        palette, (file, hunk) = palette_of(self), self._hunks[self._at]
        settled = sum(each.is_settled for each in self._files)
        place = f"  hunk {self._at + 1} of {len(self._hunks)} · {settled} of {len(self._files)} files settled"
        self._bar.update(Text.assemble(("Settle the conflict", "bold"), (place, palette.muted)))
        words = [line(f"{file.path}: {file.why}", f"bold {palette.primary}"), *map(prose, _explain(file, hunk))]
        words.append(prose(problem, palette.error))
        self._view.show(words, _lines(file, hunk))
        hints = _choices(file, hunk)
        if settled == len(self._files):
            hints.insert(0, ("finish", "preview"))
        hints += [("move(-1) move(1)", "move"), ("dismiss(False)", "back")]
        self._hints.update(action_hints(self, *hints, width=self.app.size.width - 2))


def _choices(file: ConflictFile, hunk: ConflictHunk) -> list[tuple[str, str]]:
    if file.edited is not None:
        return [("edit", "editor"), ("drop_edit", "drop your edit")]
    hints = [("choose('keep')", "keep"), ("choose('take')", "take back")]
    if not file.is_whole:
        hints.append(("choose('both')", "both"))
    if hunk.can_split:
        hints.append(("split", "split"))
    if file.lines is not None:
        hints.append(("edit", "editor"))
    return hints


def _explain(file: ConflictFile, hunk: ConflictHunk) -> list[str]:
    if file.edited is not None:
        if number := file.marker_line():
            return [f"Not settled: line {number} still has a conflict marker. Your edit is kept, to go on with."]
        return ["Settled in the editor."]
    if file.taken is None:
        meaning = "Taking it back deletes the file."
    elif file.kept is None:
        meaning = "Taking it back brings the file back."
    elif file.lines is None:
        meaning = "Its contents are not shown. Keep the whole file, or take its earlier version."
    else:
        meaning = "Keep leaves the - lines. Take back puts the + lines in their place."
    return [meaning, CHOSEN[hunk.choice]]


def _lines(file: ConflictFile, hunk: ConflictHunk) -> list[Line]:
    if file.lines is None or file.edited is not None:
        return []
    first = max(hunk.start - CONTEXT_LINES, 0)
    runs = (
        (" ", first, file.lines[first : hunk.start]),
        ("-", hunk.start, hunk.kept),
        ("+", hunk.start, hunk.taken),
        (" ", hunk.end, file.lines[hunk.end : hunk.end + CONTEXT_LINES]),
    )
    lines = []
    for sign, start, run in runs:
        for number, raw in enumerate(run, start + 1):
            text = raw.decode(errors="replace").removesuffix("\n").removesuffix("\r")
            lines += pieces(Line("code", text, file.path, sign, number))
    return lines
