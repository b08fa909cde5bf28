"""Lists what the agent has left running, with each command's ports and log, and stops one."""

import asyncio
from collections.abc import Callable
from time import monotonic
from typing import ClassVar

from rich.text import Text
from textual.app import ComposeResult
from textual.binding import Binding, BindingType
from textual.screen import ModalScreen
from textual.widgets import Static

from sentinel_tui.errors import SessionError
from sentinel_tui.journal.gauges import roughly
from sentinel_tui.session.jobs import LOOK_SECONDS, Job, Jobs
from sentinel_tui.ui.keys import action_hints
from sentinel_tui.ui.palette import palette_of
from sentinel_tui.ui.text import line, prose
from sentinel_tui.ui.widgets.cursor_list import CursorList
from sentinel_tui.ui.widgets.scroller import Pager

PORT_COLUMNS = 12


class _Log(Pager):
    FOLLOWS = True


class JobsScreen(ModalScreen[None]):
    """The list, newest first, over the chosen command's log."""

    DEFAULT_CSS = """
    JobsScreen CursorList { height: 7; overflow-x: hidden; border: round $border-blurred; }
    JobsScreen _Log { height: 1fr; padding: 0 1; border: round $border-blurred; border-title-color: $text-muted; }
    """
    BINDINGS: ClassVar[list[BindingType]] = [
        Binding("escape", "dismiss", id="jobs_close"),
        Binding("up", "move(-1)", priority=True, id="jobs_up"),
        Binding("down", "move(1)", priority=True, id="jobs_down"),
        Binding("pageup", "page(-1)", priority=True, id="jobs_page_up"),
        Binding("pagedown", "page(1)", priority=True, id="jobs_page_down"),
        Binding("ctrl+x", "stop", priority=True, id="jobs_stop"),
    ]

    def __init__(self, jobs: Jobs, tell_agent: Callable[[list[str]], None]) -> None:
        super().__init__()
        self._jobs = jobs
        self._tell_agent = tell_agent
        self._rows: list[Job] = []
        self._ports: dict[Job, set[int]] = {}
        self._shown: tuple[Job | None, str] | None = None
        self._loading = asyncio.Lock()
        self._list = CursorList(self._row, self._load)
        self._list.can_focus = False
        self._output = _Log()
        self._hints = Static(classes="hints")

    def compose(self) -> ComposeResult:
        yield Static("What the agent has left running. It ends with the session.", classes="bar")
        yield from (self._list, self._output, self._hints)

    def on_mount(self) -> None:
        self._output.border_title = "Its latest output"
        keys = (("move(-1) move(1)", "choose"), ("page(-1) page(1)", "scroll"), ("stop", "stop"), ("dismiss", "back"))
        self._hints.update(action_hints(self, *keys))
        self._load()
        self.set_interval(LOOK_SECONDS, self._load)

    def action_move(self, rows: int) -> None:
        self._list.action_move(rows)

    def action_page(self, direction: int) -> None:
        self._output.page(direction)

    def action_stop(self) -> None:
        if self._chosen and self._chosen.is_running:
            # The app's worker, since closing this screen must not leave the agent untold.
            self.app.run_worker(self._stop(self._chosen))

    @property
    def _chosen(self) -> Job | None:
        if not self._rows:
            return None
        return self._rows[self._list.cursor]

    async def _stop(self, job: Job) -> None:
        try:
            await self._jobs.stop(job, self._tell_agent)
        except SessionError as error:
            self.app.notify(str(error), severity="error", markup=False)
        self._list.refresh()

    def _load(self) -> None:
        self.run_worker(self._refill())

    async def _refill(self) -> None:
        async with self._loading:
            before, self._rows = self._chosen, self._jobs.all[::-1]
            self._list.cursor = next((index for index, job in enumerate(self._rows) if job is before), 0)
            self._list.set_length(len(self._rows))
            await self._show_log(self._chosen)
            running = [job for job in self._rows if job.is_running]
            self._ports = {job: await asyncio.to_thread(job.processes.ports) for job in running}
            self._list.refresh()

    async def _show_log(self, job: Job | None) -> None:
        """The text stays still while the person has scrolled back in it."""
        if self._shown and self._shown[0] is job and self._output.top is not None:
            return
        text = "Nothing runs in the background."
        if job:
            output = await asyncio.to_thread(self._jobs.log_of, job)
            text = Text.from_ansi(output.replace("\r\n", "\n")).plain.strip("\n") or "Sentinel has no output of it."
        if self._shown != (job, text):
            self._shown = job, text
            self._output.show(prose(text))
            self._output.top = None

    def _row(self, index: int, width: int) -> Text:
        job, palette = self._rows[index], palette_of(self)
        state = Text("○ ended", palette.muted)
        ports = ""
        if job.is_running:
            state = Text(f"● {roughly(monotonic() - job.began)}", palette.primary)
            ports = " ".join(f":{port}" for port in sorted(self._ports.get(job, ())))
        state.pad_right(max(10 - state.cell_len, 1))
        command = line(" ".join(job.step.command[:1000].split()))
        return Text.assemble(state, (f"{ports:<{PORT_COLUMNS}} ", palette.accent), command)
