"""The agent's life: it is started, may work unprompted, fails or is dropped, and is started again."""

import asyncio
from collections.abc import Callable

from sentinel_tui.agents.own_sandbox import own_sandbox
from sentinel_tui.agents.protocol import Agent, AgentError, ConfigError, Setup
from sentinel_tui.agents.script import Script
from sentinel_tui.checkpoints.records import HistoryError
from sentinel_tui.errors import SessionError
from sentinel_tui.journal.events import Started
from sentinel_tui.session.services import SessionServices


class AgentLifecycle:
    def __init__(self, parts: SessionServices, script: Script | None, on_change: Callable[[], None]) -> None:
        self._parts = parts
        self._script = script
        self._on_change = on_change
        self._last_told = (0, "")
        self._is_over = self._forgets = False
        self.launching = asyncio.Lock()
        self.agent: Agent | None = None
        self.fault: Exception | None = None
        self.on_wrong_options: Callable[[str], None] | None = None
        self.resting = asyncio.Event()
        """Clear while the agent works on something that nobody prompted."""
        self.resting.set()

    async def start(self) -> None:
        async with self.launching:
            self._on_change()
            try:
                if self.agent is None and not self._is_over:
                    self._parts.ledger_watch.start()
                    await self._launch()
            except Exception as error:
                await self.fail(error)
                if isinstance(error, ConfigError) and self.on_wrong_options:
                    self.on_wrong_options(str(error))
        self._on_change()

    async def forget(self) -> None:
        """The next start has an empty context."""
        async with self.launching:
            await self.drop()
            self._forgets = True

    def retire(self) -> None:
        """No start follows."""
        self._is_over = True

    async def fail(self, error: Exception) -> None:
        self.fault = error
        plain = isinstance(error, AgentError | HistoryError | SessionError)
        unexpected = f"The agent stopped on {type(error).__name__}: {error}. Send a prompt to start it again."
        message = unexpected
        if plain:
            message = str(error)
        # A prompt given at the start meets the same fault as the start itself, within one turn.
        if (told := (self._parts.timeline.turn, message)) != self._last_told:
            self._last_told = told
            self._parts.bus.notice("error", message)
        await self.drop()

    async def drop(self) -> None:
        agent, self.agent = self.agent, None
        self.resting.set()
        self._parts.pending_cards.close()
        self._parts.pending_cards.clear()
        if agent:
            await agent.close()
        await self._parts.host.finish_all()
        self._on_change()

    async def _launch(self) -> None:
        parts = self._parts
        options, workspace, kind = parts.options, parts.workspace, parts.kind
        kind.check_server(options.base_url)
        if self._script is None and (missing := kind.missing(workspace.environment, options.base_url)):
            raise AgentError(f"{kind.title} is not ready: {missing}.")
        parts.mark_children()
        await parts.bus.flush()
        setup = Setup(
            workspace.root,
            workspace.cwd,
            parts.host.environment,
            options.model,
            options.base_url,
            None if self._forgets else parts.journal.conversation(parts.id),
            self._script,
            team=bool(options.team),
            roles={name: role.about for name, role in parts.monitor.roles.items()},
        )
        self.agent = agent = await asyncio.to_thread(kind.build, setup, parts.host)
        first_checkpoint = asyncio.ensure_future(parts.open())
        try:
            model = await agent.start()
        finally:
            await first_checkpoint
        self._forgets = False
        await parts.budget_enforcer.expect(model)
        parts.bus.emit(Started(kind.name, model, self._script is not None, parts.no_sandbox))
        if parts.no_sandbox and (own := await asyncio.to_thread(own_sandbox, kind.name, workspace.environment)):
            parts.bus.notice("info", f"Commands run in {own}.")
        if not kind.enforces.every_call:
            parts.bus.notice("warning", f"{kind.title}: {kind.enforces.describe()}.")
