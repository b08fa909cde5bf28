"""The first screen: choose an agent and a budget, a loop to start, or a session to resume."""

import asyncio
from collections.abc import Awaitable, Callable
from datetime import datetime
from typing import ClassVar, TypeVar

from msgspec.structs import replace
from rich.text import Text
from textual.app import ComposeResult
from textual.binding import Binding, BindingType
from textual.containers import Horizontal, VerticalScroll
from textual.content import Content
from textual.screen import Screen
from textual.widgets import Checkbox, Input, Label, OptionList, Static

from sentinel_tui.errors import SessionError
from sentinel_tui.journal.options import Options
from sentinel_tui.journal.store import SessionRecord
from sentinel_tui.loop.remote import start_detached
from sentinel_tui.policy.levels import ASKS_ABOUT, AskLevel
from sentinel_tui.spend.limits import DEFAULT_DOLLARS
from sentinel_tui.spend.prices import Prices
from sentinel_tui.spend.usage import Usage
from sentinel_tui.ui.keys import action_hints, key_for, key_hints
from sentinel_tui.ui.launcher.agents import NONE_READY, AgentList
from sentinel_tui.ui.palette import palette_of
from sentinel_tui.ui.text import line, prose
from sentinel_tui.ui.widgets.field import Field
from sentinel_tui.workspace.config import Config, chosen_agent
from sentinel_tui.workspace.export import search
from sentinel_tui.workspace.options import read_budget, read_price, read_url
from sentinel_tui.workspace.workspace import Workspace

Value = TypeVar("Value")
ABOUT = (
    "Sentinel lets you undo every step, asks about what an undo cannot take\n"
    "back, and stops at your budget. Answer “always” to be asked only once."
)
BESIDE = (
    "If another tab works in this tree, the new one gets a worktree and branch\n"
    "of its own, from your latest commit. Your rules hold in both."
)
MAX_LISTED = 50


class FormSwitch(Checkbox):
    """Says on or off in words, where a plain check box changes only its colour."""

    BINDINGS: ClassVar[list[BindingType]] = [Binding("enter", "screen.start", id="launcher_start")]

    def __init__(self, about: str, *, is_on: bool) -> None:
        super().__init__(value=is_on, compact=True)
        self._about = about

    def render(self) -> Content:
        if self.value:
            state = ("● on ", "bold $success")
        else:
            state = ("○ off", "bold")
        return Content.assemble(state, (f"  Space switches: {self._about}", "$text-muted"))


class LevelSwitch(FormSwitch):
    """On is the level `new`."""

    @property
    def level(self) -> AskLevel:
        if self.value:
            return "new"
        return "irreversible"

    def render(self) -> Content:
        return Content.assemble((self.level, "bold"), (f"  Space switches: {ASKS_ABOUT[self.level]}", "$text-muted"))


class Launcher(Screen[None]):
    """A form for the agent and its limits, above a list of past sessions."""

    AUTO_FOCUS = "#agents"
    # With priority, the focus has moved before the next key is routed, however fast that comes.
    BINDINGS: ClassVar[list[BindingType]] = [
        Binding("tab", "app.focus_next", priority=True, id="next_field"),
        Binding("shift+tab", "app.focus_previous", priority=True, id="previous_field"),
        Binding("down", "choose(1)", priority=True, id="next_choice"),
        Binding("up", "choose(-1)", priority=True, id="previous_choice"),
        Binding("ctrl+f", "find", priority=True, id="find_session"),
        Binding("escape", "back", id="leave_launcher"),
    ]

    def __init__(
        self,
        workspace: Workspace,
        options: Options,
        config: Config,
        *,
        recent: list[SessionRecord],
        start: Callable[[Options, SessionRecord | None], Awaitable[None]],
        watch: Callable[[str], None],
        is_new_tab: bool = False,
        start_native: Callable[[Options, SessionRecord | None], None] | None = None,
        native: bool = False,
    ) -> None:
        """`start` takes the options and the session to resume, and `watch` a loop's id. Both raise SessionError.

        With `start_native` the agent's own screen is offered, and `native` chooses it at first.
        """
        super().__init__()
        self.workspace, self.options, self.start, self._is_new_tab = workspace, options, start, is_new_tab
        self.recent = recent[:MAX_LISTED]
        self.sessions = OptionList(id="recent", markup=False)
        self.wanted = Field(id="search")
        self._watch_loop, self._is_starting = watch, False
        self._prices = config.prices
        self.model = Field("the agent's default", id="model")
        self.server = Field("optional: your own server, such as http://localhost:8080/v1", id="server")
        self.agents = AgentList(list(config.known_agents().values()), workspace.environment, lambda: self.server.value)
        self.budget = Field(f"dollars for this session; {DEFAULT_DOLLARS} if left empty", id="budget")
        self.price = Field("optional: dollars per million tokens in and out, such as 3,15", id="price")
        self.team = FormSwitch("the agent hands the work to helpers", is_on=bool(options.team))
        self.worktree = FormSwitch("work in a new worktree and branch", is_on=bool(options.worktree))
        self._start_native = start_native
        self.native = FormSwitch("use the agent's own screen, supervised", is_on=native)
        self._config = config
        self._level_at_first = options.ask or config.ask or "irreversible"
        self.ask = LevelSwitch("", is_on=self._level_at_first == "new")
        self.loop_task = Field("optional: a task to work on while you are away", id="task")
        self.until = Field("a command that passes once that is done, such as pytest -q", id="until")
        self.problem = Static(id="problem")

    def compose(self) -> ComposeResult:
        palette = palette_of(self)
        yield Static(
            Text.assemble(("Sentinel  ", "bold"), line(str(self.workspace.root), palette.muted)), classes="bar"
        )
        with VerticalScroll(id="form", can_focus=False):
            if self._is_new_tab:
                yield Static(BESIDE, id="about")
            else:
                yield Static(ABOUT, id="about")
            yield self.agents
            fields = {"Model": self.model, "Server URL": self.server, "Budget": self.budget, "Price": self.price}
            loop = {"Loop": self.loop_task, "Until": self.until}
            for name, field in {
                **fields,
                "Team": self.team,
                "Ask": self.ask,
                **loop,
                "Worktree": self.worktree,
            }.items():
                yield Horizontal(Label(name), field, classes="field")
            if self._start_native:
                yield Horizontal(Label("Native"), self.native, classes="field")
            yield self.problem
            if self.recent:
                self.wanted.placeholder = f"search past sessions ({key_for(self, 'find')})"
                yield Horizontal(Label("Or resume"), self.wanted, classes="field")
                yield self.sessions
        if self._is_new_tab:
            leave = ("back", "back")
        else:
            leave = ("clear_or_quit", "quit")
        hints = action_hints(self, ("choose(-1) choose(1)", "choose"), ("app.focus_next", "next field"), leave)
        yield Static(key_hints(self, ("Enter", "start")) + Text("   ") + hints, classes="hints")

    def on_mount(self) -> None:
        # An Input cannot be given a value before the app runs.
        given = self.options
        self.model.value, self.server.value = given.model or "", given.base_url or ""
        self.budget.value, self.price.value = str(given.budget or ""), ",".join(map(str, given.price or ()))
        self.agents.choose_a_ready_one()
        self._list_sessions()
        self.set_focus(self.agents)

    def on_resize(self) -> None:
        # The list takes the rows that the form leaves, and scrolls within them.
        form_rows = len(self.agents.kinds) + 19 + bool(self._start_native)
        self.sessions.styles.max_height = max(self.size.height - form_rows, 2)

    def _list_sessions(self) -> None:
        self.sessions.set_options(map(self._session_label, self.recent))
        if self.recent:
            self.sessions.highlighted = 0
        else:
            self.sessions.highlighted = None

    def action_choose(self, step: int) -> None:
        if self.focused in (self.wanted, self.sessions):
            choices = self.sessions
        else:
            choices = self.agents
        if step > 0:
            choices.action_cursor_down()
        else:
            choices.action_cursor_up()

    def action_find(self) -> None:
        if self.wanted.is_mounted:
            self.set_focus(self.wanted)

    def action_back(self) -> None:
        if self._is_new_tab and not self._is_starting:
            self.dismiss()

    async def _search(self, text: str) -> None:
        try:
            self.recent = (await asyncio.to_thread(search, self.workspace, text))[:MAX_LISTED]
            if self.recent:
                self.problem.update("")
            else:
                self.problem.update("No session matches.")
        except SessionError as error:
            self.problem.update(prose(str(error)))
        self._list_sessions()

    async def on_input_changed(self, event: Input.Changed) -> None:
        self.problem.update("")
        if event.input is self.wanted and event.value == self.wanted.value:
            await self._search(event.value)
        if event.input is self.server:
            self.agents.choose_a_ready_one()

    def on_input_submitted(self, event: Input.Submitted) -> None:
        if event.input is self.wanted:
            self.sessions.action_select()
        else:
            self.action_start()

    def action_start(self) -> None:
        self._launch(None)

    def on_option_list_option_selected(self, event: OptionList.OptionSelected) -> None:
        if event.option_list is self.agents:
            self._launch(None)
        else:
            self._launch(self.recent[event.option_index])

    def _launch(self, record: SessionRecord | None) -> None:
        if self._is_starting:
            return
        kind, resume = self.agents.chosen, record.id if record else None
        task, until = self.loop_task.value.strip(), self.until.value.strip()
        try:
            if record and record.options.loop:
                self._watch_loop(record.id)
                return
            if resume is None and kind is None:
                raise SessionError(NONE_READY)
            if resume is None and kind and (missing := self.agents.missing(kind)):
                raise SessionError(f"{kind.title} is not ready: {missing}.")
            options = replace(
                self.options,
                agent=kind.name if kind and not resume else None,
                model=self.model.value.strip() or None,
                base_url=_typed("Server URL", self.server, read_url),
                budget=_typed("Budget", self.budget, read_budget),
                price=_typed("Price", self.price, read_price),
                team=self.team.value or None,
                worktree=self.worktree.value or None,
            )
            if self.ask.level != self._level_at_first:
                options = replace(options, ask=self.ask.level)
            needs_price = options.base_url and options.budget and not options.token_limit
            prices = Prices(options.price, self._prices, options.base_url)
            if needs_price and prices.cost(options.model or "", Usage()) is None:
                raise SessionError("This model's price is unknown. Fill in Price, or leave Budget empty.")
            if self._start_native and self.native.value:
                if not resume and (task or until):
                    raise SessionError("A loop has no screen of the agent's. Switch Native off, or leave Loop empty.")
                agent = record.options.agent if record else options.agent
                chosen_agent(agent or "builtin", self._config).check_native()
                self._is_starting = True
                self._start_native(options, record)
            elif resume or not (task or until):
                self._is_starting = True
                self.app.call_later(self._start_session, options, record)
            elif not task:
                raise SessionError("A check needs a task. Fill in Loop, or leave Until empty.")
            else:
                self._is_starting = True
                self.run_worker(self._start_loop(replace(options, loop=True, until=until or None), task))
        except SessionError as error:
            self.problem.update(prose(str(error)))

    async def _start_session(self, options: Options, record: SessionRecord | None) -> None:
        """Runs in the app's own queue, so that keys typed meanwhile wait for the session."""
        try:
            await self.start(options, record)
        except SessionError as error:
            self.problem.update(prose(str(error)))
            self._is_starting = False

    async def _start_loop(self, options: Options, task: str) -> None:
        self.problem.update(line("Starting the loop. It will outlive this terminal.", palette_of(self).accent))
        try:
            self._watch_loop(await asyncio.to_thread(start_detached, self.workspace, options, task))
        except SessionError as error:
            self.problem.update(prose(str(error)))
            self._is_starting = False

    def _session_label(self, record: SessionRecord) -> Text:
        when = f"{datetime.fromtimestamp(record.updated):%b %d %H:%M}  {record.options.agent or '':<8} "
        palette = palette_of(self)
        kind = line("loop " if record.options.loop else "", palette.accent)
        return Text.assemble(line(when, palette.muted), kind, line(record.title or "(no prompt)"))


def _typed(name: str, field: Input, read: Callable[[str], Value]) -> Value | None:
    try:
        if not field.value.strip():
            return None
        return read(field.value.strip())
    except ValueError as error:
        raise SessionError(f"{name}: {error}.") from error
