"""The agent's life: it is started, may work unprompted, fails or is dropped, and is started again."""

import asyncio
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager
from dataclasses import dataclass
from typing import cast

from msgspec import structs

from sentinel_tui.agent_setup.trusted import AgentSetup
from sentinel_tui.agents.catalog import AgentKind
from sentinel_tui.agents.controls import WorksUnprompted
from sentinel_tui.agents.native import NativeHost
from sentinel_tui.agents.native_launch import NativeLaunch
from sentinel_tui.agents.own_sandbox import own_sandbox
from sentinel_tui.agents.protocol import Agent, AgentError, ConfigError, Host, Setup
from sentinel_tui.agents.script import Script
from sentinel_tui.checkpoints.records import HistoryError
from sentinel_tui.errors import SessionError
from sentinel_tui.journal.bus import EventBus
from sentinel_tui.journal.events import Started
from sentinel_tui.journal.options import Options
from sentinel_tui.policy.levels import CANNOT_HOLD
from sentinel_tui.sandbox.sandbox import WITHOUT_TRACING
from sentinel_tui.session.budget import BudgetEnforcer
from sentinel_tui.session.commands import CommandRunner
from sentinel_tui.session.loading.loader import SetupLoader
from sentinel_tui.session.turn import Turn
from sentinel_tui.workspace.workspace import Workspace


@dataclass(frozen=True, kw_only=True)
class AgentLauncher:
    """Builds and starts the agent that the session's options name."""

    kind: AgentKind
    current_options: Callable[[], Options]
    workspace: Workspace
    script: Script | None
    roles: Callable[[], dict[str, str]]
    agent_setup: Callable[[], AgentSetup]
    host: Host
    loader: SetupLoader
    bus: EventBus
    commands: CommandRunner
    budget_enforcer: BudgetEnforcer
    open_session: Callable[[], Awaitable[None]]
    native: NativeLaunch | None

    @property
    def options(self) -> Options:
        return self.current_options()

    async def build(self, *, is_fresh: bool) -> Agent:
        """Unless `is_fresh`, the agent gets the conversation that it last saved."""
        kind, options, bus = self.kind, self.options, self.bus
        kind.check_server(options.base_url)
        needs_check = self.script is None and self.native is None
        if needs_check and (missing := kind.missing(self.workspace.environment, options.base_url)):
            raise AgentError(f"{kind.title} is not ready: {missing}.")
        conversation = None
        if not is_fresh:
            conversation = await bus.run(lambda: bus.journal.conversation(bus.session))
        setup = Setup(
            root=self.workspace.root,
            cwd=self.workspace.cwd,
            environment=self.commands.environment,
            model=options.model,
            effort=options.effort,
            base_url=options.base_url,
            conversation=conversation,
            script=self.script,
            team=bool(options.team),
            roles=self.roles(),
            agent_setup=self.agent_setup(),
        )
        setup = await self.loader.load(setup)
        if native := self.native:
            setup = structs.replace(
                setup, command=(native.program,), arguments=native.arguments, first_prompt=native.first_prompt
            )
            return await asyncio.to_thread(native.adapter, setup, cast(NativeHost, self.host))
        return await asyncio.to_thread(kind.build, setup, self.host)

    async def start(self, agent: Agent) -> str:
        """Starts the agent while the session opens, since both are slow. Returns the model's name."""
        opening = asyncio.ensure_future(self.open_session())
        if self.native:
            self.native.hand_over()
        try:
            return await agent.start()
        finally:
            await opening

    async def announce(self, model: str) -> None:
        """Checks that the budget can count the model, then says what runs and what Sentinel cannot enforce."""
        kind, why_no_sandbox = self.kind, self.commands.why_no_sandbox
        await self.budget_enforcer.expect(model)
        level, sandbox = self.commands.level, self.commands.sandbox
        self.say_what_runs(model)
        if self.options.ask not in (None, level):
            self.bus.notice("warning", CANNOT_HOLD)
        if why_no_sandbox:
            agents_own = await asyncio.to_thread(own_sandbox, kind.name, self.workspace.environment)
            if agents_own:
                self.bus.notice("info", f"Commands run in {agents_own}.")
        elif sandbox.why_asks_more:
            self.bus.notice("warning", f"{sandbox.why_asks_more} {sandbox.why_untraced}".strip())
        elif sandbox.why_untraced:
            self.bus.notice("info", f"{sandbox.why_untraced} {WITHOUT_TRACING}")
        if not kind.enforces.every_call:
            self.bus.notice("warning", f"{kind.title}: {kind.enforces.describe()}.")

    def say_what_runs(self, model: str) -> None:
        self.bus.emit(
            Started(
                self.kind.name,
                model,
                scripted=self.script is not None,
                no_sandbox=self.commands.why_no_sandbox,
                ask=self.commands.level,
                failed_walls=tuple(self.commands.sandbox.walls.failures) if not self.commands.why_no_sandbox else (),
                effort=self.options.effort or "",
            )
        )


class AgentLifecycle:
    """Holds the session's agent while there is one, and replaces it after a fault."""

    def __init__(
        self,
        launcher: AgentLauncher,
        *,
        current_turn: Callable[[], Turn],
        close_cards: Callable[[], None],
        finish_steps: Callable[[], Awaitable[None]],
        on_change: Callable[[], None],
        on_config_error: Callable[[str], None] | None,
    ) -> None:
        """`close_cards` is called before an agent is closed, and `finish_steps` after."""
        self._launcher = launcher
        self._current_turn = current_turn
        self._close_cards = close_cards
        self._finish_steps = finish_steps
        self._on_change = on_change
        self._on_config_error = on_config_error
        self._last_told = (0, "")
        self._is_retired = False
        self._starts_fresh = False
        self._model = ""
        self.launching = asyncio.Lock()
        self.agent: Agent | None = None
        self.fault: Exception | None = None
        """The first that an agent of this session failed with."""
        self.resting = asyncio.Event()
        """Clear while the agent works on something that nobody prompted."""
        self.resting.set()

    async def start(self) -> None:
        """Starts an agent if there is none. A fault is shown, not raised."""
        async with self.launching:
            self._on_change()
            try:
                if self.agent is None and not self._is_retired:
                    if self._launcher.native:
                        self.retire()  # The session ends with the agent's screen.
                    self.agent = agent = await self._launcher.build(is_fresh=self._starts_fresh)
                    self._model = await self._launcher.start(agent) or self._model
                    self._starts_fresh = False
                    await self._launcher.announce(self._model)
            except Exception as error:
                await self.fail(error)
                if isinstance(error, ConfigError) and self._on_config_error:
                    self._on_config_error(str(error))
        self._on_change()

    @asynccontextmanager
    async def held(self) -> AsyncIterator[Agent | None]:
        """Gives the agent, if there is one, and lets no turn begin meanwhile."""
        try:
            async with self.launching:
                yield self.agent
        finally:
            self._on_change()

    def announce_change(self, model: str | None = None) -> None:
        """Says that the agent goes on with another model, or with another effort."""
        self._model = model or self._model
        self._launcher.say_what_runs(self._model)

    def note_model(self, model: str) -> None:
        """For a model that the person chose in the agent's own screen."""
        if self.launching.locked():
            self._model = model
        elif model != self._model:
            self.announce_change(model)

    async def forget(self) -> None:
        """Drops the agent. The next one starts with an empty conversation."""
        async with self.launching:
            await self.drop()
            self._starts_fresh = True

    async def renew(self) -> None:
        """Drops the agent without stopping the turn. The next one carries on the conversation."""
        async with self.launching:
            if self.agent:
                turn = self._current_turn()
                was_stopping = turn.is_stopping
                await self.drop()
                turn.is_stopping = was_stopping

    def retire(self) -> None:
        """No agent is started from now on."""
        self._is_retired = True

    async def fail(self, error: Exception) -> None:
        """Shows the fault, and drops the agent."""
        turn = self._current_turn()
        turn.agent_fault = error
        self.fault = self.fault or error
        if isinstance(error, AgentError | HistoryError | SessionError):
            message = str(error)
        else:
            message = f"The agent stopped on {type(error).__name__}: {error}. Send a prompt to start it again."
        # A prompt given at the start meets the same fault as the start itself, within one turn.
        if (turn.number, message) != self._last_told:
            self._last_told = turn.number, message
            self._launcher.bus.notice("error", message)
        await self.drop()

    async def stop_unprompted(self) -> None:
        """Such work has no task to cancel. An agent that cannot stop it is dropped, until the next prompt."""
        if isinstance(self.agent, WorksUnprompted):
            self._close_cards()
            await self.agent.stop_unprompted()
        elif self._launcher.native and self.resting.is_set():
            self._close_cards()
        else:
            await self.drop()

    async def drop(self) -> None:
        """Closes the agent, its cards and its steps."""
        agent, self.agent = self.agent, None
        self.resting.set()
        self._close_cards()
        if agent:
            await agent.close()
            self._launcher.budget_enforcer.drop_requests()
        await self._finish_steps()
        self._on_change()
