"""The terminal app: opens the launcher, a session or a loop, and closes that session however it ends."""

import asyncio
import signal
from contextlib import closing, suppress
from typing import TYPE_CHECKING, ClassVar

from msgspec.structs import replace
from textual.app import App, ComposeResult
from textual.binding import Binding, BindingType
from textual.screen import Screen

from sentinel_tui.agents.script import Script
from sentinel_tui.session.errors import SessionError
from sentinel_tui.session.events import Noticed
from sentinel_tui.session.journal import Journal
from sentinel_tui.session.options import Options
from sentinel_tui.session.supervisor import Session
from sentinel_tui.session.workspace import Workspace
from sentinel_tui.ui.composer import Composer
from sentinel_tui.ui.palette import palettes
from sentinel_tui.ui.session_view import SessionView

if TYPE_CHECKING:
    from sentinel_tui.ui.loop.screen import LoopScreen


class SessionScreen(Screen[None]):
    def __init__(self, view: SessionView) -> None:
        super().__init__()
        self.view = view

    def compose(self) -> ComposeResult:
        yield self.view


class SentinelApp(App[None]):
    TITLE = "Sentinel"
    CSS_PATH = "sentinel.tcss"
    ENABLE_COMMAND_PALETTE = False
    HORIZONTAL_BREAKPOINTS = [(0, "narrow"), (110, "wide")]  # noqa: RUF012
    BINDINGS: ClassVar[list[BindingType]] = [Binding("ctrl+c", "clear_or_quit", priority=True)]

    def __init__(
        self,
        workspace: Workspace,
        options: Options,
        *,
        prompt: str | None = None,
        resume: str | None = None,
        watch: str | None = None,
        script: Script | None = None,
    ) -> None:
        """`watch` is the start of a loop's id, or '' for the latest. Raises SessionError before any drawing."""
        super().__init__()
        self.workspace, self.prompt, self.script = workspace, prompt, script
        self.view: SessionView | None = None
        self.watched: LoopScreen | None = None
        self.animation_level = "none"
        for name, palette in palettes().items():
            self.register_theme(palette.theme(name))
        theme = workspace.environment.get("SENTINEL_THEME") or "dark"
        if theme not in palettes():
            raise SessionError(f"SENTINEL_THEME is {theme!r}. Choose one of: {', '.join(palettes())}.")
        self.theme = theme
        if watch is not None:
            self._first = self._watch_loop(watch)
        elif options.agent or resume is not None:
            self._first = self._open(options, resume)
        else:
            self._first = self._launcher(options)

    def on_mount(self) -> None:
        self.push_screen(self._first)

    def _launcher(self, options: Options) -> Screen[None]:
        from sentinel_tui.ui.launcher import Launcher

        def start(options: Options, resume: str | None) -> None:
            if self.view is None and self.watched is None:
                self.switch_screen(self._open(options, resume))

        def watch(loop: str) -> None:
            if self.view is None and self.watched is None:
                self.switch_screen(self._watch_loop(loop))

        self.workspace.prepare()
        with closing(Journal(self.workspace.journal_file)) as journal:
            return Launcher(self.workspace, options, journal.sessions(self.workspace.root), start, watch)

    def _watch_loop(self, prefix: str) -> Screen[None]:
        from sentinel_tui.session.loop.remote import Remote
        from sentinel_tui.ui.loop.screen import LoopScreen

        def take_over() -> None:
            self.switch_screen(self._open(Options(), remote.id))
            self.watched = None

        remote = Remote(self.workspace, prefix)
        if remote.root != self.workspace.root:
            self.workspace = Workspace.find(remote.root, self.workspace.environment)
        self.watched = LoopScreen(self.workspace, remote, take_over)
        return self.watched

    def _open(self, options: Options, resume: str | None) -> Screen[None]:
        session = Session(self.workspace, options, resume=resume, script=self.script)
        self.view = SessionView(session, self.prompt, scripted=self.script is not None)
        self.prompt = None
        return SessionScreen(self.view)

    async def action_new_task(self) -> None:
        if (old := self.view) is None:
            return
        try:
            screen = self._open(replace(old.first_options, loop=None, until=None), None)
        except SessionError as error:
            old.transcript.add(Noticed("error", str(error)))
            return
        old.composer.disabled = True
        await old.session.close()
        self.switch_screen(screen)

    async def action_quit(self) -> None:
        await self.close_session()
        self.exit()

    async def close_session(self) -> None:
        if self.view:
            await self.view.session.close()

    async def action_clear_or_quit(self) -> None:
        if isinstance(self.focused, Composer) and self.focused.text:
            self.focused.clear()
        else:
            await self.action_quit()

    def action_next_theme(self) -> None:
        names = list(palettes())
        self.theme = names[(names.index(self.theme) + 1) % len(names)]


def run_app(
    workspace: Workspace,
    options: Options,
    *,
    prompt: str | None,
    resume: str | None,
    watch: str | None = None,
    script: Script | None = None,
) -> int:
    """Raises SessionError when the session cannot be opened."""
    app = SentinelApp(workspace, options, prompt=prompt, resume=resume, watch=watch, script=script)
    status = asyncio.run(_run(app))
    with suppress(OSError):  # After a hang-up there is no terminal to write to.
        if app.view and app.view.session.turn and script is None:
            print(f"To carry on: sentinel --resume {app.view.session.id}", flush=True)
        elif app.watched and not (app.watched.progress.is_over or app.watched.progress.is_at_limit):
            print(f"The loop goes on. To see it again: sentinel watch {app.watched.remote.id}", flush=True)
    return status


async def _run(app: SentinelApp) -> int:
    received: list[int] = []

    def leave(number: int) -> None:
        received.append(number)
        app.call_later(app.action_quit)

    for number in (signal.SIGTERM, signal.SIGHUP, signal.SIGINT):
        asyncio.get_running_loop().add_signal_handler(number, leave, number)
    try:
        await app.run_async()
    finally:
        await app.close_session()
    return 128 + received[0] if received else app.return_code or 0
