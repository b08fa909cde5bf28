"""Every session and loop of the repository, live, with the keys that open, review and land one."""

import asyncio
from collections.abc import Awaitable, Callable
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from typing import ClassVar, TypeVar

from rich.text import Text
from textual.app import ComposeResult
from textual.binding import Binding, BindingType
from textual.screen import Screen

from sentinel_tui.errors import SessionError
from sentinel_tui.overview.sizes import DiffSize, DiffSizes
from sentinel_tui.overview.survey import Row, Survey
from sentinel_tui.ui.keys import action_hints
from sentinel_tui.ui.overview import rows as drawing
from sentinel_tui.ui.overview.actions import OverviewActions
from sentinel_tui.ui.palette import Palette, palette_of
from sentinel_tui.ui.text import line, prose
from sentinel_tui.ui.widgets.cursor_list import CursorList
from sentinel_tui.ui.widgets.help import HelpScreen
from sentinel_tui.ui.widgets.text_canvas import TextCanvas
from sentinel_tui.workspace.workspace import Workspace

Result = TypeVar("Result")
REFRESH_SECONDS = 0.5


class OverviewScreen(Screen[None]):
    """A row for each session, above the details of the chosen one."""

    AUTO_FOCUS = ""
    DEFAULT_CSS = """
    OverviewScreen TextCanvas { height: 1; text-wrap: nowrap; text-overflow: ellipsis; }
    OverviewScreen #heading { height: 2; padding: 1 1 0 2; }
    OverviewScreen CursorList { height: 1fr; overflow: hidden scroll; }
    OverviewScreen #details { height: 6; padding: 0 2; border-top: solid $border-blurred; }
    OverviewScreen #note { height: auto; padding: 0 2; text-wrap: wrap; }
    """
    BINDINGS: ClassVar[list[BindingType]] = [
        Binding("up", "move(-1)", "the row above", priority=True, id="overview_up"),
        Binding("down", "move(1)", "the row below", priority=True, id="overview_down"),
        Binding("pageup", "page(-1)", "a page up", priority=True, id="overview_page_up"),
        Binding("pagedown", "page(1)", "a page down", priority=True, id="overview_page_down"),
        Binding("enter", "open", "open it in a tab", id="overview_open"),
        Binding("d", "review", "review its changes", id="overview_review"),
        Binding("m", "merge", "land its worktree", id="overview_merge"),
        Binding("x", "clean_up", "remove its worktree, after a confirmation", id="overview_clean_up"),
        Binding("f1,question_mark", "help", "this page", id="overview_help"),
        Binding("escape,q", "leave", "close the overview", id="overview_close"),
    ]

    def __init__(self, workspace: Workspace, actions: OverviewActions) -> None:
        super().__init__()
        self.rows: list[Row] = []
        self._workspace, self._actions = workspace, actions
        self._list = CursorList(self._draw_row, self._show)
        self._sizes: dict[str, DiffSize | None] = {}
        self._note = ""
        self._is_read = self._is_acting = False

    @property
    def chosen(self) -> Row | None:
        if not self.rows:
            return None
        return self.rows[self._list.cursor]

    def compose(self) -> ComposeResult:
        yield TextCanvas("title", lambda palette, *_: self._title(palette), "bar")
        yield TextCanvas("heading", lambda palette, width, _: drawing.heading(palette, width))
        yield self._list
        yield TextCanvas("details", lambda palette, *_: self._details(palette))
        yield TextCanvas("note", lambda palette, *_: prose(self._note, palette.warning))
        yield TextCanvas("hints", lambda _palette, width, _: self._hints(width), "hints")

    def on_mount(self) -> None:
        self._show()
        self.run_worker(self._attempt(self._follow_rows), group="follow")
        self.run_worker(self._follow_sizes(), group="follow")

    def say(self, note: str) -> None:
        self._note = note
        self._show()

    async def _follow_rows(self) -> None:
        survey, thread = Survey(self._workspace), ThreadPoolExecutor(1, "overview")
        try:
            while True:
                if self.is_current or not self._is_read:
                    self._set_rows(await _in(thread, survey.read))
                await asyncio.sleep(REFRESH_SECONDS)
        finally:
            _close_after_work(thread, survey.close)

    async def _follow_sizes(self) -> None:
        """Sizes can be slow to work out, so they have a thread of their own, and only rows in sight get one."""
        sizes, thread = DiffSizes(self._workspace), ThreadPoolExecutor(1, "diff-sizes")
        try:
            while True:
                for row in self._rows_in_sight():
                    size = await _in(thread, partial(sizes.of, row.record))
                    if row.record.id not in self._sizes or size != self._sizes[row.record.id]:
                        self._sizes[row.record.id] = size
                        self._show()
                await asyncio.sleep(REFRESH_SECONDS)
        finally:
            _close_after_work(thread, sizes.close)

    def _rows_in_sight(self) -> list[Row]:
        if not self.is_active:
            return []
        top = self._list.scroll_offset.y
        return self.rows[top : top + self._list.size.height]

    def _set_rows(self, rows: list[Row]) -> None:
        """The cursor stays on its session, so that a key never meets another one than the person chose."""
        ids, chosen = [row.record.id for row in rows], self.chosen
        self._list.cursor = 0
        if chosen and chosen.record.id in ids:
            self._list.cursor = ids.index(chosen.record.id)
        if ids != [row.record.id for row in self.rows]:
            self._list.set_length(len(rows))
        self.rows, self._is_read = rows, True
        self._show()

    def _show(self) -> None:
        self.query("#note").set(display=bool(self._note))
        self._list.refresh()
        for canvas in self.query(TextCanvas):
            canvas.update()

    def _title(self, palette: Palette) -> Text:
        name = line(self._workspace.repository.name, "bold")
        if not self._is_read:
            return name
        return Text.assemble(name, "  ", drawing.totals(self.rows, palette))

    def _draw_row(self, index: int, width: int) -> Text:
        row, palette = self.rows[index], palette_of(self)
        size = Text("…", palette.muted)
        if row.record.id in self._sizes:
            size = drawing.size_text(self._sizes[row.record.id], palette)
        return drawing.row_text(row, size, palette, width)

    def _details(self, palette: Palette) -> Text:
        if row := self.chosen:
            size, tab = self._sizes.get(row.record.id), self._actions.tab_number(row)
            return drawing.details(row, size, tab, self._workspace.home, palette)
        if self._is_read:
            return Text("No session of this repository has had a prompt yet.", palette.muted)
        return Text()

    def _hints(self, width: int) -> Text:
        hints = [("open", "open"), ("review", "review"), ("merge", "merge"), ("clean_up", "remove worktree")]
        return action_hints(self, *hints, ("help", "help"), ("leave", "close"), width=width)

    async def _attempt(self, work: Callable[[], Awaitable[None]]) -> None:
        try:
            await work()
        except SessionError as error:
            self.say(str(error))

    def _act(self, work: Callable[[Row], Awaitable[None]]) -> None:
        """The app runs it, since it may close this screen."""

        async def once(row: Row) -> None:
            await self._attempt(partial(work, row))
            self._is_acting = False

        if self.chosen and not self._is_acting:
            self._is_acting = True
            self.say("")
            self.app.call_later(once, self.chosen)

    def action_move(self, rows: int) -> None:
        self._note = ""
        self._list.action_move(rows)

    def action_page(self, direction: int) -> None:
        self.action_move(direction * self._list.size.height)

    def action_open(self) -> None:
        self._act(self._actions.open)

    def action_review(self) -> None:
        self._act(self._actions.review)

    def action_merge(self) -> None:
        self._act(self._actions.merge)

    def action_clean_up(self) -> None:
        self._act(self._actions.clean_up)

    def action_help(self) -> None:
        self.app.push_screen(HelpScreen.of(self))

    def action_leave(self) -> None:
        self._actions.leave()


async def _in(thread: ThreadPoolExecutor, work: Callable[[], Result]) -> Result:
    return await asyncio.get_running_loop().run_in_executor(thread, work)


def _close_after_work(thread: ThreadPoolExecutor, close: Callable[[], None]) -> None:
    """A cancelled wait leaves its work running, and what that reads must stay open until it ends."""
    thread.submit(close)
    thread.shutdown(wait=False)
