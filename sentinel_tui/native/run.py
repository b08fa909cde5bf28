"""Runs a session in the agent's own screen to its end, closes it however that comes, and says how to carry on."""

import asyncio
import signal
from collections.abc import Sequence
from contextlib import closing, suppress
from typing import cast

from sentinel_tui.agents.child import exit_cause
from sentinel_tui.agents.native import NativeAgent
from sentinel_tui.agents.native_launch import NativeLaunch, check_arguments, choose_program, native_adapter
from sentinel_tui.agents.protocol import ConfigError
from sentinel_tui.agents.terminal_program import LeftBeforeCheckIn
from sentinel_tui.errors import SessionError, UsageError
from sentinel_tui.journal.events import Checkpointed
from sentinel_tui.journal.options import Options
from sentinel_tui.journal.store import Journal
from sentinel_tui.loop.viewers import Viewers
from sentinel_tui.native.pane import WatchPane
from sentinel_tui.native.terminal import Terminal, reset_if_killed
from sentinel_tui.native.view import NativeView
from sentinel_tui.native.wording import fault_words, summary
from sentinel_tui.session.opening import agent_for, id_and_options
from sentinel_tui.session.session import Session
from sentinel_tui.workspace.config import Config
from sentinel_tui.workspace.workspace import Workspace
from sentinel_tui.worktrees.entering import workspace_for
from sentinel_tui.worktrees.records import latest_conversation
from sentinel_tui.worktrees.removal import leave

KEYBOARD_SIGNALS = (signal.SIGINT, signal.SIGQUIT)


class NativeRun:
    """One use of `sentinel --native`."""

    _session: Session
    _view: NativeView
    _viewers: Viewers
    _pane: WatchPane

    def __init__(self, origin: Workspace, config: Config, *, wants_pane: bool | None) -> None:
        self._wants_pane = wants_pane
        self._origin = origin
        self._config = config
        self._terminal = Terminal()
        self._signal = 0
        self._is_told_to_end = asyncio.Event()
        self._return_code: int | None = None
        self._fault: Exception | None = None

    async def run(self, options: Options, resume: str | None, prompt: str, arguments: Sequence[str]) -> int:
        """Gives the exit status. Raises SessionError where the session cannot be opened."""
        self._open(options, resume, prompt, arguments)
        for number in (signal.SIGTSTP, signal.SIGCONT, signal.SIGWINCH, signal.SIGTTIN, signal.SIGTTOU):
            signal.signal(number, signal.SIG_DFL)  # The launcher leaves its own handlers behind.
        loop = asyncio.get_running_loop()
        for number in (signal.SIGTERM, signal.SIGHUP, *KEYBOARD_SIGNALS):
            loop.add_signal_handler(number, self._on_signal, number)
        with reset_if_killed():
            try:
                await self._supervise_until_told_to_end()
            finally:
                await self._close()
        self._say_parting_words()
        return self._exit_status()

    def _open(self, options: Options, resume: str | None, prompt: str, arguments: Sequence[str]) -> None:
        """All that can be refused is checked before a worktree is made or a session is stored."""
        origin = workspace = self._origin
        origin.prepare()
        in_force = options
        if resume is not None:
            resume = resume or latest_conversation(origin)
            workspace = workspace_for(origin, options, resume)
            with closing(Journal(workspace.journal_file)) as journal:
                resume, in_force = id_and_options(journal, workspace, options, resume)
        if in_force.loop:
            raise UsageError(f"Session {resume} is a loop. Go on with it by `sentinel run --resume {resume}`.")
        kind = agent_for(in_force, self._config)
        adapter = native_adapter(kind)
        check_arguments(kind.title, arguments, adapter.refused_arguments)
        trees = (origin.root, origin.repository, workspace.root)
        program, notice = choose_program(kind, adapter, origin.environment, trees, origin.state / "checked-programs")
        launch = NativeLaunch(adapter, program, tuple(arguments), prompt, hand_over=lambda: self._view.hand_over())
        if resume is None:
            workspace = workspace_for(origin, options, None)
        try:
            self._session = Session(workspace, options, resume=resume, config=self._config, native=launch)
        except SessionError:
            if options.worktree:
                leave(workspace)
            raise
        self._session.trust.offers_import = True
        self._view = NativeView(self._session, self._terminal)
        self._viewers = Viewers(self._session)
        self._pane = WatchPane(workspace, self._terminal)
        if notice:
            self._session.bus.notice("info", notice)

    def _on_signal(self, number: int) -> None:
        """Keys are the agent's to act on, while it has the terminal."""
        if number not in KEYBOARD_SIGNALS or self._view.has_terminal:
            self._signal = self._signal or number
            self._is_told_to_end.set()

    async def _supervise_until_told_to_end(self) -> None:
        supervising = asyncio.create_task(self._supervise())
        ends = [asyncio.create_task(event.wait()) for event in (self._is_told_to_end, self._view.has_input_ended)]
        await asyncio.wait([supervising, *ends], return_when=asyncio.FIRST_COMPLETED)
        self._fault = self._session.lifecycle.fault
        for task in (supervising, *ends):
            task.cancel()
        with suppress(asyncio.CancelledError):
            await supervising

    async def _supervise(self) -> None:
        self._viewers.start()
        try:
            await self._pane.open(self._session.id, is_wanted=self._wants_pane)
        except SessionError as error:
            self._session.bus.notice("warning", f"The pane for `sentinel watch` did not open. {error}")
        except EOFError:
            return
        await self._session.start()
        if agent := cast(NativeAgent | None, self._session.lifecycle.agent):
            self._view.attach(agent)
            self._return_code = await agent.exited()

    async def _close(self) -> None:
        was_launched = not self._view.has_terminal
        self._view.detach()
        self._viewers.stop()
        try:
            await asyncio.gather(self._session.close(), self._pane.close())
        finally:
            has_quit = isinstance(self._fault, LeftBeforeCheckIn) or (self._return_code == 0 and not self._fault)
            self._terminal.restore(was_left_in_order=has_quit or not was_launched)
            # A closing terminal may send a second one, which must not cut the clearing up short.
            asyncio.get_running_loop().remove_signal_handler(signal.SIGHUP)
            signal.signal(signal.SIGHUP, signal.SIG_IGN)

    def _say_parting_words(self) -> None:
        session, say = self._session, self._terminal.say
        # A fault is worded here, since its notice advises a prompt that can no longer be sent.
        levels = ("warning",) if self._fault else ("warning", "error")
        for notice in self._view.unshown:
            if notice.level in levels:
                say(f"sentinel: {notice.text}")
        if self._fault:
            say(f"sentinel: {fault_words(self._fault)}")
        elif self._return_code:
            say(f"sentinel: {session.kind.title} ended with {exit_cause(self._return_code)}.")
        elif self._return_code == 0:
            # An agent's own last words may offer a way back to a process that is gone.
            say(f"{session.kind.title} has ended, with all that it started.")
        if session.turn:
            with closing(Journal(session.workspace.journal_file)) as journal:
                stored = journal.events(session.id, only=Checkpointed)
            taken = [each.checkpoint for each in stored if isinstance(each, Checkpointed)]
            steps = [each for each in taken if each.note.kind == "step" and each.note.session == session.id]
            say("\n".join(summary(session, steps, self._origin.root)))
        if session.taken_back_at_close:  # Its worktree stays too, for the redo.
            say(session.taken_back_at_close)
        elif session.worktree and (left := leave(session.workspace)):
            say(left)

    def _exit_status(self) -> int:
        if self._signal:
            return 128 + self._signal
        if isinstance(self._fault, ConfigError):
            return UsageError.exit_code
        if self._fault or self._return_code is None:
            return 1
        if self._return_code < 0:
            return 128 - self._return_code
        return self._return_code
