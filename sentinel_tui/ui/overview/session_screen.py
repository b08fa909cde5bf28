"""A session that another terminal runs, shown live. Its prompts and cards stay with that terminal."""

from collections.abc import Awaitable, Callable
from typing import ClassVar

from rich.text import Text
from textual.app import ComposeResult
from textual.binding import Binding, BindingType

from sentinel_tui.errors import SessionError
from sentinel_tui.journal import events
from sentinel_tui.loop.follower import Follower
from sentinel_tui.overview.status import State, Status, StatusFold
from sentinel_tui.ui.keys import action_hints
from sentinel_tui.ui.loop.watch_screen import TAB_BINDINGS, TabSwitcher, WatchScreen
from sentinel_tui.ui.overview.rows import state_text
from sentinel_tui.ui.palette import Palette
from sentinel_tui.ui.review.host import ReviewHost
from sentinel_tui.ui.spend.limits import cost_text
from sentinel_tui.ui.text import line, prose
from sentinel_tui.ui.transcript.view import Transcript
from sentinel_tui.ui.widgets.text_canvas import TextCanvas
from sentinel_tui.workspace.session_lock import opened_at
from sentinel_tui.workspace.workspace import Workspace

TICK_SECONDS = 0.5
ACTIVITIES: dict[State, events.Activity] = {"waiting": "waiting", "working": "working", "ready": "idle"}


class SessionWatchScreen(WatchScreen):
    """The state, the cost and the transcript, read from the journal."""

    DEFAULT_CSS = "SessionWatchScreen #note { height: auto; padding: 0 2; }"
    BINDINGS: ClassVar[list[BindingType]] = [
        Binding("r", "resume", "carry on here, once its terminal has closed it", id="watch_resume"),
        Binding("d,f2", "review", "review its changes", id="watch_review"),
        Binding("pageup", "page(-1)", "scroll up", id="watch_page_up"),
        Binding("pagedown", "page(1)", "scroll down", id="watch_page_down"),
        Binding("escape", "latest", "back to the latest", id="watch_latest"),
        Binding("ctrl+o", "expand", "expand or fold commands, output and thinking", id="watch_expand"),
        Binding("f1,question_mark", "help", "this page", id="watch_help"),
        Binding("q", "close_tab", "close this screen; the session goes on", id="watch_quit"),
        *TAB_BINDINGS,
    ]

    def __init__(
        self, tabs: TabSwitcher, workspace: Workspace, follower: Follower, resume: Callable[[], Awaitable[None]]
    ) -> None:
        """`resume` replaces this screen with the ordinary one, and raises SessionError."""
        super().__init__(tabs)
        self.workspace, self._follower, self._resume = workspace, follower, resume
        self.transcript = Transcript(workspace)
        self._review_host = ReviewHost(show_call=self.transcript.show_call)
        self._meter = follower.meter()
        self._fold = StatusFold(has_check=False)
        self._note = ""
        for event in follower.past():
            self._fold.add(event)
            self.transcript.entries.add(event)
        self._status = self._read_status()

    @property
    def tab_activity(self) -> events.Activity:
        return ACTIVITIES.get(self._status.state, "stopped")

    def compose(self) -> ComposeResult:
        yield self.bar
        yield TextCanvas("state", lambda palette, *_: self._state_line(palette), "bar")
        yield self.transcript
        yield TextCanvas("note", lambda palette, *_: self._note_text(palette))
        yield TextCanvas("hints", lambda _palette, width, _: self._hints(width), "hints")

    def on_mount(self) -> None:
        self._show()
        self.run_worker(self._follow())
        self.set_interval(TICK_SECONDS, self._show)

    def on_unmount(self) -> None:
        self._follower.close()

    def say(self, note: str, *, is_error: bool = False) -> None:
        self._note = note
        self._show()

    async def _follow(self) -> None:
        try:
            await self._follower.follow(self._hear)
        except SessionError as error:
            self.say(str(error))

    def _hear(self, event: events.Event) -> None:
        if isinstance(event, events.Metered):
            self._meter = event
        else:
            self._fold.add(event)
            self.transcript.add(event)

    def _read_status(self) -> Status:
        return self._fold.status(opened_at(self.workspace, self._follower.id), is_loop_running=False)

    def _show(self) -> None:
        before, self._status = self._status, self._read_status()
        if self._status != before:
            self._note = ""
        if not self._status.is_open:
            self.transcript.entries.abandon_open_calls()
            self.transcript.entries.end_background()
            self.transcript.redraw()
        for canvas in self.query(TextCanvas):
            canvas.update()
        self.on_change()

    def _state_line(self, palette: Palette) -> Text:
        about = line(f" · {self._follower.options.agent} · session {self._follower.id} · read-only", palette.muted)
        return Text.assemble(state_text(self._status.state, palette), "  ", cost_text(self._meter, palette), about)

    def _note_text(self, palette: Palette) -> Text:
        if self._note:
            return prose(self._note, palette.error)
        if self._status.state == "waiting":
            return line(f"Answer in its own terminal: {self._status.waits_for}", palette.warning)
        if self._status.is_open:
            return Text("Another terminal has this session open.", palette.muted)
        return Text("No terminal has this session open.", palette.muted)

    def _hints(self, width: int) -> Text:
        hints = [
            ("review", "review"),
            ("page(-1) page(1)", "scroll"),
            ("app.overview", "all sessions"),
            ("help", "help"),
        ]
        if not self._status.is_open:
            hints.insert(0, ("resume", "carry on here"))
        return action_hints(self, *hints, ("close_tab", "close"), width=width)

    async def action_resume(self) -> None:
        try:
            await self._resume()
        except SessionError as error:
            self.say(str(error))

    def action_review(self) -> None:
        from sentinel_tui.ui.review.screen import ReviewScreen

        self.app.push_screen(ReviewScreen(self.workspace, self._follower.id, self._review_host))

    def action_page(self, direction: int) -> None:
        self.transcript.page(direction)

    def action_latest(self) -> None:
        self.transcript.follow()

    def action_expand(self) -> None:
        self.transcript.toggle_expanded()
