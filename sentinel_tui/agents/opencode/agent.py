"""OpenCode as an Agent."""

import asyncio
from collections import defaultdict
from collections.abc import Mapping, Sequence
from contextlib import suppress
from typing import Any

from sentinel_tui.agents import turn_errors
from sentinel_tui.agents.acp.plugin_agent import PluginAgent
from sentinel_tui.agents.acp.todos import read_todos
from sentinel_tui.agents.catalog import AGENTS
from sentinel_tui.agents.child import Message
from sentinel_tui.agents.controls import Image, Offer
from sentinel_tui.agents.cuts import OPENCODE_CUTS
from sentinel_tui.agents.open_calls import could_not_judge
from sentinel_tui.agents.opencode import launch
from sentinel_tui.agents.opencode.calls import HeldCalls
from sentinel_tui.agents.opencode.endings import Endings
from sentinel_tui.agents.opencode.repository import refuse_own_code
from sentinel_tui.agents.protocol import PREFLIGHT, AgentError, BudgetReached, Host, Setup
from sentinel_tui.agents.rpc import Requests
from sentinel_tui.agents.skills import instructions_and_skills
from sentinel_tui.agents.system_prompt import SUPERVISION, orchestrator_text
from sentinel_tui.agents.templates import Template, filled_in, offers
from sentinel_tui.clipping import start_of
from sentinel_tui.policy.calls import MAIN


class OpenCodeAgent(PluginAgent):
    """Answers the plugin's requests from inside OpenCode."""

    kind = AGENTS["opencode"]

    def __init__(self, setup: Setup, host: Host) -> None:
        super().__init__(setup, host)
        self._held = HeldCalls(setup, host, self.calls, self.turns.halt)
        self._instructions = ""
        self._endings: defaultdict[str, Endings] = defaultdict(Endings)
        self._reserved: set[str] = set()
        """The sessions that have had a reservation. A reply in any other came by a way that is not held."""
        self._is_completion_over_budget = False
        self._summary_instructions = ""
        self._completions: set[str] = set()
        self._jobs: asyncio.Queue[Message] = asyncio.Queue()
        self._requests = Requests(self._jobs.put_nowait, id_field="job")

    def environment(self) -> Mapping[str, str]:
        return launch.environment(self.setup, self.channel.path)

    def briefing(self) -> str:
        """The plugin puts it in the system prompt instead."""
        return ""

    async def start(self) -> str:
        root, cwd = self.setup.root, self.setup.cwd
        await asyncio.to_thread(refuse_own_code, root, cwd)
        self._instructions = await asyncio.to_thread(instructions_and_skills, self.setup, "opencode")
        return (await super().start()).split("/", 1)[-1]

    async def opened(self, about: Message, session: Message) -> None:
        await super().opened(about, session)
        await self.set_model(self.model or self.options.model)

    async def set_model(self, name: str) -> str:
        return (await super().set_model(name)).split("/", 1)[-1]

    async def commands(self) -> Sequence[Offer]:
        return offers(await self._templates())

    async def compact(self, instructions: str = "") -> None:
        if any(command.name == "compact" for command in self.own_commands):
            raise AgentError("OpenCode would run your own command named compact instead.", "Rename it.")
        endings = self._endings[self.session_id]
        endings.turn_began()
        self._summary_instructions = instructions
        try:
            await self.run_compaction("/compact")
        finally:
            self._summary_instructions = ""
            with suppress(AgentError):
                await self._job("dropUnfinishedCompaction", session=self.session_id)
        if endings.fault:
            raise endings.fault

    async def prompt(self, text: str, notes: Sequence[str] = (), images: Sequence[Image] = ()) -> None:
        await asyncio.to_thread(refuse_own_code, self.setup.root, self.setup.cwd)
        if text.startswith("/"):
            text = filled_in(text, await self._templates())
        # A leading slash would name a command, whose template runs shell text with no tool call.
        lead = []
        if text.lstrip().startswith("/"):
            lead = ["The user's message:"]
        await super().prompt(text, [*notes, *lead], images)

    async def converse(self, text: str) -> None:
        endings = self._endings[self.session_id]
        endings.turn_began()
        try:
            await super().converse(text)
        except AgentError as error:
            # ACP leaves out the status, and whether the fault may pass.
            raise endings.fault or error from None

    def updated(self, update: Message) -> None:
        # The plugin reports the context after every reply, and ACP only after a turn.
        if update.get("sessionUpdate") != "usage_update":
            super().updated(update)

    def turn_ended(self, reason: object) -> None:
        own_reasons = {"length": "max_tokens", "content-filter": "refusal"}
        super().turn_ended(own_reasons.get(self._endings[self.session_id].finish, reason))

    async def clean_up_turn(self) -> None:
        # Once the plugin has answered, all that it reported before has arrived.
        with suppress(AgentError):
            await self._job("nothing")
        await super().clean_up_turn()
        self._held.retire_all()
        self._held.judged.clear()

    async def complete(self, system: str, text: str) -> str:
        provider, _, name = self.model.partition("/")
        model = None
        if name:
            model = {"providerID": provider, "modelID": name}
        self._is_completion_over_budget = False
        try:
            return str(await self._job("complete", system=system, text=text, model=model))
        except AgentError:
            if self._is_completion_over_budget:
                raise BudgetReached from None
            raise

    async def shut_down(self) -> None:
        self._requests.close(turn_errors.failed(self.title, "it has stopped"))
        await super().shut_down()

    async def answer(self, message: Message) -> object:
        session = message.get("session", "")
        principal = self._principal(session)
        match message["kind"]:
            case "hello":
                return launch.plugin_settings(self.setup)
            case "job":
                return await self._jobs.get()
            case "briefing":
                return self._system_text(principal)
            case "model":
                self._endings[session].check_progress()
            case "request":
                return await self._reserve(principal, message)
            case "used":
                self.model_requests.charge(message)
            case "before":
                return await self.unless_stopped(self._judge(principal, message))
            case "after":
                return await self._held.after(principal, message)
            case "compacting":
                return self._summary_instructions
            case "messages":
                return principal == MAIN and self.messages.hand_over()
            case "blank":
                return [OPENCODE_CUTS.blanked(text, self.host.redact) for text in message["texts"]]
            case "fault" | "finished":
                self._endings[session].read(message)
            case _:
                self._note(principal, message)
        return None

    async def _job(self, name: str, **details: object) -> Any:
        """Has the plugin do what ACP has no request for."""
        reply = await self._requests.ask({"name": name, **details})
        if "failure" in reply:
            raise turn_errors.failed(self.title, reply["failure"])
        return reply.get("result")

    async def _templates(self) -> dict[str, Template]:
        """An MCP server's prompt has no text until it is fetched, and is left out."""
        return {
            command["name"]: Template(command["template"], command.get("description") or "")
            for command in await self._job("commands")
            if isinstance(command.get("template"), str)
        }

    def _note(self, principal: str, message: Message) -> None:
        match message["kind"]:
            case "done":
                self._requests.deliver(message)
            case "completion":
                self._completions.add(message["session"])
            case "child":
                self._held.spawn(principal, self._principal(message["parent"]), message["role"], message["task"])
            case "idle" if principal != PREFLIGHT:
                self._held.retire(principal)
            case "todos" if principal == MAIN:
                self.host.note_todos(read_todos(message["todos"]))
            case "context" if principal == MAIN:
                self.host.note_context(_tokens_in_context(message), message.get("window") or None)
            case "step" if principal == MAIN:
                self.messages.confirm()
            case "lost":
                self.turns.fail(AgentError("OpenCode did not take your words, so Sentinel ended it.", "Send it again."))
            case "retry":
                self.host.notify(f"OpenCode is trying again after: {start_of(message['cause'], 300)}")
            case "replying" if message["session"] not in self._reserved:
                cause = "OpenCode reached this provider in a way that no budget can hold, so Sentinel ended it."
                self.turns.fail(AgentError(cause, "Choose a model of another provider."))
            case "unasked":
                self.turns.fail(AgentError("OpenCode was about to run a command without asking, so Sentinel ended it."))
            case "ended":
                try:
                    self._held.ended(principal, message)
                except AgentError as fault:
                    self.turns.fail(fault)

    async def _judge(self, principal: str, details: Message) -> Message:
        self._held.judged.add((principal, details["call"]))
        try:
            self._held.check_running(principal)
            return await self._held.before(principal, details)
        except AgentError as error:
            return await self.refuse(principal, details, str(error))
        except Exception as error:
            return await self.refuse(principal, details, could_not_judge(error))

    async def _reserve(self, principal: str, request: Message) -> Message:
        self._reserved.add(request["session"])
        if principal != PREFLIGHT:
            self._held.check_running(principal)
            return await self.hold_request(principal, request)
        try:
            return await self.model_requests.reserve(principal, request)
        except BudgetReached:
            self._is_completion_over_budget = True
            raise

    def _principal(self, session: str) -> str:
        if session == self.session_id:
            return MAIN
        if session in self._completions:
            return PREFLIGHT
        return session

    def _system_text(self, principal: str) -> str:
        if self.setup.team and principal == MAIN:
            return f"{orchestrator_text(self.setup.roles, 'task')}\n\n{SUPERVISION}"
        holds = self._held.subagents.get(principal, "")
        return "\n\n".join(filter(None, (super().briefing(), holds, self._instructions)))


def _tokens_in_context(step: Message) -> int:
    """A summary replaces all that it was made from."""
    tokens = step["tokens"]
    if step.get("isSummary"):
        return int(tokens["output"])
    return int(tokens["input"] + tokens["output"] + tokens["reasoning"] + sum(tokens["cache"].values()))
