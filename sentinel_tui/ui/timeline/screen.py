"""Pick a turn, a step, a file or a range, see its diff or what going back would change, and confirm."""

import asyncio
from collections.abc import Callable
from functools import partial
from time import monotonic
from typing import ClassVar, Protocol

from msgspec.structs import replace
from rich.text import Text
from textual import work
from textual.app import ComposeResult
from textual.binding import Binding, BindingType
from textual.containers import Container
from textual.content import Content
from textual.screen import ModalScreen
from textual.widgets import Static

from sentinel_tui.checkpoints.conflict_file import ConflictFile
from sentinel_tui.checkpoints.records import Checkpoint, HistoryError, Plan, Prefer
from sentinel_tui.errors import SessionError
from sentinel_tui.journal import events
from sentinel_tui.journal.turn_costs import read_turn_costs
from sentinel_tui.session.timeline import Timeline
from sentinel_tui.ui.keys import action_hints, key_for
from sentinel_tui.ui.palette import palette_of
from sentinel_tui.ui.text import count, line, prose
from sentinel_tui.ui.timeline.diff import DiffView, Line, parse
from sentinel_tui.ui.timeline.listing import TimelineList
from sentinel_tui.ui.timeline.preview import Mode, Preview, settled_preview, work_out
from sentinel_tui.workspace.workspace import Workspace

REST_SECONDS, PASSING_SECONDS = 0.08, 0.2
"""A plan scans the tree, so for a row reached this soon after the last, it waits to see if the cursor rests."""
HINT_MARGINS = 4
MODES: dict[Mode, tuple[str, str]] = {
    "diff": ("d", "What changed"),
    "undo": ("u", "What the undo would change. Later work is kept"),
    "restore": ("r", "What going back to just after this would change"),
    "redo": ("R", "What the redo would change"),
}


class TimelineSession(Protocol):
    """What the screen needs of a session, whether this process runs it or another."""

    id: str
    workspace: Workspace
    timeline: Timeline

    @property
    def activity(self) -> events.Activity: ...


class TimelineScreen(ModalScreen[None]):
    """The list of checkpoints beside a preview of the chosen ones."""

    HORIZONTAL_BREAKPOINTS = [(0, "stacked"), (170, "abreast")]  # noqa: RUF012
    BINDINGS: ClassVar[list[BindingType]] = [
        Binding("escape,n", "dismiss", id="timeline_close"),
        Binding("y", "confirm", id="timeline_confirm"),
        Binding("k", "prefer('keep')", id="timeline_keep_later"),
        Binding("t", "prefer('undo')", id="timeline_prefer_undo"),
        Binding("s", "settle", id="timeline_settle"),
        *(Binding(key, f"mode('{mode}')", id=f"timeline_{mode}") for mode, (key, _) in MODES.items()),
        Binding("pageup", "page(-1)", priority=True, id="timeline_page_up"),
        Binding("pagedown", "page(1)", priority=True, id="timeline_page_down"),
    ]

    def __init__(self, session: TimelineSession, running_command: Callable[[], str | None]) -> None:
        super().__init__()
        self.session, self._running_command = session, running_command
        self.mode: Mode = "undo"
        self.prefer: Prefer | None = None
        self.shown = Preview(())
        self._checkpoints: dict[str, Checkpoint] = {}
        self._conflicting: Plan | None = None
        """The plan with conflicts for the chosen rows, if there is one."""
        self._conflict_files: dict[object, ConflictFile] = {}
        """By their path and versions, so that the choices last for as long as those do."""
        self._chosen_at = 0.0
        self._is_loaded = self._is_applying = False
        self.list, self.preview = TimelineList(session.id, self._choose), DiffView("preview")
        self.bar, self.hints = Static("Timeline", classes="bar"), Static(classes="hints")

    def compose(self) -> ComposeResult:
        yield self.bar
        with Container(id="history"):
            yield self.list
            yield self.preview
        yield self.hints

    def on_mount(self) -> None:
        self.list.border_title = "Newest first"
        hints = {"move(-1) move(1)": "choose", "files(True)": "files", "mark": "marks a range"}
        words = (f"{key_for(self.list, *actions.split())} {does}" for actions, does in hints.items())
        self.list.border_subtitle = Content(" · ".join(words))
        self._say(Text("Reading the history…"))
        self._load()

    def hear(self, event: events.Event) -> None:
        if self._is_loaded and not self.list.is_attached:
            return
        if isinstance(event, events.Checkpointed):
            self._checkpoints[event.checkpoint.id] = checkpoint = event.checkpoint
            if self._is_loaded:
                before = [row.checkpoints for row in self.list.selection]
                self._fill()
                is_stale = self.shown.plan is not None and self.shown.plan.base != checkpoint.id
                if is_stale or before != [row.checkpoints for row in self.list.selection]:
                    self._choose()
        if not self._is_loaded:
            return
        if isinstance(event, events.Checkpointed | events.Metered):
            self._load_costs()
        elif isinstance(event, events.Asked | events.Answered | events.Became):
            self._show_bar()

    def action_page(self, direction: int) -> None:
        self.preview.page(direction)

    def action_mode(self, mode: Mode) -> None:
        self.mode = mode
        self._choose(stays=True)

    def action_prefer(self, prefer: Prefer) -> None:
        if self.prefer or (self.shown.plan and self.shown.plan.conflicts):
            self._choose(prefer, stays=True)

    @work(exclusive=True, group="preview")
    async def action_settle(self) -> None:
        from sentinel_tui.ui.timeline.settle import SettleScreen

        plan, timeline = self._conflicting, self.session.timeline
        if plan is None or self._is_applying:
            return
        try:
            plan = replace(await timeline.plan_undo(plan.note.undoes, plan.note.only or None), note=plan.note)
            found = await timeline.conflict_files(plan)
        except HistoryError as error:
            self._fail(error)
            return
        files = [self._conflict_files.setdefault((each.path, each.now, each.kept, each.taken), each) for each in found]
        if files:
            self.app.push_screen(SettleScreen(self.session.workspace, files), partial(self._settled, plan, files))
        else:
            self.notify("None of these conflicts can be settled by hunk.")

    def _settled(self, plan: Plan, files: list[ConflictFile], goes_on: bool | None) -> None:
        if goes_on:
            self._say(self._waiting() or Text("Working it out…"))
            self._work_out_settled(plan, files)

    @work(exclusive=True, group="preview")
    async def _work_out_settled(self, conflicting: Plan, files: list[ConflictFile]) -> None:
        self._conflicting = conflicting
        try:
            plan = await self.session.timeline.plan_settled(conflicting.note, files)
        except HistoryError as error:
            self._fail(HistoryError(f"{error} Press {key_for(self, 'settle')} to settle it again."))
            return
        preview = settled_preview(plan, palette_of(self), partial(key_for, self.list))
        self._show(preview, await asyncio.to_thread(parse, preview.diff))

    def action_confirm(self) -> None:
        if (plan := self.shown.plan) and self.shown.can_apply:
            self._say(self._waiting() or Text("Changing the files…"))
            self.list.disabled = self._is_applying = True
            # The app's worker, so that closing this screen cannot cancel an undo half way.
            self.app.run_worker(self._apply(plan))

    @work
    async def _load(self) -> None:
        try:
            stored = await self.session.timeline.checkpoints()
            sessions = {each.note.session for each in stored}
            self.list.accounts = await asyncio.to_thread(read_turn_costs, self.session.workspace.journal_file, sessions)
        except (HistoryError, SessionError) as error:
            self._fail(error)
            return
        self._checkpoints = {each.id: each for each in stored} | self._checkpoints
        self._is_loaded = True
        self._fill()
        self._choose()

    @work(exclusive=True, group="costs")
    async def _load_costs(self) -> None:
        file = self.session.workspace.journal_file
        try:
            self.list.accounts |= await asyncio.to_thread(read_turn_costs, file, [self.session.id])
        except SessionError:
            return  # The session reports a broken journal itself.
        self.list.refresh()

    def _fill(self) -> None:
        self.list.fill(list(self._checkpoints.values()))
        self._show_bar()

    def _show_bar(self) -> None:
        palette = palette_of(self)
        bar = Text.assemble(("Timeline", "bold"), (f"  {count(len(self._checkpoints), 'checkpoint')}  ", palette.muted))
        if self.session.activity == "waiting":
            bar.append(f"◆ a card waits for you: {key_for(self, 'dismiss')}", f"bold {palette.warning}")
        elif self.session.activity == "working":
            bar.append("● working", f"bold {palette.primary}")
        self.bar.update(bar, layout=False)

    def _choose(self, prefer: Prefer | None = None, *, stays: bool = False) -> None:
        """Takes the old plan away at once, so that `y` only ever applies the one on show."""
        if self._is_applying or not self._is_loaded:
            return
        if self.mode == "redo" and not stays:
            self.mode = "undo"  # A redo belongs to no row.
        is_passing, self._chosen_at = monotonic() - self._chosen_at < PASSING_SECONDS, monotonic()
        self.prefer, self._conflicting = prefer, None
        self.preview.border_title = MODES[self.mode][1]
        if not self.list.rows:
            self._say(Text("Nothing to undo: there is no checkpoint yet."))
            return
        self._say((self.mode != "diff" and self._waiting()) or Text("Working it out…"))
        self._work_out(REST_SECONDS if is_passing else 0)

    def _waiting(self) -> Text | None:
        command = self._running_command()
        if not command:
            return None
        return line(f"Waiting for a running command to end: {command}", palette_of(self).warning)

    @work(exclusive=True, group="preview")
    async def _work_out(self, rest: float) -> None:
        await asyncio.sleep(rest)
        timeline, palette, key = self.session.timeline, palette_of(self), partial(key_for, self.list)
        try:
            preview = await work_out(timeline, self.mode, self.list.selection, self.prefer, palette, key)
        except HistoryError as error:
            self._fail(error)
            return
        if preview.plan and preview.plan.conflicts and preview.plan.note.undoes:
            self._conflicting = preview.plan
        self._show(preview, await asyncio.to_thread(parse, preview.diff))

    async def _apply(self, plan: Plan) -> None:
        try:
            await self.session.timeline.apply(plan)
        except HistoryError as error:
            if self.is_current:
                self.list.disabled = self._is_applying = False
                self.list.focus()
                self._fail(error)
            else:
                self.app.notify(prose(str(error)).plain, severity="error", markup=False)
            return
        if self.is_active:
            self.dismiss()

    def _fail(self, error: Exception) -> None:
        self._say(prose(str(error), palette_of(self).error))

    def _say(self, text: Text) -> None:
        self._show(Preview([text]), [])

    def _show(self, preview: Preview, lines: list[Line]) -> None:
        self.shown = preview
        self.preview.show(preview.words, lines)
        if preview.can_apply:
            confirm = [("confirm", f"{self.mode} this")]
        else:
            confirm = []
        others = [(f"mode('{mode}')", mode) for mode in MODES if mode != self.mode]
        hints = [*confirm, *others, ("page(-1) page(1)", "scroll"), ("dismiss", "back")]
        self.hints.update(action_hints(self, *hints, width=self.app.size.width - HINT_MARGINS))
