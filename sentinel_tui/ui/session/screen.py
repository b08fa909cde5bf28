"""What each of a session's keys and commands does. A screen that one opens is imported only then."""

import asyncio
from collections.abc import Awaitable, Callable, Sequence
from time import monotonic
from typing import Any, ClassVar, Protocol

from rich.text import Text
from textual.app import ComposeResult
from textual.binding import Binding, BindingType
from textual.screen import Screen

from sentinel_tui.agents.controls import Offer
from sentinel_tui.errors import SessionError
from sentinel_tui.journal.events import Event
from sentinel_tui.printable import printable
from sentinel_tui.session.session import Session
from sentinel_tui.ui.composer.commands import COMMANDS
from sentinel_tui.ui.keys import key_for, key_name, own_bindings
from sentinel_tui.ui.palette import palette_of
from sentinel_tui.ui.session.tab_bar import TabBar
from sentinel_tui.ui.session.view import SessionView
from sentinel_tui.ui.settings.apply import switch_theme
from sentinel_tui.ui.text import line

DOUBLE_ESCAPE_SECONDS = 0.7
THEME_NOTE_SECONDS = 1.5
TYPING_KEYS = {
    "Enter": "send; a working agent gets it at its next step",
    "Ctrl+J": "new line (Shift+Enter too, in some terminals)",
    "↑ ↓": "earlier messages",
    "/  @": "complete a command, or a file's path",
    "!": "run a shell command as yourself",
    "Tab": "complete; move between a card and your message",
    "?": "this page, when your message is empty",
}


class TabControls(Protocol):
    """What a session's keys can ask of the app's tabs."""

    def is_any_busy(self) -> bool: ...

    def step(self, by: int) -> None: ...

    def go_to(self, index: int) -> None: ...

    def close_front(self) -> None: ...

    async def start_afresh(self) -> None: ...


class SessionScreen(Screen[None]):
    """The tab bar and one session's view, with the keys and commands that act on them."""

    BINDINGS: ClassVar[list[BindingType]] = [
        Binding("escape", "interrupt", "interrupt; twice when idle, open the timeline", id="interrupt"),
        Binding("shift+tab", "plan", id="plan"),
        Binding("ctrl+q,f3", "queue", "queue your message for after this turn", id="queue"),
        Binding("ctrl+z", "timeline", priority=True, id="timeline"),
        Binding("f2", "review", priority=True, id="review"),
        Binding("ctrl+l", "ledger", priority=True, id="ledger"),
        Binding("ctrl+t", "authority", priority=True, id="authority"),
        Binding("ctrl+o", "expand", priority=True, id="expand"),
        Binding("ctrl+b", "side_bar", priority=True, id="side_bar"),
        Binding("ctrl+f", "search", priority=True, id="search"),
        Binding("ctrl+y", "copy_reply", priority=True, id="copy_reply"),
        Binding("pageup", "page(-1)", "scroll up the card, or else the transcript", priority=True, id="page_up"),
        Binding("pagedown", "page(1)", "scroll down", priority=True, id="page_down"),
        Binding("ctrl+end", "latest", "jump to the latest", priority=True, id="latest"),
        Binding("f4", "app.merge", priority=True, id="merge"),
        Binding("f7", "open_server", priority=True, id="open_server"),
        Binding("f8", "revoke", priority=True, id="revoke"),
        Binding("ctrl+p", "palette", "the command palette", priority=True, id="palette"),
        Binding("ctrl+r", "history", priority=True, id="history"),
        Binding("ctrl+g", "editor", priority=True, id="editor"),
        Binding("f1", "help", priority=True, id="help"),
        Binding("ctrl+s", "app.overview", priority=True, id="overview"),
        Binding("ctrl+n", "app.new_tab", priority=True, id="new_tab"),
        Binding("f5,ctrl+pageup", "step_tab(-1)", "the previous tab", priority=True, id="previous_tab"),
        Binding("f6,ctrl+pagedown", "step_tab(1)", "the next tab", priority=True, id="next_tab"),
    ]

    def __init__(
        self, tabs: TabControls, session: Session, past: Sequence[Event], prompt: str | None, *, scripted: bool
    ) -> None:
        super().__init__()
        self.session = session
        self.view = SessionView(session, past, prompt, scripted=scripted, show_help=self.action_help)
        self.bar = TabBar()
        self._tabs = tabs
        self._second_escape_by = 0.0

    def compose(self) -> ComposeResult:
        yield self.bar
        yield self.view

    def _open_over(
        self,
        screen: Screen[Any],
        *,
        hear: Callable[[Event], None] | None = None,
        chosen: Callable[[int], object] | None = None,
    ) -> None:
        """`hear` gets the session's events while `screen` is open, and `chosen` the row that it ends with."""

        def uncovered(row: int | None) -> None:
            self.view.answering.disarm()
            if hear:
                self.session.unsubscribe(hear)
            if chosen and row is not None:
                chosen(row)

        if hear:
            self.session.subscribe(hear)
        self.app.push_screen(screen, uncovered)

    def action_interrupt(self) -> None:
        if self.session.activity in ("idle", "stopped"):
            if monotonic() < self._second_escape_by:
                self._second_escape_by = 0
                self.action_timeline()
                return
            self._second_escape_by = monotonic() + DOUBLE_ESCAPE_SECONDS
        self.view.interrupt()

    def action_timeline(self) -> None:
        from sentinel_tui.ui.timeline.screen import TimelineScreen

        screen = TimelineScreen(self.session, self.view.transcript.entries.running_command)
        self._open_over(screen, hear=screen.hear)

    def action_plan(self, task: str = "") -> None:
        """A task's text may have been pasted, so it grants nothing. Approving the plan can."""
        planning = self.session.planning
        planning.set(is_on=bool(task) or not planning.is_on)
        if task:
            self.session.send(task, "")

    async def action_queue(self) -> None:
        await self.view.queue_message()

    def action_model(self, name: str = "") -> None:
        self._control(self.session.controls.set_model(name) if name else self._pick_model())

    def action_effort(self, level: str = "") -> None:
        self._control(self.session.controls.set_effort(level) if level else self._pick_effort())

    def action_compact(self, focus: str = "") -> None:
        with self.view.showing_errors():
            self.session.compact(focus)

    def action_clear_conversation(self) -> None:
        self._control(self.session.controls.clear())

    def _control(self, change: Awaitable[None]) -> None:
        async def show_errors() -> None:
            with self.view.showing_errors():
                await change

        self.run_worker(show_errors())

    async def _pick_model(self) -> None:
        offers = await self.session.controls.models()
        if not offers:
            raise SessionError("The agent lists no models. Give a name, as in /model NAME.")
        self._pick("Model", offers, self.view.status.model, self.action_model)

    async def _pick_effort(self) -> None:
        offers = [Offer(level) for level in await self.session.controls.efforts()]
        self._pick("Effort", offers, self.session.options.effort, self.action_effort)

    def _pick(self, title: str, offers: Sequence[Offer], current: str | None, choose: Callable[[str], None]) -> None:
        from sentinel_tui.ui.widgets.picker import Picker

        muted = palette_of(self).muted
        rows = [
            Text.assemble(line(each.name), " (in use)" * (each.name == current), "  ", line(each.description, muted))
            for each in offers
        ]
        in_use = next((row for row, each in enumerate(offers) if each.name == current), 0)
        self._open_over(Picker(title, rows, in_use), chosen=lambda row: choose(offers[row].name))

    def action_review(self) -> None:
        from sentinel_tui.ui.review.screen import ReviewScreen

        self._open_over(ReviewScreen(self.session.workspace, self.session.id, self.view.review_host))

    def action_ledger(self) -> None:
        from sentinel_tui.ui.ledger import LedgerScreen

        self._open_over(LedgerScreen(self.session.ledger_watch))

    def action_jobs(self) -> None:
        from sentinel_tui.ui.session.jobs import JobsScreen

        self._open_over(JobsScreen(self.session.tool_calls.jobs, self.session.notes.add))

    def action_spend(self) -> None:
        from sentinel_tui.ui.spend.screen import SpendScreen

        self._open_over(SpendScreen(self.session.workspace.journal_file, self.session.meter()))

    def action_authority(self) -> None:
        from sentinel_tui.ui.authority.panel import AuthorityScreen

        screen = AuthorityScreen(self.view.lineage)
        self._open_over(screen, hear=screen.hear)

    def action_search(self) -> None:
        from sentinel_tui.ui.transcript.search import SearchScreen

        self._open_over(SearchScreen(self.view.transcript))

    def action_help(self) -> None:
        from sentinel_tui.ui.widgets.help import HelpScreen

        does = {command.action: command.does for command in reversed(COMMANDS)}
        keys = {key_name(self, each): each.description or does[each.action] for each in own_bindings(self)}
        keys[key_for(self, "clear_or_quit")] = "clear your message; when it is empty, quit"
        commands = {f"{each.name} {each.argument}": each.does for each in COMMANDS}
        self._open_over(HelpScreen({**TYPING_KEYS, **keys, "": "", **commands}))

    def action_palette(self) -> None:
        from sentinel_tui.ui.widgets.picker import Picker

        palette = palette_of(self)
        rows = [
            Text.assemble((f"{name:<12}", palette.primary), f"{does:<50} ", (key_for(self, action), palette.muted))
            for name, action, does, _ in COMMANDS
        ]
        self._open_over(
            Picker("Commands", rows), chosen=lambda row: self.call_later(self.run_action, COMMANDS[row].action)
        )

    def action_history(self) -> None:
        from sentinel_tui.ui.widgets.picker import Picker

        drafts = list(dict.fromkeys(reversed(self.view.prompting.history.drafts)))
        rows = [line(" ".join(draft.text[:1000].split())) for draft in drafts]
        self._open_over(Picker("Earlier messages", rows), chosen=lambda row: self.view.composer.add(drafts[row]))

    def action_editor(self) -> None:
        if self._tabs.is_any_busy():
            why = "The editor opens only while no agent works, since Sentinel stands still until it closes."
            self.view.tell("warning", why)
        else:
            self.view.prompting.edit()

    def action_export(self) -> None:
        self.app.run_worker(self._export())

    async def _export(self) -> None:
        from sentinel_tui.workspace.export import export

        with self.view.showing_errors():
            if not self.session.turn:
                raise SessionError("There is nothing to export yet.")
            path = await asyncio.to_thread(export, self.session.workspace, self.session.id)
            self.view.tell("info", f"Exported to {path}")

    def action_theme(self, name: str = "") -> None:
        with self.view.showing_errors():
            switch_theme(self.app, name)
            self.notify(f"Theme: {printable(self.app.theme, lines=False)}", markup=False, timeout=THEME_NOTE_SECONDS)

    async def action_new_task(self) -> None:
        with self.view.showing_errors():
            await self._tabs.start_afresh()

    def action_step_tab(self, by: int) -> None:
        self._tabs.step(by)

    def action_go_to_tab(self, index: int) -> None:
        self._tabs.go_to(index)

    def action_close_tab(self) -> None:
        self._tabs.close_front()

    def action_copy_reply(self) -> None:
        self.view.transcript.copy_last_reply()

    def action_open_server(self, port: str = "") -> None:
        self.run_worker(self._open_server(port))

    async def _open_server(self, port: str) -> None:
        with self.view.showing_errors():
            self.view.tell("warning", await self.view.servers.open(port))

    def action_revoke(self) -> None:
        self.run_worker(self.view.revoker.revoke())

    def action_expand(self) -> None:
        self.view.transcript.toggle_expanded()

    def action_side_bar(self) -> None:
        self.view.toggle_side_bar()

    def action_page(self, direction: int) -> None:
        self.view.page(direction)

    def action_latest(self) -> None:
        self.view.transcript.follow()
