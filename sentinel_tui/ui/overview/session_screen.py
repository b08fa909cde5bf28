"""A session that another terminal runs: its transcript and spend, live, with its cards, timeline and review."""

import asyncio
from collections.abc import Awaitable, Callable
from typing import ClassVar

from rich.text import Text
from textual.app import ComposeResult
from textual.binding import Binding, BindingType

from sentinel_tui.errors import SessionError
from sentinel_tui.journal import events
from sentinel_tui.overview.watched import WatchedSession
from sentinel_tui.ui.authority.lineage import Lineage
from sentinel_tui.ui.keys import action_hints, key_for
from sentinel_tui.ui.loop.watch_screen import TAB_BINDINGS, WatchScreen
from sentinel_tui.ui.overview.rows import state_text
from sentinel_tui.ui.overview.session_cards import SessionCards
from sentinel_tui.ui.palette import Palette
from sentinel_tui.ui.review.host import ReviewHost
from sentinel_tui.ui.session.tabs import Tabs
from sentinel_tui.ui.spend.limits import cost_text, other_limits
from sentinel_tui.ui.text import line, prose
from sentinel_tui.ui.transcript.view import Transcript
from sentinel_tui.ui.widgets.text_canvas import TextCanvas

TICK_SECONDS = 0.5


class SessionWatchScreen(WatchScreen):
    """It reaches the session only through WatchedSession, so closing it changes nothing."""

    DEFAULT_CSS = """
    SessionWatchScreen #note { height: auto; padding: 0 2; }
    SessionWatchScreen #waiting { height: 1; padding: 0 2; text-wrap: nowrap; text-overflow: ellipsis; }
    """
    BINDINGS: ClassVar[list[BindingType]] = [
        Binding("i", "cards", "answer the cards that wait", id="watch_cards"),
        Binding("t,ctrl+z", "timeline", "the timeline, and undo", id="watch_timeline"),
        Binding("d,f2", "review", "review its changes, and comment on them", id="watch_review"),
        Binding("s", "spend", "what your sessions cost", id="watch_spend"),
        Binding("r", "resume", "carry on here, once it has closed", id="watch_resume"),
        Binding("pageup", "page(-1)", "scroll up", id="watch_page_up"),
        Binding("pagedown", "page(1)", "scroll down", id="watch_page_down"),
        Binding("escape", "latest", "back to the latest", id="watch_latest"),
        Binding("ctrl+o", "expand", "expand or fold output and thinking", id="watch_expand"),
        Binding("f1,question_mark", "help", "this page", id="watch_help"),
        Binding("q", "close_tab", "close this screen; the session goes on", id="watch_quit"),
        *TAB_BINDINGS,
    ]

    def __init__(self, tabs: Tabs, session: WatchedSession, resume: Callable[[], Awaitable[None]]) -> None:
        """`resume` replaces this screen with the ordinary one, and raises SessionError."""
        super().__init__(tabs)
        self.session, self._resume = session, resume
        self.transcript = Transcript(session.workspace)
        self._lineage = Lineage(team=bool(session.options.team))
        self._cards = SessionCards(self, session, self._lineage.asker)
        self._review_host = ReviewHost(self._send_comments, self.transcript.show_call, lambda: session.activity)
        self._tell_timeline: Callable[[events.Event], None] = lambda event: None
        self._meter = session.meter()
        self._note = ""
        self._is_show_due = False
        for event in session.past():
            session.hear(event)
            self._lineage.add(event)
            self.transcript.entries.add(event)
        session.refresh()

    @property
    def tab_activity(self) -> events.Activity:
        return self.session.activity

    def compose(self) -> ComposeResult:
        yield self.bar
        yield TextCanvas("state", lambda palette, width, _: self._state_line(palette, width), "bar")
        yield self.transcript
        yield TextCanvas("note", lambda palette, *_: self._note_text(palette))
        yield TextCanvas("waiting", lambda palette, *_: self._waiting_line(palette))
        yield TextCanvas("hints", lambda _palette, width, _: self._hints(width), "hints")

    def on_mount(self) -> None:
        self._show_soon()
        self.run_worker(self._follow(), group="follow")
        self.set_interval(TICK_SECONDS, self._show)

    def on_screen_resume(self) -> None:
        self._show_soon()

    async def on_unmount(self) -> None:
        await self.session.timeline.close()
        self.session.close()

    def say(self, note: str, *, is_error: bool = False) -> None:
        self._note = note
        self._show_soon()

    async def _follow(self) -> None:
        try:
            await self.session.follow(self._hear)
        except SessionError as error:
            self.say(str(error))

    def _hear(self, event: events.Event) -> None:
        if isinstance(event, events.Metered):
            self._meter = event
        else:
            self.session.hear(event)
            self._lineage.add(event)
            self.transcript.add(event)
        self._tell_timeline(event)
        self._show_soon()

    def _show_soon(self) -> None:
        """Once for a batch of events, so that a card that is already answered never appears."""
        if not self._is_show_due:
            self._is_show_due = True
            self.call_later(self._show)

    def _show(self) -> None:
        session, before, self._is_show_due = self.session, self.session.status, False
        session.refresh()
        if session.status != before:
            self._note = ""
            self._tell_timeline(events.Became(session.activity))
        if not session.status.is_open:
            self.transcript.entries.abandon_open_calls()
            self.transcript.entries.end_background()
            self.transcript.redraw()
        self.query("#note").set(display=bool(self._note) or not session.status.is_open)
        self.query("#waiting").set(display=bool(session.waiting))
        for canvas in self.query(TextCanvas):
            canvas.update()
        self._cards.update(session.waiting)
        self.on_change()

    def _state_line(self, palette: Palette, width: int) -> Text:
        """Whatever does not fit is left out whole."""
        session = self.session
        text = Text.assemble(state_text(session.status.state, palette), "  ", cost_text(self._meter, palette))
        names = [line(each, palette.muted) for each in (session.options.agent or "", f"session {session.id}")]
        for part in (*other_limits(self._meter, palette), *names):
            longer = Text.assemble(text, (" · ", palette.muted), part)
            if longer.cell_len <= width:
                text = longer
        return text

    def _note_text(self, palette: Palette) -> Text:
        if self._note:
            return prose(self._note, palette.error)
        return Text("No terminal has this session open.", palette.muted)

    def _waiting_line(self, palette: Palette) -> Text:
        return line(f"◆ {key_for(self, 'cards')} to answer: {self.session.status.waits_for}", palette.warning)

    def _hints(self, width: int) -> Text:
        hints = [
            ("timeline", "timeline"),
            ("review", "review"),
            ("spend", "spend"),
            ("help", "help"),
            ("page(-1) page(1)", "scroll"),
            ("app.overview", "all sessions"),
        ]
        if not self.session.status.is_open:
            hints.insert(0, ("resume", "carry on here"))
        return action_hints(self, *hints, ("close_tab", "close"), width=width)

    async def _send_comments(self, text: str, typed: str) -> str:
        await asyncio.to_thread(self.session.comment, text, typed)
        self.transcript.follow()
        if self.session.activity == "idle":
            return ""
        return "The agent gets your comments after this turn."

    async def action_resume(self) -> None:
        try:
            await self._resume()
        except SessionError as error:
            self.say(str(error))

    def action_cards(self) -> None:
        self._cards.open()

    def action_timeline(self) -> None:
        from sentinel_tui.ui.timeline.screen import TimelineScreen

        def closed(_: None) -> None:
            self._tell_timeline = lambda event: None

        screen = TimelineScreen(self.session, self.transcript.entries.running_command)
        self._tell_timeline = screen.hear
        self.app.push_screen(screen, closed)

    def action_review(self) -> None:
        from sentinel_tui.ui.review.screen import ReviewScreen

        self.app.push_screen(ReviewScreen(self.session.workspace, self.session.id, self._review_host))

    def action_spend(self) -> None:
        from sentinel_tui.ui.spend.screen import SpendScreen

        self.app.push_screen(SpendScreen(self.session.workspace.journal_file, self._meter))

    def action_page(self, direction: int) -> None:
        self.transcript.page(direction)

    def action_latest(self) -> None:
        self.transcript.follow()

    def action_expand(self) -> None:
        self.transcript.toggle_expanded()
