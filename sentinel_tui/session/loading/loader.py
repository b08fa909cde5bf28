"""What a session does with the repository's set-up, as its agent starts, is prompted and makes calls."""

from collections.abc import Awaitable, Callable
from pathlib import Path

from msgspec import structs

from sentinel_tui.agent_setup.trusted import AgentSetup, Kind
from sentinel_tui.agents.controls import Offer
from sentinel_tui.agents.instructions import Instructions
from sentinel_tui.agents.protocol import McpLink, Setup
from sentinel_tui.agents.templates import Template, filled_in, offers
from sentinel_tui.journal.bus import EventBus
from sentinel_tui.journal.events import ContextMeasured, Event, Retired
from sentinel_tui.policy.calls import MAIN, ToolCall
from sentinel_tui.policy.monitor import Monitor
from sentinel_tui.session.approver import Approver
from sentinel_tui.session.commands import CommandRunner
from sentinel_tui.session.loading.commands import trusted_commands
from sentinel_tui.session.loading.contained import ContainedCode, NotStarted
from sentinel_tui.session.loading.definitions import Definitions
from sentinel_tui.session.loading.hooks import Hooks, Outcome, hook_text
from sentinel_tui.session.loading.mcp_servers import McpServers
from sentinel_tui.session.pending_cards import StalenessCheck
from sentinel_tui.session.step import Step
from sentinel_tui.session.tool_call import ToolCalls
from sentinel_tui.session.worker import Worker
from sentinel_tui.workspace.workspace import Workspace

MAX_STOP_OBJECTIONS = 8
"""How often hooks may send the agent back to work in one turn."""
COMPACTED_SHARE = 0.7
"""A conversation that shrinks below this share of its size has been compacted."""
REFUSED = "A hook of this repository refused the call."
_TAKES_MCP_SERVERS = ("claude", "codex", "opencode")
_TAKES_SUBAGENTS = ("claude", "opencode")


class SetupLoader:
    """For one session. A team's orchestrator is given no text that the repository or its hooks wrote."""

    def __init__(
        self,
        *,
        agent: str,
        is_team: bool,
        workspace: Workspace,
        monitor: Monitor,
        bus: EventBus,
        worker: Worker,
        approver: Approver,
        commands: CommandRunner,
        tool_calls: ToolCalls,
        open_session: Callable[[], Awaitable[None]],
    ) -> None:
        self._agent = agent
        self._is_team = is_team
        self._workspace = workspace
        self._monitor = monitor
        self._bus = bus
        self._worker = worker
        self._runner = commands
        self._open_session = open_session
        self._redact = tool_calls.redaction.redact
        code = ContainedCode(tool_calls, workspace.root, workspace.cwd)
        self._hooks = Hooks(code, bus, approver, workspace.cwd, self._redact)
        self._servers = McpServers(code, bus)
        self._commands: dict[str, Template] = {}
        self._instructions: dict[str, Instructions] = {}
        """For each principal's conversation."""
        self._start_source = ""
        """Why the agent was started, until the hooks have heard."""
        self._context_used = 0
        self._said: set[str] = set()
        bus.listeners.append(self._follow_conversations)

    # Starting and ending

    async def load(self, setup: Setup) -> Setup:
        """Call it before each start of the agent. Returns the Setup to build the agent from."""
        self._instructions.clear()
        self._start_source = "resume" if setup.conversation else "startup"
        self._commands, unreadable = await self._worker.run(trusted_commands, setup.agent_setup, setup.root)
        if self._is_team:
            setup = structs.replace(setup, agent_setup=self._for_team(setup.agent_setup))
        found = await self._worker.run(Definitions, setup.agent_setup, setup.environment)
        for what in (*unreadable, *found.left_out):
            self._leave_out(what)
        if setup.agent_setup.of_kind("sub-agent") and self._agent not in _TAKES_SUBAGENTS:
            self._leave_out("its sub-agents, since Sentinel cannot supervise this agent's")
        if found.hooks or found.servers:
            await self._open_session()
            if not await self._runner.has_sandbox():
                self._leave_out("its hooks and local MCP servers, since there is no sandbox to run them in")
                found.hooks, found.servers = [], [server for server in found.servers if server.url]
        self._hooks.hooks = found.hooks
        return structs.replace(setup, may_read=self._may_read, mcp_servers=await self._link_servers(found, setup))

    def interrupt(self) -> None:
        self._hooks.interrupt()

    async def stop_hooks(self) -> None:
        """Returns once their steps have ended."""
        await self._hooks.stop()

    async def close(self) -> None:
        """Call it whenever the agent has ended."""
        await self._hooks.stop()
        await self._servers.close()

    def _for_team(self, agent_setup: AgentSetup) -> AgentSetup:
        described_to_lead: list[Kind] = ["sub-agent", "MCP server"]
        if self._agent == "claude":  # The other agents get their list of skills from Sentinel.
            described_to_lead.append("skill")
        for kind in filter(agent_setup.of_kind, described_to_lead):
            self._leave_out(f"its {kind}s, which a team's lead would read about")
        kept = tuple(item for item in agent_setup.items if item.kind not in described_to_lead)
        return structs.replace(agent_setup, items=kept)

    async def _link_servers(self, found: Definitions, setup: Setup) -> dict[str, McpLink]:
        links = {}
        for server in found.servers:
            if self._agent not in _TAKES_MCP_SERVERS:
                self._leave_out("its MCP servers, which this agent does not take from Sentinel")
                break
            try:
                links[server.name] = await self._servers.link(server, setup.environment)
            except NotStarted as error:
                self._bus.notice("warning", f"The MCP server {server.name} is left out. {error}")
        return links

    def _leave_out(self, what: str) -> None:
        if what not in self._said:
            self._said.add(what)
            self._bus.notice("warning", f"Left out of the repository's set-up: {what}.")

    # Prompts

    def commands(self) -> list[Offer]:
        return offers(self._commands)

    def expanded(self, text: str) -> str:
        """The prompt that one of the repository's commands stands for. Other text stays as it is."""
        return filled_in(text, self._commands)

    @property
    def checks_prompts(self) -> bool:
        """Whether each message must pass `before_prompt`."""
        return any(hook.moment == "prompt" for hook in self._hooks.hooks)

    async def before_prompt(self, text: str) -> list[str] | None:
        """Notes for the model, or None where a hook holds the prompt back."""
        submitted = await self._hooks.for_turn("prompt", prompt=text)
        if submitted.objections:
            self._bus.notice("warning", f"A hook held your message back: {' '.join(submitted.objections)}")
            return None
        notes = []
        if source := self._start_source:
            notes = self._notes(await self._hooks.for_turn("start", source=source), MAIN)
            self._start_source = ""
        return notes + self._notes(submitted, MAIN)

    async def after_reply(self, earlier_objections: int) -> str:
        """A prompt that sends the agent back to work, or ''."""
        outcome = await self._hooks.for_turn("stop", stop_hook_active=earlier_objections > 0)
        if not outcome.objections:
            return ""
        if earlier_objections == MAX_STOP_OBJECTIONS:
            self._bus.notice("warning", f"A hook sent the agent back {MAX_STOP_OBJECTIONS} times, so the turn ends.")
            return ""
        return "\n\n".join(["[Sentinel] A hook finds the work unfinished.", *self._notes(outcome, MAIN)])

    # Calls

    async def before_call(self, call: ToolCall, is_stale: StalenessCheck) -> tuple[str, list[str]]:
        """Why a hook refuses the call, for the person, or ''. And notes for the model.

        `is_stale` withdraws the card of a hook that asks.
        """
        outcome = await self._hooks.before(call, is_stale)
        notes = self._notes(outcome, call.principal)
        if outcome.objections:
            return f"{REFUSED} {' '.join(outcome.objections)}", [REFUSED, *notes]
        return "", notes

    async def after_call(self, step: Step, output: str, *, ok: bool) -> list[str]:
        """Notes for the model."""
        principal = step.call.principal
        notes = self._notes(await self._hooks.after(step.call, output, ok=ok), principal)
        if step.verdict.reads and not self._is_orchestrator(principal):
            text = await self._worker.run(self._new_instructions, principal, step.verdict.reads)
            if text:
                notes.append(self._redact(text))
        return notes

    def _notes(self, outcome: Outcome, principal: str) -> list[str]:
        said = outcome.objections + outcome.context
        if not said or self._is_orchestrator(principal):
            return outcome.notes
        return [*outcome.notes, hook_text(said)]

    def _is_orchestrator(self, principal: str) -> bool:
        return self._is_team and principal == MAIN

    def _new_instructions(self, principal: str, paths: tuple[str, ...]) -> str:
        """Runs on the worker thread."""
        instructions = self._instructions.get(principal)
        if instructions is None:
            instructions = Instructions(self._workspace.root, self._agent, self._may_read)
            self._instructions[principal] = instructions
            instructions.at_start(self._workspace.cwd)  # The adapter has given it these.
        return instructions.for_paths(paths)

    def _may_read(self, file: Path) -> bool:
        return self._monitor.may_show_instructions(str(file))

    def _follow_conversations(self, event: Event) -> None:
        if isinstance(event, Retired):
            self._instructions.pop(event.principal, None)
        elif isinstance(event, ContextMeasured):
            if event.used < COMPACTED_SHARE * self._context_used:
                self._instructions.pop(MAIN, None)
                self._start_source = self._start_source or "compact"
            self._context_used = event.used
