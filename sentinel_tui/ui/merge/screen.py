"""The dialog that shows what a worktree would land, and lands it."""

import asyncio
from collections.abc import Collection
from functools import partial
from typing import ClassVar, get_args

from msgspec import Struct
from rich.text import Text
from textual.app import ComposeResult
from textual.binding import Binding, BindingType
from textual.containers import Vertical, VerticalScroll
from textual.screen import ModalScreen
from textual.widgets import Static

from sentinel_tui.errors import SessionError
from sentinel_tui.ui.keys import action_hints
from sentinel_tui.ui.loop.card_dialog import confirm
from sentinel_tui.ui.palette import palette_of
from sentinel_tui.ui.text import count, line, prose
from sentinel_tui.ui.widgets.field import Field
from sentinel_tui.workspace.contained_git import NeedsConsent
from sentinel_tui.worktrees import merge_wording, merging
from sentinel_tui.worktrees.merge_plan import MergePlan, MergeSource, Method, plan_merge
from sentinel_tui.worktrees.merge_steps import Landed, MergeConflict
from sentinel_tui.worktrees.pull_request import destination_of

METHODS: tuple[Method, ...] = get_args(Method)
MAX_FILES = 500


class HandOver(Struct, frozen=True):
    """The person wants the agent to resolve a conflict."""

    prompt: str


class MergeDialog(ModalScreen[Landed | HandOver | None]):
    """Enter does nothing until a plan is on the screen, and only ever does what the hints say."""

    AUTO_FOCUS = "Field"
    DEFAULT_CSS = """
    MergeDialog { align: center middle; background: $background 70%; }
    MergeDialog > Vertical {
        width: 100; max-width: 100%; height: 26; max-height: 100%;
        padding: 0 1; background: $background; border: round $primary;
    }
    MergeDialog VerticalScroll { height: 1fr; margin: 1 0 0 0; }
    MergeDialog Field, MergeDialog Field:focus { border: round $border-blurred; height: 3; padding: 0 1; }
    """
    BINDINGS: ClassVar[list[BindingType]] = [
        Binding("enter", "confirm", priority=True, id="merge_confirm"),
        Binding("tab", "method(1)", priority=True, id="merge_next_method"),
        Binding("shift+tab", "method(-1)", priority=True, id="merge_previous_method"),
        Binding("pageup", "page(-1)", priority=True, id="merge_page_up"),
        Binding("pagedown", "page(1)", priority=True, id="merge_page_down"),
        Binding("escape", "close", id="merge_close"),
    ]

    def __init__(self, source: MergeSource, idle_sessions: Collection[str]) -> None:
        """`idle_sessions` are open in this app, and at rest."""
        super().__init__()
        self._source, self._idle_sessions = source, idle_sessions
        self._method: Method = "merge"
        self._plan: MergePlan | None = None
        self._agent_prompt = ""
        self._suggested = ""
        self._job: asyncio.Task[None] | None = None
        self._methods, self._notice, self._listing, self._hints = Static(), Static(), Static(), Static()
        self._page = VerticalScroll(self._notice, self._listing, can_focus=False)
        self._message = Field(compact=False)

    def compose(self) -> ComposeResult:
        with Vertical() as frame:
            frame.border_title = line(f"Land {self._source.worktree.root.name} in {self._source.origin.root.name}")
            yield self._methods
            yield self._page
            yield self._message
            yield self._hints

    def on_mount(self) -> None:
        self._message.border_title = "Message"
        self.action_method(0)

    def action_method(self, step: int) -> None:
        if self._job:
            return
        self._method = METHODS[(METHODS.index(self._method) + step) % len(METHODS)]
        self._plan, self._agent_prompt = None, ""
        palette, names = palette_of(self), []
        for method in METHODS:
            style = palette.muted
            if method == self._method:
                style = f"bold reverse {palette.primary}"
            names.append(Text(f" {method} ", style))
        self._methods.update(Text(" ").join(names))
        self._listing.update("")
        self._say("Working out what would land…", palette.muted)
        self.run_worker(self._preview(self._method), exclusive=True)

    async def _preview(self, method: Method) -> None:
        palette, warning = palette_of(self), ""
        try:
            plan = await asyncio.to_thread(plan_merge, self._source, method)
            if method == "pull request":
                warning = (await asyncio.to_thread(destination_of, plan)).warning
        except SessionError as error:
            self._say(str(error), palette.error)
            return
        self._listing.update(self._described(plan))
        self._message.styles.visibility = "visible" if plan.needs_message else "hidden"
        if self._message.value == self._suggested:
            self._message.value = plan.suggested_message
            self._suggested = self._message.value
        self._message.focus()
        if plan.is_empty:
            self._say(merge_wording.nothing_to_land(plan), palette.muted)
        elif obstacle := merge_wording.obstacle(plan):
            if plan.conflicts:
                self._agent_prompt = merge_wording.prompt_for_agent(plan, plan.conflicts)
            self._say(obstacle, palette.error)
        else:
            self._plan = plan
            self._say(warning, palette.warning)

    def _described(self, plan: MergePlan) -> Text:
        palette = palette_of(self)
        rows = [line(f"{merge_wording.heading(plan)}: {count(len(plan.files), 'file')}", "bold")]
        for file in plan.files[:MAX_FILES]:
            size = (f"  {merge_wording.file_size(file)}  ", palette.muted)
            rows.append(Text.assemble("  ", line(file.path), size, line(file.care, palette.warning)))
        if len(plan.files) > MAX_FILES:
            rows.append(line(f"  and {len(plan.files) - MAX_FILES:,} more", palette.muted))
        return Text("\n").join([*rows, *(line(text, palette.muted) for text in merge_wording.contents(plan))])

    def _say(self, text: str, colour: str) -> None:
        self._notice.display = bool(text)
        self._notice.update(prose(f"{text}\n", colour))
        self._page.scroll_home(animate=False)
        hints = [("method(1)", "method"), ("page(-1) page(1)", "scroll"), ("close", "back")]
        if self._job:
            hints = [("close", "stop, and take it back")]
        elif self._agent_prompt:
            hints.insert(0, ("confirm", "hand it to the agent"))
        elif self._plan and self._method == "pull request":
            hints.insert(0, ("confirm", "push, and open it"))
        elif self._plan:
            hints.insert(0, ("confirm", self._method))
        self._hints.update(action_hints(self, *hints))

    def action_confirm(self) -> None:
        if self._agent_prompt:
            self.dismiss(HandOver(self._agent_prompt))
        else:
            self._start(may_run_uncontained=False)

    def _start(self, *, may_run_uncontained: bool) -> None:
        if self._plan and not self._job:
            request = merging.Request(self._plan, self._message.value, self._idle_sessions, may_run_uncontained)
            self._job = asyncio.create_task(self._carry_out(request))
            self._say("Running git and its hooks…", palette_of(self).muted)

    async def _carry_out(self, request: merging.Request) -> None:
        palette = palette_of(self)
        try:
            if request.plan.method != "pull request":
                self.dismiss(await merging.land(request))
                return
            text, colour = f"Opened {await merging.publish(request)}", palette.success
            self._plan = None
        except NeedsConsent as error:
            # On a card, so that a second or a held Enter cannot agree to it.
            text, colour = "", palette.muted
            agreed = partial(self._start, may_run_uncontained=True)
            confirm(self, "Run them uncontained?", str(error), "run them uncontained", agreed)
        except SessionError as error:
            if isinstance(error, MergeConflict):
                self._agent_prompt = error.prompt
            text, colour = str(error), palette.error
        except asyncio.CancelledError:
            text, colour = "Stopped.", palette.warning
        self._job = None
        if self.is_attached:
            self._say(text, colour)

    def action_page(self, direction: int) -> None:
        self._page.scroll_relative(y=direction * self._page.size.height, animate=False)

    def action_close(self) -> None:
        if self._job is None:
            self.dismiss()
        elif not self._job.cancelling():
            self._job.cancel()
