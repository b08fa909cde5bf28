"""The terminal app: paints at once, then opens the launcher, a session, a loop or the overview.

Whatever this module imports at its top delays the first frame.
"""

import asyncio
from pathlib import Path
from typing import TYPE_CHECKING, ClassVar

from msgspec.structs import replace
from textual import events
from textual.app import App
from textual.binding import Binding, BindingType
from textual.screen import Screen

from sentinel_tui.errors import SessionError, UsageError
from sentinel_tui.journal.options import Options
from sentinel_tui.ui.session.tabs import Tabs
from sentinel_tui.ui.settings.apply import apply_keys, apply_themes
from sentinel_tui.ui.splash import Splash
from sentinel_tui.ui.terminal import Terminal
from sentinel_tui.workspace.config import Config, load_config
from sentinel_tui.workspace.workspace import Workspace

if TYPE_CHECKING:
    from sentinel_tui.agents.script import Script
    from sentinel_tui.journal.store import SessionRecord
    from sentinel_tui.ui.session.base_tab import BaseTab

WIDE_COLUMNS = 110


class SentinelApp(App[None], inherit_bindings=False):
    """Holds the tabs, and replays the keys that were typed before the first screen was ready."""

    TITLE = "Sentinel"
    ENABLE_COMMAND_PALETTE = False
    HORIZONTAL_BREAKPOINTS = [(0, "narrow"), (WIDE_COLUMNS, "wide")]  # noqa: RUF012
    BINDINGS: ClassVar[list[BindingType]] = [Binding("ctrl+c", "clear_or_quit", priority=True, id="quit")]

    def __init__(
        self,
        workspace: Workspace,
        options: Options,
        config: Config | None = None,
        *,
        prompt: str | None = None,
        resume: str | None = None,
        watch: str | None = None,
        overview: bool = False,
        script: "Script | None" = None,
        native: bool | None = None,
    ) -> None:
        """`watch` is a loop's or a session's id, or '' for the latest. Raises SessionError for a faulty theme.

        `native` is how the first launcher's switch for the agent's own screen starts. With None it has none.
        """
        super().__init__(Terminal)
        self.workspace, self.tabs = workspace, Tabs(self, workspace, prompt, script)
        self.fault: SessionError | None = None
        """Why the first screen or its agent could not be started."""
        self.native_choice: tuple[Options, str | None] | None = None
        """Set when the app has ended to make way for an agent's own screen: the options, and the session to resume."""
        self._native = native
        self.animation_level = "none"
        self._options, self._resume, self._watch = options, resume, watch
        self._starts_with_overview = overview
        self._config = config or load_config(workspace)
        self._typed_ahead: list[events.Event] | None = []
        apply_themes(self, workspace, self._config)

    @property
    def is_open(self) -> bool:
        return self._typed_ahead is None

    @property
    def _starts_a_session(self) -> bool:
        return self._watch is None and (bool(self._options.agent) or self._resume is not None)

    def get_default_screen(self) -> Screen[None]:
        return Splash(has_composer=self._starts_a_session)

    def on_ready(self) -> None:
        self.call_later(self._open)

    async def _open(self) -> None:
        """Runs in the app's own queue, so no later key overtakes those typed ahead."""
        self.stylesheet.read(Path(__file__).with_name("sentinel.tcss"))
        try:
            apply_keys(self, self.workspace, self._config)
            first = await self._first_screen()
        except SessionError as error:
            self.fault = error
            self.exit()
            return
        # Textual would add the class only after laying the screen out once without it.
        await self.push_screen(first.add_class("wide" if self.size.width >= WIDE_COLUMNS else "narrow"))
        self.tabs.redraw()
        typed, self._typed_ahead = self._typed_ahead or [], None
        for event in typed:
            await self.on_event(event)

    async def on_event(self, event: events.Event) -> None:
        if self._typed_ahead is not None and isinstance(event, events.Key | events.Paste):
            self._typed_ahead.append(event)
        else:
            await super().on_event(event)

    def on_unmount(self) -> None:
        self.tabs.restore_title()

    async def _first_screen(self) -> Screen[None]:
        if self._starts_a_session:
            tab = await self.tabs.open(
                self.workspace, self._options, self._resume, self._config, on_config_error=self._leave_for_wrong_options
            )
            return tab.screen
        if self._starts_with_overview:
            self.tabs.after_last = self._overview
            return self._overview()
        if self._watch is not None:
            return self._watch_tab(self._watch).screen
        return await self._launcher(self._options, self._config)

    def _leave_for_wrong_options(self, why: str) -> None:
        """Only another command line can mend them."""
        if len(self.tabs.all) == 1 and self.fault is None:
            self.fault = UsageError(why)
            self.call_later(self.action_quit)

    async def _launcher(self, options: Options, config: Config) -> Screen[None]:
        from sentinel_tui.ui.launcher.screen import Launcher
        from sentinel_tui.workspace.export import search

        async def start(options: Options, record: "SessionRecord | None") -> None:
            if record:
                tab = await self.tabs.reopen(options, record)
            else:
                tab = await self.tabs.open_another(options)
            self.tabs.bring_forward(tab)

        def watch(loop: str) -> None:
            self.tabs.bring_forward(self.tabs.find(loop) or self._watch_tab(loop))

        def start_native(options: Options, record: "SessionRecord | None") -> None:
            self.native_choice = options, record.id if record else None
            self.exit()

        self.workspace.prepare()
        recent = await asyncio.to_thread(search, self.workspace)
        return Launcher(
            self.workspace,
            options,
            config,
            recent=recent,
            start=start,
            watch=watch,
            is_new_tab=bool(self.tabs.all),
            start_native=None if self.tabs.all or self._native is None else start_native,
            native=bool(self._native),
        )

    def _watch_tab(self, prefix: str) -> "BaseTab":
        from sentinel_tui.ui.overview.watching import watch

        return watch(self.tabs, self.workspace, prefix)

    def _overview(self) -> Screen[None]:
        from sentinel_tui.ui.overview.actions import OverviewActions
        from sentinel_tui.ui.overview.screen import OverviewScreen

        return OverviewScreen(self.workspace, OverviewActions(self.tabs, self.workspace))

    def action_overview(self) -> None:
        self.push_screen(self._overview())

    def action_merge(self) -> None:
        from sentinel_tui.ui.merge.flow import offer_merge

        offer_merge(self.tabs, self.workspace, self.tabs.front.root)

    async def action_new_tab(self) -> None:
        try:
            self.tabs.require_free_tab()
            options = replace(
                self._options, agent=None, worktree=self.tabs.works_in(self.workspace.root) or self._options.worktree
            )
            launcher = await self._launcher(options, load_config(self.workspace))
        except SessionError as error:
            self.tabs.front.warn(str(error))
        else:
            self.push_screen(launcher, lambda _: self.tabs.show(self.tabs.front))

    async def action_clear_or_quit(self) -> None:
        if not self.tabs.all or self.tabs.confirm_quit():
            await self.action_quit()

    async def action_quit(self) -> None:
        await self.tabs.close_all()
        self.exit()
