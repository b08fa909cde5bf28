"""One session's widgets: passes its events to them, and the person's messages to it."""

import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from typing import Literal

from textual.app import ComposeResult
from textual.containers import Horizontal, Vertical
from textual.content import Content

from sentinel_tui.errors import SessionError
from sentinel_tui.journal import events
from sentinel_tui.session.session import Session
from sentinel_tui.spend.format import duration
from sentinel_tui.ui.authority.lineage import Lineage
from sentinel_tui.ui.cards.answering import CardKeys
from sentinel_tui.ui.cards.revoking import Revoker
from sentinel_tui.ui.cards.view import CardView
from sentinel_tui.ui.composer.field import Composer, MessageDraft
from sentinel_tui.ui.review.host import ReviewHost
from sentinel_tui.ui.session.hints import Hints, InputState
from sentinel_tui.ui.session.layout import INVITATION, SIDE_BAR_COLUMNS, conversation_columns, has_room_for_side_bar
from sentinel_tui.ui.session.prompting import PromptHelper
from sentinel_tui.ui.session.sending import Outbox
from sentinel_tui.ui.session.servers import ServerLine
from sentinel_tui.ui.session.side_bar import SideBar
from sentinel_tui.ui.session.status import StatusLine
from sentinel_tui.ui.session.todos import TodoPanel
from sentinel_tui.ui.session.waiting import WaitingMessages
from sentinel_tui.ui.text import line
from sentinel_tui.ui.transcript.view import Transcript

ROWS_BESIDE_A_CARD = 8
"""The status line, the hints, the composer at its tallest beside a card, and a row of transcript."""


class SessionView(Vertical):
    """The status line, transcript, card, composer and side bar of one session."""

    def __init__(
        self,
        session: Session,
        past: Sequence[events.Event],
        prompt: str | None,
        *,
        scripted: bool,
        show_help: Callable[[], None],
    ) -> None:
        """`past` has the session's earlier events, and `prompt` is sent as soon as it starts."""
        super().__init__()
        self.session = session
        options, meter = session.options, session.meter()
        self.status = StatusLine(options.agent or "", options.model or "", meter, scripted=scripted)
        self.status.is_planning = session.planning.is_on
        self.lineage = Lineage(team=bool(options.team))
        self.transcript = Transcript(session.workspace, session.journal.blank)
        self.card, self.composer = CardView(self.lineage.asker), Composer()
        self.side_bar = SideBar(meter, self.lineage)
        self.revoker = Revoker(session.ledger_watch)
        self.servers = ServerLine(session.commands.sandbox)
        self.todos = TodoPanel()
        self.waiting = WaitingMessages()
        self.hints = Hints()
        self.answering = CardKeys(self.composer, self.card.body, session.answer, self._show_keys)
        self.prompting = PromptHelper(
            session, self.composer, self.answering, warn=partial(self.tell, "warning"), show_help=show_help
        )
        self.outbox = Outbox(
            session, self.composer, warn=partial(self.tell, "warning"), inform=partial(self.tell, "info")
        )
        self.review_host = ReviewHost(self._send_comments, self.transcript.show_call, lambda: session.activity)
        self._past = past
        self._first_prompt = prompt
        self._side_bar_wanted: bool | None = None
        self._busy_since: float | None = None
        self._title = ""

    @property
    def is_busy(self) -> bool:
        return self.session.activity in ("working", "waiting")

    def compose(self) -> ComposeResult:
        yield self.status
        with Horizontal():
            with Vertical(id="conversation"):
                yield self.transcript
                yield self.waiting
                yield self.todos
                yield self.servers
                yield self.revoker
                yield self.card
                yield self.prompting.menu
                yield self.composer
            yield self.side_bar
        yield self.hints

    def on_mount(self) -> None:
        for event in self._past:
            self._record(event)
            if isinstance(event, events.ContextMeasured):
                self.status.hear(event)
        self._past = ()
        self.transcript.entries.abandon_open_calls()
        self.transcript.entries.end_background()
        options = self.session.options
        self.lineage.reopen(is_stated=options.write is not None or options.exec is not None)
        if not self.transcript.entries.all:
            self.tell("info", f"Working in {self.session.workspace.root}")
        self.session.subscribe(self._on_session_event)
        self.session.timeline.progress.append(self.status.show_progress)
        self.app.theme_changed_signal.subscribe(self, lambda _: self._show_keys())
        self.set_interval(1, self._show_title)
        self.side_bar.styles.width = SIDE_BAR_COLUMNS
        self._fit(self.app.size.width)
        self.screen.set_focus(self.composer)
        # Through the app, which is busy until this screen is up: the agent's imports would hold up its painting.
        self.app.call_later(self.call_after_refresh, self._start)

    def _start(self) -> None:
        self.app.run_worker(self.session.start())
        self._send_first_prompt()

    def _send_first_prompt(self) -> None:
        prompt = self._first_prompt
        if prompt:
            self._first_prompt = None
            self.outbox.send(MessageDraft(prompt, prompt))
            self._show_sent()

    def tell(self, level: Literal["info", "warning", "error"], text: str) -> None:
        """A note from the app itself, which is not journalled."""
        self.transcript.add(events.Noticed(level, text))
        self.transcript.follow()

    @contextmanager
    def showing_errors(self) -> Iterator[None]:
        """Turns a SessionError into a note in the transcript."""
        try:
            yield
        except SessionError as error:
            self.tell("error", str(error))

    def _record(self, event: events.Event) -> None:
        self.transcript.add(event)
        self.lineage.add(event)
        self.side_bar.add(event)
        self.todos.hear(event)

    def _on_session_event(self, event: events.Event) -> None:
        if not self.composer.is_running:
            return
        self._record(event)
        self.revoker.hear(event)
        self.servers.hear(event)
        self.status.hear(event)
        if not self.is_busy:
            self._busy_since = None
        elif self._busy_since is None:
            self._busy_since = time.monotonic()
        match event:
            case events.Asked():
                self.answering.add(event.card)
            case events.Answered():
                self.answering.remove(event.card)
            case events.Prompted() | events.Interjected() | events.PlanModeSet() | events.Became():
                self._show_keys()
            case events.Started() | events.TurnEnded():
                self.run_worker(self.prompting.list_agent_commands(), group="commands", exclusive=True)

    async def on_composer_submitted(self, event: Composer.Submitted) -> None:
        await self._submit(event.draft, steers=True)

    async def queue_message(self) -> None:
        """Sends what is in the composer once the turn that runs has ended."""
        if self.composer.text.strip() and not self.answering.writing_for:
            await self._submit(self.composer.take(), steers=False)

    async def _submit(self, draft: MessageDraft, *, steers: bool) -> None:
        self._send_first_prompt()
        if not await self.prompting.handles(draft):
            # An agent runs a slash command only at the start of a turn.
            await self.outbox.send_with_images(draft, steers=steers and not self.prompting.is_agent_command(draft))
            self._show_sent()
        elif draft.is_shell_command:
            self._show_sent()
        self.answering.offer()

    async def _send_comments(self, text: str, typed: str) -> str:
        self.outbox.send(MessageDraft.pasted(text), typed=typed)
        self._show_sent()
        return ""

    def _show_sent(self) -> None:
        self.transcript.follow()
        self._show_keys()

    def unsent(self) -> list[MessageDraft]:
        """What the person wrote and has not sent, also where a card's text has taken the composer over."""
        return [draft for draft in (self.answering.set_aside, self.composer.draft) if draft.text.strip()]

    def interrupt(self) -> None:
        """Messages that the agent never got go back to the composer."""
        self.outbox.give_back()
        self.session.interrupt()
        self._show_keys()

    def page(self, direction: int) -> None:
        """Scrolls a card that has more that way, and otherwise the transcript."""
        body, before = self.card.body, self.card.body.top
        if self.card.display:
            body.page(direction)
        if body.top == before:
            self.transcript.page(direction)
        if self.answering.stance == "arming":
            self.answering.disarm()

    def toggle_side_bar(self) -> None:
        self._side_bar_wanted = not self.side_bar.display
        self._fit(self.size.width)

    def on_text_area_selection_changed(self) -> None:
        self._show_hints()

    on_text_area_changed = on_suggestions_loaded = on_text_area_selection_changed

    def on_card_view_clicked(self, event: CardView.Clicked) -> None:
        self.answering.click(event.card, event.key)

    def on_descendant_focus(self) -> None:
        self.answering.disarm()

    def on_resize(self) -> None:
        self._fit(self.size.width)

    def _fit(self, width: int) -> None:
        wanted = self._side_bar_wanted
        if wanted is None:
            wanted = has_room_for_side_bar(width)
        self.side_bar.display = wanted
        margin, _ = conversation_columns(width, has_side_bar=self.side_bar.display)
        self.query_one("#conversation").styles.padding = (0, margin)
        self.hints.styles.padding = (0, 2, 0, margin + 2)
        self._show_keys()

    def _show_keys(self) -> None:
        """Redraws what depends on whether keys go to the card or to the composer."""
        answering, composer = self.answering, self.composer
        _, width = conversation_columns(self.size.width, has_side_bar=self.side_bar.display)
        strips = sum(each.display for each in (self.todos, self.servers, self.revoker))
        rows = min(self.size.height - ROWS_BESIDE_A_CARD - strips, self.size.height * 2 // 3)
        self.card.show(
            answering.card,
            answering.stance,
            waiting=len(answering.cards),
            width=width,
            rows=rows,
            behind=answering.cards[1:],
            shows_all=answering.shows_all,
            ticked=answering.ticked,
        )
        self.todos.fit(self.size.height, has_card=answering.card is not None)
        on_card = answering.stance in ("arming", "armed")
        composer.set_class(on_card, "resting")
        composer.set_class(answering.card is not None, "beside-card")
        self.waiting.show([] if answering.card else [prompt.text for prompt in self.outbox.waiting()])
        if answering.writing_for:
            composer.placeholder = "Your words go to the agent"
        elif on_card:
            composer.placeholder = "Tab to type a message"
        elif self.is_busy:
            composer.placeholder = "Tell the agent something, for its next step"
        elif self.session.planning.is_on:
            composer.placeholder = "Say what to plan. Nothing changes until you approve"
        else:
            composer.placeholder = INVITATION
        self._show_title()
        self._show_hints()

    def _show_title(self) -> None:
        """The composer's top edge says what the text is for, or else how long the agent has worked and what waits."""
        if self.answering.writing_for:
            title = line(self.answering.writing_for.label).plain
        else:
            title = " · ".join(part for part in (self._working_time(), self.outbox.summary()) if part)
        if title != self._title:
            self._title = title
            self.composer.border_title = Content(title) if title else None

    def _working_time(self) -> str:
        if self._busy_since is None or self.session.activity != "working":
            return ""
        return f"Working {duration(time.monotonic() - self._busy_since)}"

    def _show_hints(self) -> None:
        if not self.composer.is_attached:
            return
        self.prompting.follow()
        note = None
        is_shell_command = self.composer.text.startswith("!") and self.composer.draft.is_shell_command
        if is_shell_command and not self.answering.writing_for:
            note = "runs as you, outside the sandbox"
        elif self.composer.has_pasted:
            note = "pasted text grants nothing"
        if note != self.composer.border_subtitle:
            self.composer.border_subtitle = note
        state = InputState(
            has_card=self.answering.card is not None,
            stance=self.answering.stance,
            is_menu_open=self.prompting.menu.display,
            has_text=bool(self.composer.text),
            is_busy=self.is_busy,
            is_shell_command=is_shell_command,
        )
        self.hints.show(state, self.size.width)
