"""One loop on screen. It sees and steers the run only through Remote, so closing it changes nothing."""

import asyncio
from collections.abc import Awaitable, Callable
from functools import partial
from typing import ClassVar

from rich.text import Text
from textual.app import ComposeResult
from textual.binding import Binding, BindingType
from textual.containers import Horizontal
from textual.content import Content

from sentinel_tui.errors import SessionError
from sentinel_tui.journal import events
from sentinel_tui.journal.options import Options
from sentinel_tui.loop.remote import Remote, start_detached
from sentinel_tui.session.alerts import alert
from sentinel_tui.spend.wording import Wording
from sentinel_tui.ui.authority.lineage import Lineage
from sentinel_tui.ui.keys import action_hints, key_for
from sentinel_tui.ui.loop import dashboard
from sentinel_tui.ui.loop.activity import ActivityPane
from sentinel_tui.ui.loop.card_dialog import CardDialog, confirm
from sentinel_tui.ui.loop.plot import plot
from sentinel_tui.ui.loop.rounds import round_page, round_rows, summary_page
from sentinel_tui.ui.loop.status import LoopStatus
from sentinel_tui.ui.loop.watch_screen import TAB_BINDINGS, WatchScreen
from sentinel_tui.ui.palette import Palette, palette_of
from sentinel_tui.ui.review.host import ReviewHost, loop_sender
from sentinel_tui.ui.session.tabs import Tabs
from sentinel_tui.ui.text import line, prose
from sentinel_tui.ui.widgets.text_canvas import TextCanvas
from sentinel_tui.workspace.workspace import Workspace

TICK_SECONDS = 1.0
FRAME_SECONDS = 0.05


class LoopScreen(WatchScreen):
    """The dashboard of one loop, with the keys that steer it."""

    BINDINGS: ClassVar[list[BindingType]] = [
        Binding("p", "pause", "pause", id="loop_pause"),
        Binding("r", "resume", "resume, or run an ended loop on", id="loop_resume"),
        Binding("s", "stop", "stop at a checkpoint", id="loop_stop"),
        Binding("b", "raise", "raise the limits", id="loop_raise"),
        Binding("t", "take_over", "take over by hand, in the same session", id="loop_take_over"),
        Binding("i", "inbox", "answer the questions in the inbox", id="loop_inbox"),
        Binding("d,f2", "review", "review its changes, and comment on them", id="loop_review"),
        Binding("down", "choose(-1)", "an older round, with its check's output", id="loop_down"),
        Binding("up", "choose(1)", "a newer round", id="loop_up"),
        Binding("escape", "latest", "back to the latest", id="loop_latest"),
        Binding("tab", "switch", "once it has ended: summary or transcript", id="loop_switch"),
        Binding("pageup", "page(-1)", "scroll up", id="loop_page_up"),
        Binding("pagedown", "page(1)", "scroll down", id="loop_page_down"),
        Binding("ctrl+o", "expand", "expand or fold commands, output and thinking", id="loop_expand"),
        Binding("f1,question_mark", "help", "this page", id="loop_help"),
        Binding("q", "close_tab", "close this screen; the loop goes on", id="loop_quit"),
        *TAB_BINDINGS,
    ]

    def __init__(
        self, tabs: Tabs, workspace: Workspace, remote: Remote, open_session: Callable[[], Awaitable[None]]
    ) -> None:
        """`open_session` replaces this screen with the ordinary one, and raises SessionError."""
        super().__init__(tabs)
        self.workspace, self.remote, self._open_session = workspace, remote, open_session
        self.progress, self.activity = LoopStatus(remote.meter()), ActivityPane(workspace)
        self.lineage = Lineage(team=bool(remote.options.team))
        self._review_host = ReviewHost(loop_sender(workspace, remote.id), self._show_call)
        self.chosen: int | None = None
        self._sending = asyncio.Lock()
        self._wants_summary = True
        self._note, self._note_is_error = "", False
        self._inbox: CardDialog | None = None
        self._frame_due = self._is_changing_hands = False
        # In this order, a run that ends meanwhile is not taken for a killed one.
        self._was_running = remote.is_running()
        for event in remote.past():
            self._record(event)
        self.progress.is_alive = self._was_running

    @property
    def tab_activity(self) -> events.Activity:
        if self.progress.is_over:
            return "stopped"
        if self.progress.inbox or self.progress.is_at_limit:
            return "waiting"
        return "working"

    def on_unmount(self) -> None:
        self.remote.close()

    def parting_words(self) -> list[str]:
        if self.progress.end:
            return self.progress.summary.split("\n")
        if self.progress.is_over or self.progress.is_at_limit:
            return []
        return [f"The loop goes on. To see it again: sentinel watch {self.remote.id}"]

    def compose(self) -> ComposeResult:
        progress, rounds = self.progress, self.progress.rounds
        yield self.bar
        yield TextCanvas(
            "state", lambda pal, width, _: dashboard.state_line(progress, self.remote.id, pal, width), "bar"
        )
        yield TextCanvas("brief", lambda palette, width, _: dashboard.brief(progress, palette, width))
        with Horizontal(id="instruments"):
            yield TextCanvas("gauges", lambda palette, width, _: dashboard.gauges(progress, palette, width))
            yield TextCanvas("plot", lambda *frame: plot(rounds, self.chosen, *frame))
        yield TextCanvas("pace", lambda palette, *_: dashboard.pace(progress, palette))
        with Horizontal(id="work"):
            listing = TextCanvas("rounds", lambda *frame: round_rows(rounds, self.chosen, *frame))
            yield listing
            listing.border_title = Content(f"Rounds: {key_for(self, 'choose(-1)', 'choose(1)')} show a check's output")
            yield self.activity
        yield TextCanvas("note", lambda palette, *_: self._note_text(palette))
        yield TextCanvas("inbox", lambda palette, *_: dashboard.inbox_line(progress, palette, key_for(self, "inbox")))
        yield TextCanvas("hints", lambda _palette, width, _: self._hints(width), "hints")

    def on_mount(self) -> None:
        self._show()
        self.run_worker(self._attempt(partial(self.remote.follow, self._hear)), group="follow")
        self.set_interval(TICK_SECONDS, self._tick)

    def _record(self, event: events.Event) -> None:
        self.progress.add(event)
        self.lineage.add(event)
        if self.progress.end:
            self.activity.add(event, None)
        else:
            self.activity.add(event, self.progress.round)

    def _hear(self, event: events.Event) -> None:
        self._record(event)
        match event:
            case events.Parked():
                self._alert("has a question", event.card.subject)
                if self._inbox:
                    self._inbox.answering.add(self.progress.inbox[event.id])
            case events.Unparked() if self._inbox:
                self._inbox.answering.remove(event.id)
            case events.LoopPaused() if self.progress.is_at_limit:
                self._alert("is paused", event.why)
            case events.LoopEnded():
                self._alert(f"ended: {self.progress.state}", event.summary)
                self.chosen, self._wants_summary = None, True
            case events.LoopStarted():
                self._was_running = True
        if isinstance(event, events.LoopStarted | events.LoopPaused | events.LoopResumed | events.LoopEnded):
            self._note = ""
        if not self._frame_due:
            self._frame_due = True
            self.set_timer(FRAME_SECONDS, self._show)

    def _tick(self) -> None:
        if self.progress.is_over:
            return
        is_running = self.remote.is_running()
        # One tick's grace lets the last events of a run that ended well arrive.
        if not (is_running or self._was_running):
            self.progress.is_alive, self._note = False, ""
            self._alert("was killed", "Its process is gone, and left no summary.")
            self._show()
        self._was_running = is_running
        for widget in self.query("#gauges, #pace").results(TextCanvas):
            widget.update()

    def _alert(self, what: str, text: str) -> None:
        self.app.bell()
        alert(f"Sentinel's loop {what}", text, self.workspace.environment, bell=False)

    def _show(self) -> None:
        progress, activity, self._frame_due = self.progress, self.activity, False
        switch = key_for(self, "switch")
        self.set_class(progress.end is not None, "ended")
        if progress.is_over:
            activity.transcript.entries.abandon_open_calls()
        if self.chosen is not None:
            ended = progress.rounds[self.chosen]
            title = f"Round {ended.round:,}: {key_for(self, 'latest')} goes back"
            activity.show(title, round_page(ended, palette_of(self)))
        elif progress.end and self._wants_summary:
            activity.show(f"Summary: {switch} for the transcript", summary_page(progress.end, len(progress.inbox)))
        elif progress.end:
            activity.show(f"Transcript: {switch} for the summary", None)
        else:
            activity.show("The agent", None)
        activity.transcript.redraw()
        # A timer can fire while the screen closes, once its widgets have gone.
        self.query("#inbox").set(display=bool(progress.inbox))
        self.query("#note").set(display=bool(self._note))
        for widget in self.query(TextCanvas):
            widget.update()
        self.on_change()

    def _note_text(self, palette: Palette) -> Text:
        if self._note_is_error:
            return prose(self._note, palette.error)
        return line(self._note, palette.accent)

    def _hints(self, width: int) -> Text:
        hints: list[tuple[str, str]]
        if self.progress.state == "done":
            hints = []
        elif self.progress.is_over:
            hints = [("resume", "run on")]
        elif self.progress.is_at_limit:
            hints = [("raise", "raise limits and go on"), ("stop", "stop")]
        elif self.progress.pause:
            hints = [("resume", "resume"), ("stop", "stop"), ("raise", "raise limits")]
        else:
            hints = [("pause", "pause"), ("stop", "stop"), ("raise", "raise limits")]
        more = [("help", "help"), ("review", "review"), ("inbox", "inbox"), ("page(-1) page(1)", "scroll")]
        leave = "close"
        if self.progress.is_at_limit and not self.progress.is_over:
            leave = "end the run"
        return action_hints(self, *hints, ("take_over", "take over"), *more, ("close_tab", leave), width=width)

    def say(self, note: str, *, is_error: bool = False) -> None:
        self._note, self._note_is_error = note, is_error
        self._show()

    def _order(self, order: Callable[[], object], note: str = "") -> None:
        """Sends an order in a thread, since the journal may be locked. The lock keeps orders in sequence."""

        async def send() -> None:
            async with self._sending:
                await asyncio.to_thread(order)

        self.say(note)
        self.app.run_worker(self._attempt(send))

    async def _attempt(self, work: Callable[[], Awaitable[object]]) -> None:
        try:
            await work()
        except SessionError as error:
            self.say(str(error), is_error=True)

    def _change_hands(self, work: Callable[[], Awaitable[object]], note: str) -> None:
        if not self._is_changing_hands:
            self._is_changing_hands = True
            self.say(note)
            self.run_worker(self._hand_over(work))

    async def _hand_over(self, work: Callable[[], Awaitable[object]]) -> None:
        await self._attempt(work)
        self._is_changing_hands = False

    def action_pause(self) -> None:
        if not self.progress.is_over and not (self.progress.pause and self.progress.pause.until is None):
            self._order(self.remote.pause, "Pausing.")

    def action_resume(self) -> None:
        if not self.progress.is_over:
            self._order(self.remote.resume)
        elif self.progress.state != "done":
            self._offer_to_run_on()

    def _offer_to_run_on(self) -> None:
        higher = self.progress.higher_limits

        def start() -> None:
            if higher:
                self.remote.raise_for_next_run()
            start_detached(self.workspace, Options(), None, self.remote.id)

        meaning, yes = "It goes on in a process of its own, with what is left of its limits.", "run on"
        if higher:
            meaning = "It ended at a limit, so that is raised. It goes on in a process of its own."
            yes = f"raise to {Wording(turn='round').amounts(higher)} and run on"
        begin = partial(self._change_hands, partial(asyncio.to_thread, start), "Starting.")
        confirm(self, "Run this loop on?", meaning, yes, begin)

    def action_stop(self) -> None:
        if not self.progress.is_over:
            meaning = "It stops at a checkpoint and keeps its changes. You can run it on later."
            confirm(self, "Stop this loop?", meaning, "stop", partial(self._order, self.remote.stop, "Stopping."))

    def action_raise(self) -> None:
        if not self.progress.is_over:
            offer = self.remote.next_raise()
            higher = offer or "twice the nearest limit"
            which = "the nearest limit"
            if self.progress.is_at_limit:
                which = "each limit that stopped it"
            order = partial(self._order, partial(self.remote.raise_limits, offer))
            confirm(self, "Raise the limits?", f"It raises {which}.", f"raise to {higher}", order)

    def action_take_over(self) -> None:
        take = partial(self._change_hands, self._take_over, "Stopping the loop, then opening its session.")
        if self.progress.is_over:
            take()
        else:
            meaning = "The loop stops at a checkpoint, and its session opens here for you to carry on."
            confirm(self, "Take over by hand?", meaning, "take over", take)

    async def _take_over(self) -> None:
        await self.remote.release()
        while self.app.screen is not self:
            await self.app.pop_screen()
        await self._open_session()

    def action_inbox(self) -> None:
        def answer(parked: str, value: str, text: str) -> None:
            self._order(partial(self.remote.answer, parked, value, text))

        if self.progress.inbox:
            self._inbox = CardDialog(self.progress.inbox.values(), answer, self.lineage.asker)
            self.app.push_screen(self._inbox, lambda _: setattr(self, "_inbox", None))

    def action_review(self) -> None:
        from sentinel_tui.ui.review.screen import ReviewScreen

        self.app.push_screen(ReviewScreen(self.workspace, self.remote.id, self._review_host))

    def _show_call(self, step: str) -> bool:
        self.chosen, self._wants_summary = None, False
        self._show()
        return self.activity.transcript.show_call(step)

    def action_choose(self, step: int) -> None:
        count = len(self.progress.rounds)
        if self.chosen is None:
            current = count
        else:
            current = self.chosen
        place = max(current + step, 0)
        if place < count:
            self.chosen = place
        else:
            self.chosen = None
        self._show()

    def action_latest(self) -> None:
        self.chosen = None
        self.activity.transcript.follow()
        self.say("")

    def action_switch(self) -> None:
        self.chosen, self._wants_summary = None, not self._wants_summary
        self._show()

    def action_page(self, direction: int) -> None:
        self.activity.in_sight.page(direction)

    def action_expand(self) -> None:
        self.activity.transcript.toggle_expanded()
