"""The terminal app: opens the launcher, a session or a loop, and closes that session however it ends."""

import asyncio
import gc
import shlex
import signal
from contextlib import suppress
from time import monotonic
from typing import TYPE_CHECKING, ClassVar

from msgspec.structs import replace
from textual.app import App
from textual.binding import Binding, BindingType
from textual.screen import Screen

from sentinel_tui.agents.script import Script
from sentinel_tui.session.errors import SessionError
from sentinel_tui.session.events import Noticed
from sentinel_tui.session.options import Options
from sentinel_tui.session.printable import printable
from sentinel_tui.session.records.journal import SessionRecord
from sentinel_tui.session.supervisor import Session
from sentinel_tui.session.workspace import Workspace
from sentinel_tui.ui.composer.field import Composer
from sentinel_tui.ui.session.tab import MOST_TABS, SessionScreen, window_title
from sentinel_tui.ui.session.view import SessionView
from sentinel_tui.ui.settings.apply import apply_settings, next_theme, theme_names

if TYPE_CHECKING:
    from sentinel_tui.ui.loop.screen import LoopScreen


SECOND_QUIT_SECONDS = 5
START_SECONDS = 1
SAVE_TITLE, RESTORE_TITLE = "\x1b[22;0t", "\x1b[23;0t"


class SentinelApp(App[None]):
    TITLE = "Sentinel"
    CSS_PATH = "sentinel.tcss"
    ENABLE_COMMAND_PALETTE = False
    HORIZONTAL_BREAKPOINTS = [(0, "narrow"), (110, "wide")]  # noqa: RUF012
    BINDINGS: ClassVar[list[BindingType]] = [
        Binding("ctrl+n", "new_tab", priority=True, id="new_tab"),
        Binding("f5,ctrl+pageup", "step_tab(-1)", priority=True, id="previous_tab"),
        Binding("f6,ctrl+pagedown", "step_tab(1)", priority=True, id="next_tab"),
        Binding("ctrl+c", "clear_or_quit", priority=True, id="quit"),
    ]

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
        """That of the tab in front."""
        self.tabs: list[SessionScreen] = []
        self._options, self._window_title = options, ""
        self._second_quit_by = 0.0
        self.watched: LoopScreen | None = None
        self.animation_level = "none"
        apply_settings(self, workspace)
        if watch is not None:
            self._first = self._watch_loop(watch)
        elif options.agent or resume is not None:
            self._first = self._open(self.workspace, options, resume)
        else:
            self._first = self._launcher(options)

    async def on_mount(self) -> None:
        # Waiting here holds back keys typed ahead until there is a field to take them.
        await self.push_screen(self._first)
        self.action_show_tabs()

    def on_unmount(self) -> None:
        if self._driver and self._window_title:
            self._driver.write(RESTORE_TITLE)

    def _launcher(self, options: Options) -> Screen[None]:
        from sentinel_tui.ui.launcher.screen import Launcher

        async def start(options: Options, record: SessionRecord | None) -> None:
            if record is None and any(tab.session.workspace.root == self.workspace.root for tab in self.tabs):
                tab = await self._open_beside(options)
            elif record is None:
                tab = self._open(self.workspace, options, None)
            else:
                tab = self._reopen(options, record)
            if len(self.screen_stack) > 2:
                self.pop_screen()
            self._show(tab)

        def watch(loop: str) -> None:
            if self.tabs:
                raise SessionError(f"A loop needs a terminal of its own. There, run: sentinel watch {loop}")
            if self.watched is None:
                self.switch_screen(self._watch_loop(loop))

        self.workspace.prepare()
        return Launcher(self.workspace, options, start, watch, is_new_tab=bool(self.tabs))

    def _watch_loop(self, prefix: str) -> Screen[None]:
        from sentinel_tui.session.loop.remote import Remote
        from sentinel_tui.ui.loop.screen import LoopScreen

        def take_over() -> None:
            self._show(self._open(self.workspace, Options(), remote.id))
            self.watched = None

        remote = Remote(self.workspace, prefix)
        if remote.root != self.workspace.root:
            self.workspace = Workspace.find(remote.root, self.workspace.environment)
        self.watched = LoopScreen(self.workspace, remote, take_over)
        return self.watched

    def _open(self, workspace: Workspace, options: Options, resume: str | None) -> SessionScreen:
        session = Session(workspace, options, resume=resume, script=self.script)
        self.view = SessionView(session, self.prompt, scripted=self.script is not None)
        self.prompt = None
        tab = SessionScreen(self.view, self.tabs)
        self.tabs.append(tab)
        self.install_screen(tab, f"tab-{id(tab)}")
        return tab

    def _reopen(self, options: Options, record: SessionRecord) -> SessionScreen:
        for number, tab in enumerate(self.tabs, 1):
            if tab.session.id == record.id:
                return tab
            if tab.session.workspace.root == record.root:
                raise SessionError(f"Tab {number} is working in that session's tree. Close it first, with /close.")
        is_here = record.root == self.workspace.root
        workspace = self.workspace if is_here else Workspace.find(record.root, self.workspace.environment)
        tab = self._open(workspace, options, record.id)
        tab.topic = record.title
        return tab

    async def _open_beside(self, options: Options) -> SessionScreen:
        from sentinel_tui.session.side_tree import SideTree

        tree = await asyncio.to_thread(SideTree.add, self.workspace)
        try:
            tab = self._open(tree.workspace, options, None)
        except SessionError:
            tree.remove_if_unused()
            raise
        tab.side_tree = tree
        words = f"This tab has its own worktree, on the branch {tree.branch}. It starts from the latest commit."
        tab.call_after_refresh(tab.view.transcript.add, Noticed("info", words))
        return tab

    def _show(self, tab: SessionScreen) -> None:
        # Keys typed across the switch were meant for neither the card left nor the card reached.
        for each in self.tabs:
            if each.view.is_mounted:
                each.view.answering.disarm()
        self.view, tab.has_news = tab.view, False
        self.switch_screen(tab)
        self.action_show_tabs()

    def action_show_tabs(self) -> None:
        for tab in self.tabs:
            tab.bar.display = len(self.tabs) > 1
            tab.bar.refresh()
        title = window_title(self.tabs, self.workspace.root.name)
        if self._driver and title != self._window_title:
            self._driver.write(f"{'' if self._window_title else SAVE_TITLE}\x1b]2;{title}\a")
            self._window_title = title

    def check_action(self, action: str, parameters: tuple[object, ...]) -> bool:
        is_for_tabs = action in ("new_tab", "step_tab", "go_to_tab")
        return not is_for_tabs or isinstance(self.screen, SessionScreen)

    def action_new_tab(self) -> None:
        try:
            if len(self.tabs) >= MOST_TABS:
                raise SessionError(f"{MOST_TABS} tabs is the limit. Close one with /close.")
            launcher = self._launcher(replace(self._options, agent=None))
        except SessionError as error:
            self._tell(Noticed("error", str(error)))
        else:
            self.push_screen(launcher, lambda _: self._show(self._front))

    @property
    def _front(self) -> SessionScreen:
        return next(tab for tab in self.tabs if tab.view is self.view)

    def action_step_tab(self, step: int) -> None:
        self.action_go_to_tab((self.tabs.index(self._front) + step) % len(self.tabs))

    def action_go_to_tab(self, index: int) -> None:
        if index < len(self.tabs):
            self._show(self.tabs[index])

    def action_close_tab(self) -> None:
        if len(self.tabs) == 1:
            self.call_later(self.action_quit)
        else:
            old = self._front
            self.action_step_tab(-1)
            self.call_later(self._drop, old)

    async def _drop(self, tab: SessionScreen) -> None:
        await self._close(tab)
        self.tabs.remove(tab)
        self.uninstall_screen(tab)
        tab.remove()
        self.action_show_tabs()

    async def _close(self, tab: SessionScreen) -> None:
        if (draft := tab.view.composer.draft).text.strip():
            with suppress(OSError):
                tab.view.prompting.history.add(draft)
        await tab.session.close()
        if tree := tab.side_tree:
            tab.side_tree = None
            await asyncio.to_thread(tree.remove_if_unused)

    def action_export(self) -> None:
        from sentinel_tui.session.records.archive import export

        session = self._front.session
        try:
            if not session.turn:
                raise SessionError("There is nothing to export yet.")
            self._tell(Noticed("info", f"Exported to {export(session.workspace, session.id)}"))
        except SessionError as error:
            self._tell(Noticed("error", str(error)))

    def _tell(self, notice: Noticed) -> None:
        self._front.view.transcript.add(notice)

    async def action_new_task(self) -> None:
        old = self._front
        try:
            tab = self._open(old.session.workspace, replace(old.view.first_options, loop=None, until=None), None)
        except SessionError as error:
            self._tell(Noticed("error", str(error)))
            return
        self.tabs.insert(self.tabs.index(old), self.tabs.pop())
        tab.side_tree, old.side_tree = old.side_tree, None
        old.view.composer.disabled = True
        await old.session.close()
        self._show(tab)
        self.call_later(self._drop, old)

    async def action_quit(self) -> None:
        await self.close_session()
        self.exit()

    async def close_session(self) -> None:
        """Closes every tab's, even if one of them fails to."""
        for fault in await asyncio.gather(*map(self._close, self.tabs), return_exceptions=True):
            if fault:
                raise fault

    async def action_clear_or_quit(self) -> None:
        if isinstance(self.focused, Composer) and self.focused.text:
            self.focused.clear()
        elif monotonic() > self._second_quit_by and any(
            tab.is_in_use for tab in self.tabs if tab.view is not self.view
        ):
            self._second_quit_by = monotonic() + SECOND_QUIT_SECONDS
            self._tell(Noticed("warning", "Another tab is at work or holds a draft. Ctrl+C again closes them all."))
        else:
            await self.action_quit()

    def action_next_theme(self, name: str = "") -> None:
        if name and name not in (names := theme_names(self)):
            self._tell(Noticed("error", f"There is no theme {name!r}. Choose one of: {', '.join(names)}."))
        else:
            self.theme = name or next_theme(self)
            self.notify(f"Theme: {printable(self.theme)}", markup=False, timeout=1.5)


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
        for session in (tab.session for tab in app.tabs if tab.session.turn and script is None):
            root = session.workspace.root
            move = "" if root == workspace.root else f"cd {shlex.quote(str(root))} && "
            print(printable(f"To carry on: {move}sentinel --resume {session.id}", lines=False), flush=True)
        if app.watched and not (app.watched.progress.is_over or app.watched.progress.is_at_limit):
            print(f"The loop goes on. To see it again: sentinel watch {app.watched.remote.id}", flush=True)
    return status


async def _run(app: SentinelApp) -> int:
    received: list[int] = []

    def leave(number: int) -> None:
        received.append(number)
        app.call_later(app.action_quit)

    for number in (signal.SIGTERM, signal.SIGHUP, signal.SIGINT):
        asyncio.get_running_loop().add_signal_handler(number, leave, number)
    asyncio.get_running_loop().call_later(START_SECONDS, gc.enable)
    try:
        await app.run_async()
    finally:
        await app.close_session()
    return 128 + received[0] if received else app.return_code or 0
