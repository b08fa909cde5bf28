"""The review screen: its keys, its bar and its hints. It needs no live session."""

from collections.abc import Awaitable
from dataclasses import replace
from time import monotonic
from typing import ClassVar

from rich.text import Text
from textual.app import ComposeResult
from textual.binding import BindingType
from textual.screen import ModalScreen

from sentinel_tui.checkpoints.hunks import LAST_TURN
from sentinel_tui.errors import SessionError
from sentinel_tui.review.scopes import ScopeName
from sentinel_tui.ui.keys import action_hints, key_for
from sentinel_tui.ui.palette import Palette
from sentinel_tui.ui.review import wording
from sentinel_tui.ui.review.actions import ReviewActions
from sentinel_tui.ui.review.bindings import KEYS
from sentinel_tui.ui.review.host import Place, ReviewHost
from sentinel_tui.ui.review.state import ReviewState
from sentinel_tui.ui.review.view import ReviewView
from sentinel_tui.ui.text import count, line, prose
from sentinel_tui.ui.widgets.text_canvas import TextCanvas
from sentinel_tui.workspace.workspace import Workspace

TICK_SECONDS = 1.0
NOTE_SECONDS = 6


class ReviewScreen(ModalScreen[None]):
    """One session's changes, hunk by hunk."""

    AUTO_FOCUS = ""
    DEFAULT_CSS = "ReviewScreen #note { height: auto; max-height: 4; padding: 0 2; }"
    # With priority each key is handled before the next is read, so words typed just after `c` reach the comment.
    BINDINGS: ClassVar[list[BindingType]] = [replace(each, priority=True) for each in KEYS]

    def __init__(self, workspace: Workspace, session: str, host: ReviewHost) -> None:
        super().__init__()
        self.state, self._host = ReviewState(workspace, session), host
        self.view = ReviewView(self.state, self._show, self._fail)
        self._actions = ReviewActions(self.view, host, self._say)
        self._note, self._note_is_error, self._noted_at = "", False, 0.0
        self._bar = TextCanvas("scopes", lambda palette, width, _: self._bar_text(palette, width), "bar")
        self._notes = TextCanvas("note", lambda palette, *_: self._note_text(palette))
        self._hints = TextCanvas("keys", lambda _palette, width, _: self._hints_text(width), "hints")
        self._notes.display = False

    def compose(self) -> ComposeResult:
        yield from (self._bar, self.view, self._notes, self._hints)

    def on_mount(self) -> None:
        place, self._host.left_at = self._host.left_at, None
        if place:
            self.state.scope, self.state.turn = place.scope, place.turn
        self.view.load(place=place)
        self.set_interval(TICK_SECONDS, lambda: self.run_worker(self._tick(), group="tick", exclusive=True))

    def on_unmount(self) -> None:
        self.state.close()

    async def _tick(self) -> None:
        if monotonic() > self._noted_at + NOTE_SECONDS:
            self._note = ""
        with self.view.showing_errors():
            await self.state.check_for_changes()
        self._show()

    def _say(self, note: str) -> None:
        self._note, self._note_is_error, self._noted_at = note, False, monotonic()
        self._show()

    def _fail(self, problem: str) -> None:
        self._note, self._note_is_error, self._noted_at = problem, True, monotonic()
        self._show()

    def _show(self) -> None:
        self._notes.display = bool(self._note or self.state.is_stale or self._host.activity() == "waiting")
        for canvas in (self._bar, self._notes, self._hints):
            canvas.update()

    def _bar_text(self, palette: Palette, width: int) -> Text:
        keys = {name: key_for(self, f"scope('{name}')") for name in wording.SCOPES}
        return wording.scope_bar(self.state, keys, palette, width)

    def _note_text(self, palette: Palette) -> Text:
        if self._note:
            return prose(self._note, palette.error if self._note_is_error else palette.accent)
        if self._host.activity() == "waiting":
            return line(f"◆ a card waits for you: {key_for(self, 'close')}", f"bold {palette.warning}")
        return line(
            f"Files have changed since this was read: {key_for(self, 'reload')} reads them again", palette.accent
        )

    def _hints_text(self, width: int) -> Text:
        hints = [("help", "keys")]
        if self.state.comments:
            hints.append(("send", f"send {count(len(self.state.comments), 'comment')}"))
        if self.state.to_commit:
            hints.append(("commit", f"commit {count(len(self.state.to_commit), 'hunk')}"))
        hints += [("hunk(1)", "next"), ("mark(False)", "reviewed"), ("comment", "comment"), ("revert(False)", "revert")]
        hints += [("file(-1) file(1)", "file"), ("range", "range"), ("transcript", "transcript"), ("edit", "edit")]
        return action_hints(self, *hints, ("choose(False)", "to commit"), ("close", "back"), width=width)

    async def _attempt(self, action: Awaitable[None]) -> None:
        with self.view.showing_errors():
            await action
        self.view.redraw()

    def action_step(self, rows: int) -> None:
        self.view.pane.step(rows)

    def action_page(self, direction: int) -> None:
        self.view.pane.page(direction)

    def action_edge(self, direction: int) -> None:
        self.view.pane.step(direction * self.view.pane.block_count())

    async def action_hunk(self, by: int) -> None:
        await self.view.step_hunk(by)

    async def action_file(self, by: int) -> None:
        await self.view.show_file(self.view.list.cursor + by)

    def action_find(self) -> None:
        from sentinel_tui.ui.widgets.picker import Picker

        files = self.state.files

        async def show(row: int | None) -> None:
            if row is not None and files[row] in self.state.files:
                await self.view.show_file(self.state.files.index(files[row]))

        self.app.push_screen(Picker("Files", [line(each.path) for each in files]), show)

    async def action_unfold(self) -> None:
        if self.view.file:
            self.state.unfolded ^= {self.view.file.path}
            await self.view.show_file(self.view.list.cursor, stays=True)

    def action_range(self) -> None:
        self.view.pane.set_range(is_on=not self.view.pane.has_range)

    def action_extend(self, rows: int) -> None:
        self.view.pane.set_range(is_on=True)
        self.view.pane.step(rows)

    async def action_mark(self, of_file: bool) -> None:
        await self._attempt(self._actions.mark(of_file=of_file))

    async def action_revert(self, of_file: bool) -> None:
        await self._attempt(self._actions.revert(of_file=of_file))

    async def action_choose(self, of_file: bool) -> None:
        await self._attempt(self._actions.choose_to_commit(of_file=of_file))

    async def action_commit(self) -> None:
        await self._attempt(self._actions.commit())

    async def action_comment(self) -> None:
        await self._attempt(self._actions.comment())

    async def action_drop_comment(self) -> None:
        await self._attempt(self._actions.drop_comment())

    def action_drop_all_comments(self) -> None:
        with self.view.showing_errors():
            self._actions.drop_all_comments()

    def action_send(self) -> None:
        def leave(sentence: str) -> None:
            if sentence:
                self.app.notify(prose(sentence).plain, markup=False)
            self.run_worker(self._leave())

        with self.view.showing_errors():
            self._actions.send(leave)

    def action_edit(self) -> None:
        # In a worker, so that the app goes on handling its sessions' events.
        if not any(worker.group == "editor" for worker in self.workers):
            self.run_worker(self._actions.edit(), group="editor")

    def action_transcript(self) -> None:
        with self.view.showing_errors():
            hunk = self._actions.hunk
            author = hunk.author
            if not author.step:
                raise SessionError("No step of an agent made this hunk.")
            if author.session != self.state.session:
                raise SessionError(f"That step is in a transcript that is not open here: sentinel log {author.session}")
            if not self._host.show_call(author.step):
                raise SessionError("That step is not in the transcript.")
            self._host.left_at = Place(self.state.scope, self.state.turn, hunk.path, hunk.id)
            self.dismiss()

    def action_scope(self, name: ScopeName) -> None:
        self.state.scope, self.state.turn = name, LAST_TURN
        self.view.load()

    def action_turn(self, by: int) -> None:
        if self.state.step_turn(by):
            self.view.load()

    def action_own_edits(self) -> None:
        self.state.with_person = not self.state.with_person
        self.view.load(stays=True)

    def action_layout(self) -> None:
        self.view.pane.toggle_layout()

    def action_file_list(self) -> None:
        self.view.list.display = not self.view.list.display

    def action_reload(self) -> None:
        self.view.load(stays=True)

    def action_help(self) -> None:
        from sentinel_tui.ui.widgets.help import HelpScreen

        self.app.push_screen(HelpScreen.of(self))

    async def action_close(self) -> None:
        if self.view.pane.has_range:
            self.view.pane.set_range(is_on=False)
        else:
            await self._leave()

    async def _leave(self) -> None:
        try:
            await self.state.finish()
        except SessionError as error:
            self.app.notify(prose(str(error)).plain, severity="error", markup=False)
        if self.is_active:
            self.dismiss()
