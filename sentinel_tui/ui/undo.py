"""Pick a turn or a step, see what undoing it would change, and confirm."""

from collections.abc import Mapping
from typing import ClassVar

from rich.text import Text
from textual import work
from textual.app import ComposeResult
from textual.binding import Binding, BindingType
from textual.containers import Container
from textual.screen import ModalScreen
from textual.widgets import OptionList, Static

from sentinel_tui.checkpoints.records import HistoryError, Plan
from sentinel_tui.session.supervisor import Session
from sentinel_tui.ui.palette import Palette, palette_of
from sentinel_tui.ui.scroller import Pager
from sentinel_tui.ui.text import changed, code, keys, prose
from sentinel_tui.ui.turns import Row, history_rows

MOST_ROWS = 500


class UndoScreen(ModalScreen[None]):
    BINDINGS: ClassVar[list[BindingType]] = [
        Binding("escape,n", "dismiss"),
        Binding("y", "confirm"),
        Binding("pageup", "page(-1)", priority=True),
        Binding("pagedown", "page(1)", priority=True),
    ]

    def __init__(self, session: Session, prompts: Mapping[int, str]) -> None:
        super().__init__()
        self.session, self.prompts = session, prompts
        self.rows: list[Row] = []
        self.plan: Plan | None = None
        """The plan on show, when it can be applied."""
        self._previewed: int | None = None
        self.list = OptionList(markup=False)
        self.preview = Pager("preview")
        self.preview.MORE = "↓ more below: PgDn"
        self.hints = Static(classes="hints")

    def compose(self) -> ComposeResult:
        yield Static("Undo a turn or a step. Later work is kept.", classes="bar")
        with Container(id="history"):
            yield self.list
            yield self.preview
        yield self.hints

    def on_mount(self) -> None:
        self.list.border_title, self.preview.border_title = "Newest first", "What the undo would change"
        self._say(Text("Reading the history…"))
        self._load()

    def on_option_list_option_highlighted(self, event: OptionList.OptionHighlighted) -> None:
        self._say(Text("Working it out…"))
        self._previewed = event.option_index
        self._plan(self.rows[event.option_index])

    def action_page(self, direction: int) -> None:
        self.preview.page(direction)

    def action_confirm(self) -> None:
        if (plan := self.plan) and self._previewed == self.list.highlighted:
            self._say(Text("Undoing, once any running command has ended…"))
            self.list.disabled = True
            # The app's worker, so that closing this screen cannot cancel an undo half way.
            self.app.run_worker(self._apply(plan))

    @work
    async def _load(self) -> None:
        try:
            checkpoints = await self.session.timeline.checkpoints()
        except HistoryError as error:
            self._fail(error)
            return
        self.rows = history_rows(checkpoints, self.session.id, self.prompts, palette_of(self))[:MOST_ROWS]
        self.list.add_options(row.label for row in self.rows)
        if self.rows:
            self.list.highlighted = 0
        else:
            self._say(Text("Nothing to undo: no step has changed a file yet."))

    @work(exclusive=True, group="plan")
    async def _plan(self, row: Row) -> None:
        if not row.ids:
            self._say(Text("This is already undone. To bring it back, undo the undo above it."))
            return
        try:
            plan = await self.session.timeline.plan_undo(row.ids)
        except HistoryError as error:
            self._fail(error)
            return
        self._say(_preview(plan, palette_of(self)), plan if plan.changes and not plan.conflicts else None)

    async def _apply(self, plan: Plan) -> None:
        try:
            await self.session.timeline.apply(plan)
        except HistoryError as error:
            if self.is_current:
                self.list.disabled = False
                self.list.focus()
                self._fail(error)
            else:
                self.app.notify(prose(str(error)).plain, severity="error", markup=False)
            return
        if self.is_active:
            self.dismiss()

    def _fail(self, error: HistoryError) -> None:
        self._say(prose(str(error), palette_of(self).error))

    def _say(self, text: Text, plan: Plan | None = None) -> None:
        self.plan = plan
        self.preview.show(text)
        confirm = [("y", "undo this")] if plan else []
        self.hints.update(keys(palette_of(self), *confirm, ("↑↓", "choose"), ("PgUp/PgDn", "scroll"), ("Esc", "back")))


def _preview(plan: Plan, palette: Palette) -> Text:
    parts = []
    if plan.conflicts:
        parts.append(Text("This cannot be undone alone: it conflicts with later changes.", f"bold {palette.error}"))
        parts += [prose(f"{conflict.path}: {conflict.why}", palette.error) for conflict in plan.conflicts]
    elif plan.changes:
        parts += [
            Text.assemble((f"{each.status:<8}", palette.muted), changed([each], palette)) for each in plan.changes
        ]
    else:
        parts.append(Text("Undoing this would change nothing."))
    parts += [prose(f"No undo takes this back: {effect}", palette.warning) for effect in plan.lasting]
    return Text("\n").join([*parts, Text(), code(plan.diff, "diff", palette)])
