"""One session on screen: passes its events to the widgets, and the person's keys to the session."""

from time import monotonic
from typing import ClassVar

from textual.app import ComposeResult
from textual.binding import Binding, BindingType
from textual.containers import Horizontal, Vertical
from textual.content import Content
from textual.widgets import Static

from sentinel_tui.session import events
from sentinel_tui.session.supervisor import LONGEST_PROMPT, Session
from sentinel_tui.ui.authority.lineage import Lineage
from sentinel_tui.ui.authority.panel import AuthorityScreen
from sentinel_tui.ui.cards.answering import Answering
from sentinel_tui.ui.cards.revoking import Revoker
from sentinel_tui.ui.cards.view import CardView
from sentinel_tui.ui.composer.field import Composer, Draft
from sentinel_tui.ui.palette import palette_of
from sentinel_tui.ui.session.prompting import Prompting
from sentinel_tui.ui.session.side_bar import SideBar
from sentinel_tui.ui.session.status import StatusLine
from sentinel_tui.ui.text import count, keys, line
from sentinel_tui.ui.transcript.view import Transcript
from sentinel_tui.ui.widgets.help import HelpScreen, key_for, session_keys

DOUBLE_ESCAPE_SECONDS = 0.7
SIDE_BAR_FROM_COLUMNS = 110
SIDE_BAR_COLUMNS = 38
WIDEST_CONVERSATION = 140
ROWS_BESIDE_A_CARD = 8
"""The status line, the hints, the composer at its tallest beside a card, and a row of transcript."""


class SessionView(Vertical):
    BINDINGS: ClassVar[list[BindingType]] = [
        Binding("escape", "interrupt", "interrupt; twice when idle, open the timeline", id="interrupt"),
        Binding("ctrl+z", "timeline", priority=True, id="timeline"),
        Binding("ctrl+l", "ledger", priority=True, id="ledger"),
        Binding("ctrl+t", "authority", priority=True, id="authority"),
        Binding("ctrl+o", "expand", priority=True, id="expand"),
        Binding("ctrl+b", "side_bar", priority=True, id="side_bar"),
        Binding("ctrl+f", "search", priority=True, id="search"),
        Binding("ctrl+y", "copy_reply", priority=True, id="copy_reply"),
        Binding("pageup", "page(-1)", "scroll up the card, or else the transcript", priority=True, id="page_up"),
        Binding("pagedown", "page(1)", "scroll down", priority=True, id="page_down"),
        Binding("ctrl+end", "latest", "jump to the latest", priority=True, id="latest"),
        Binding("f8", "revoke", priority=True, id="revoke"),
        Binding("ctrl+p", "palette", "the command palette", priority=True, id="palette"),
        Binding("ctrl+r", "history", priority=True, id="history"),
        Binding("ctrl+g", "editor", priority=True, id="editor"),
        Binding("f1", "help", priority=True, id="help"),
    ]

    def __init__(self, session: Session, prompt: str | None = None, *, scripted: bool = False) -> None:
        super().__init__()
        self.session = session
        options, meter = session.options, session.meter()
        self.status = StatusLine(options.agent or "", options.model or "", meter, scripted=scripted)
        self.lineage = Lineage(team=bool(options.team))
        self.transcript, self.card, self.composer = Transcript(), CardView(self.lineage.asker), Composer()
        self.first_options = options
        """Before any limit was raised."""
        self.side_bar = SideBar(meter, self.lineage)
        self.revoker = Revoker(session.ledger_watch)
        self.hints = Static(classes="hints")
        self.answering = Answering(self.composer, self.card.body, session.answer, self._show_keys)
        self.prompting = Prompting(self)
        self._first_prompt = prompt
        self._queued: list[Draft] = []
        self._side_bar_wanted: bool | None = None
        self._commands: dict[str, str] = {}
        """Those that run now, by call."""
        self._second_escape_by = 0.0

    def compose(self) -> ComposeResult:
        yield self.status
        with Horizontal():
            with Vertical(id="conversation"):
                yield self.transcript
                yield self.revoker
                yield self.card
                yield self.prompting.menu
                yield self.composer
            yield self.side_bar
        yield self.hints

    def on_mount(self) -> None:
        for event in self.session.past():
            self._record(event)
        self.transcript.entries.abandon_open_calls()
        self.lineage.reopen(is_stated=self.first_options.write is not None or self.first_options.exec is not None)
        if not self.transcript.entries.all:
            self._record(events.Noticed("info", f"Working in {self.session.workspace.root}"))
        self.session.subscribe(self._on_session_event)
        self.session.timeline.progress.append(self.status.show_progress)
        self.app.theme_changed_signal.subscribe(self, lambda _: self._show_keys())
        self.side_bar.styles.width = SIDE_BAR_COLUMNS
        self._fit(self.app.size.width)
        self.screen.set_focus(self.composer)
        # Through the app, which paints nothing until it has started: the agent's imports would hold up the first frame.
        self.app.call_later(self.call_after_refresh, self._start)

    def _start(self) -> None:
        self.app.run_worker(self.session.start())
        if self._first_prompt:
            self._send(Draft(self._first_prompt, self._first_prompt))

    def _record(self, event: events.Event) -> None:
        self.transcript.add(event)
        self.lineage.add(event)
        if isinstance(event, events.Prompted):
            self.side_bar.prompts[event.turn] = event.text
        elif isinstance(event, events.Checkpointed):
            self.side_bar.checkpoints.append(event.checkpoint)

    def _on_session_event(self, event: events.Event) -> None:
        if not self.composer.is_running:
            return
        self._record(event)
        self._tell_timeline(event)
        self.revoker.hear(event)
        match event:
            case events.Asked():
                self.answering.add(event.card)
            case events.Answered():
                self.answering.remove(event.card)
            case events.Started():
                self.status.agent, self.status.model, self.status.scripted = event.agent, event.model, event.scripted
                self.status.contained = not event.no_sandbox
            case events.Minted() | events.Spawned() | events.Retired() | events.Decided(allowed=False):
                if isinstance(self.app.screen, AuthorityScreen):
                    self.app.screen.fill()
            case events.Metered():
                self.status.meter = self.side_bar.meter = event
            case events.Prompted():
                del self._queued[:1]
                self._show_keys()
            case events.Became():
                self.status.activity = event.activity
                if event.activity in ("idle", "stopped"):
                    self._queued.clear()
                self._show_keys()
            case events.Streamed() | events.Printed():
                return
        self.status.refresh()
        self.side_bar.refresh()

    def _tell_timeline(self, event: events.Event) -> None:
        if isinstance(event, events.Decided) and event.allowed and event.contained is not None:
            self._commands[event.call] = event.summary
        elif isinstance(event, events.Finished):
            self._commands.pop(event.call, None)
        elif isinstance(event, events.TurnEnded):
            self._commands.clear()
        for screen in self.app.screen_stack[2:]:
            from sentinel_tui.ui.timeline.screen import TimelineScreen

            if isinstance(screen, TimelineScreen) and self.screen in self.app.screen_stack:
                screen.hear(event)

    async def on_composer_submitted(self, event: Composer.Submitted) -> None:
        if not await self.prompting.handles(event.draft):
            self._send(event.draft)
        self.answering.offer()

    def _send(self, draft: Draft) -> None:
        text = draft.text.strip()
        if len(text) > LONGEST_PROMPT:
            self.composer.add(draft)  # The session refuses it, and says why.
        else:
            self._queued.append(draft)
        self.session.send(text, draft.typed)
        self.transcript.follow()
        self._show_keys()

    def on_text_area_selection_changed(self) -> None:
        self._show_hints()

    def on_suggestions_loaded(self) -> None:
        self._show_hints()

    def on_text_area_changed(self) -> None:
        self._show_hints()

    def on_card_view_clicked(self, event: CardView.Clicked) -> None:
        self.answering.click(event.card, event.key)

    def on_descendant_focus(self) -> None:
        self.answering.disarm()

    def on_resize(self) -> None:
        self._fit(self.size.width)

    def _fit(self, width: int) -> None:
        wanted = self._side_bar_wanted
        self.side_bar.display = width >= SIDE_BAR_FROM_COLUMNS if wanted is None else wanted
        margin = max(width - WIDEST_CONVERSATION - SIDE_BAR_COLUMNS * self.side_bar.display, 0) // 2
        self.query_one("#conversation").styles.padding = (0, margin)
        self.hints.styles.padding = (0, 2, 0, margin + 2)
        self._show_keys()

    def _show_keys(self) -> None:
        """Draws everything that depends on who has the keys."""
        answering, composer = self.answering, self.composer
        width, height = self.size
        width = min(width - SIDE_BAR_COLUMNS * self.side_bar.display, WIDEST_CONVERSATION)
        rows = min(height - ROWS_BESIDE_A_CARD, height * 2 // 3)
        self.card.show(answering.card, answering.stance, len(answering.cards), width, rows, answering.cards[1:])
        on_card = answering.stance in ("arming", "armed")
        composer.set_class(on_card, "resting")
        composer.set_class(answering.card is not None, "beside-card")
        busy = self.status.activity in ("working", "waiting")
        if answering.writing_for:
            title, composer.placeholder = line(answering.writing_for.label).plain, "Your words go to the agent"
        else:
            title = f"{count(len(self._queued), 'message')} queued" if self._queued else ""
            composer.placeholder = (
                "Tab to type a message" if on_card else "Queue a message" if busy else "What should the agent do?"
            )
        composer.border_title = Content(title) if title else None
        self._show_hints()

    def _show_hints(self) -> None:
        if not self.composer.is_attached:
            return
        self.prompting.follow()
        note = "pasted text grants nothing" if self.composer.has_pasted else None
        if note != self.composer.border_subtitle:
            self.composer.border_subtitle = note
        hints = self._hints()
        while len(hints) > 2 and len(keys(palette_of(self), *hints)) > self.size.width - 4:
            del hints[-2]
        self.hints.update(keys(palette_of(self), *hints), layout=False)

    def _hints(self) -> list[tuple[str, str]]:
        """The keys that apply now, the most useful first. The last one stays however narrow the screen."""

        def bound(**does: str) -> list[tuple[str, str]]:
            return [(key_for(self, action), text) for action, text in does.items()]

        answering = self.answering
        if answering.writing_for:
            return [("Enter", "send"), ("Ctrl+J", "new line"), ("Esc", "back to the card")]
        if self.prompting.menu.display:
            return [("↑ ↓", "choose"), ("Tab", "complete"), ("Esc", "close")]
        hints = bound(interrupt="interrupt") if self.status.activity in ("working", "waiting") else []
        if answering.card:
            hints.append(("Tab", "to the card" if answering.stance == "aside" else "to your message"))
        if self.composer.text:
            more = bound(clear_or_quit="clear") + ([] if hints else bound(editor="editor"))
            return [("Enter", "queue" if hints else "send"), *hints, ("Ctrl+J", "new line"), *more, *bound(help="keys")]
        hints += bound(timeline="undo", authority="authority", palette="commands", ledger="ledger")
        return [*hints, *bound(clear_or_quit="quit"), ("?", "keys")]

    def action_palette(self) -> None:
        self.prompting.open_palette()

    def action_history(self) -> None:
        self.prompting.search_history()

    def action_editor(self) -> None:
        self.prompting.edit()

    def action_interrupt(self) -> None:
        """Messages that the agent never got go back to the composer. When idle, twice opens the timeline."""
        if self.status.activity in ("idle", "stopped"):
            if monotonic() < self._second_escape_by:
                self._second_escape_by = 0
                self.action_timeline()
                return
            self._second_escape_by = monotonic() + DOUBLE_ESCAPE_SECONDS
        for draft in self._queued:
            self.composer.add(draft)
        self._queued.clear()
        self.session.interrupt()
        self._show_keys()

    def action_timeline(self) -> None:
        from sentinel_tui.ui.timeline.screen import TimelineScreen

        self.app.push_screen(TimelineScreen(self.session, self._commands), lambda _: self.answering.disarm())

    def action_ledger(self) -> None:
        from sentinel_tui.ui.ledger import LedgerScreen

        self.app.push_screen(LedgerScreen(self.session.ledger_watch), lambda _: self.answering.disarm())

    def action_spend(self) -> None:
        from sentinel_tui.ui.spend.screen import SpendScreen

        self.app.push_screen(SpendScreen(self.session.workspace.journal_file), lambda _: self.answering.disarm())

    def action_authority(self) -> None:
        self.app.push_screen(AuthorityScreen(self.lineage), lambda _: self.answering.disarm())

    def action_help(self) -> None:
        self.app.push_screen(HelpScreen(session_keys(self)), lambda _: self.answering.disarm())

    def action_search(self) -> None:
        from sentinel_tui.ui.transcript.search import SearchScreen

        self.app.push_screen(SearchScreen(self.transcript), lambda _: self.answering.disarm())

    def action_copy_reply(self) -> None:
        self.transcript.copy_last_reply()

    def action_revoke(self) -> None:
        self.revoker.revoke()

    def action_expand(self) -> None:
        self.transcript.toggle_expanded()

    def action_side_bar(self) -> None:
        self._side_bar_wanted = not self.side_bar.display
        self._fit(self.size.width)

    def action_page(self, direction: int) -> None:
        """Scrolls a card that has more that way, and otherwise the transcript."""
        body, before = self.card.body, self.card.body.top
        if self.card.display:
            body.page(direction)
        if body.top == before:
            self.transcript.page(direction)
        if self.answering.stance == "arming":
            self.answering.disarm()

    def action_latest(self) -> None:
        self.transcript.follow()
