"""OpenCode as an Agent. ACP carries the conversation, and the plugin carries all that must be enforced."""

import asyncio
from collections.abc import Mapping, Sequence
from itertools import count

from sentinel_tui.agents.acp.agent import AcpAgent
from sentinel_tui.agents.briefing import SUPERVISION, orchestrator_text
from sentinel_tui.agents.catalog import AGENTS
from sentinel_tui.agents.channel import Channel
from sentinel_tui.agents.child import Message
from sentinel_tui.agents.instructions import instruction_text
from sentinel_tui.agents.opencode import launch
from sentinel_tui.agents.opencode.calls import HeldCalls
from sentinel_tui.agents.opencode.repository import refuse_own_code
from sentinel_tui.agents.protocol import PREFLIGHT, AgentError, BudgetReached, Host, Setup
from sentinel_tui.agents.unreported import Unreported
from sentinel_tui.policy.calls import MAIN
from sentinel_tui.spend.usage import Usage

CHECK_IN_SECONDS = 10
STOPPED = "Sentinel stopped the turn."


class OpenCodeAgent(AcpAgent):
    title = "OpenCode"

    def __init__(self, setup: Setup, host: Host) -> None:
        super().__init__(setup, host)
        self._channel = Channel(self._answer)
        self._held = HeldCalls(setup, host, self.calls, self.halt)
        self._checked_in = asyncio.Event()
        self._instructions = ""
        self._models: dict[str, str] = {}
        self._unreported: dict[str, Unreported] = {}
        self._consultations: set[str] = set()
        self._waiting: set[asyncio.Task[Message]] = set()
        self._jobs: asyncio.Queue[Message] = asyncio.Queue()
        self._results: dict[int, asyncio.Future[Message]] = {}
        self._numbers = count()
        self._is_outage = False

    def environment(self) -> Mapping[str, str]:
        return launch.environment(self.setup, self._channel.path)

    def briefing(self) -> str:
        """The plugin puts it in the system prompt instead."""
        return ""

    async def start(self) -> str:
        root, cwd = self.setup.root, self.setup.cwd
        await asyncio.to_thread(refuse_own_code, root, cwd)
        self._instructions = await asyncio.to_thread(instruction_text, root, cwd, ["AGENTS.md", "CLAUDE.md"])
        await self._channel.open()
        return (await super().start()).split("/", 1)[-1]

    async def opened(self, about: Message, session: Message) -> None:
        if warning := AGENTS["opencode"].outdated((about.get("agentInfo") or {}).get("version", "")):
            self.host.notify(warning)
        try:
            await asyncio.wait_for(self._checked_in.wait(), CHECK_IN_SECONDS)
        except TimeoutError as error:
            raise AgentError("OpenCode did not load Sentinel's plugin, so it cannot be supervised.") from error
        self._channel.seal()
        chosen = {each.get("id"): each.get("currentValue") for each in session.get("configOptions") or ()}
        self.model = chosen.get("model") or self.model
        if self.setup.model and self.model != self.setup.model:
            choice = {"sessionId": self.session_id, "configId": "model", "value": self.setup.model}
            await self.link.request("session/set_config_option", choice)
            self.model = self.setup.model

    async def prompt(self, text: str, notes: Sequence[str] = ()) -> None:
        await asyncio.to_thread(refuse_own_code, self.setup.root, self.setup.cwd)
        # A leading slash would name a command, whose template runs shell text with no tool call.
        lead = ["The user's message:"] if text.lstrip().startswith("/") else []
        self._is_outage = False
        try:
            await super().prompt(text, [*notes, *lead])
        except AgentError as error:
            if self.over_budget:
                raise BudgetReached from None
            # ACP leaves out whether the fault may pass. The plugin's word of it arrives before this answer.
            await self._job(None)
            error.transient |= self._is_outage
            raise
        finally:
            self._held.retire_all()

    async def consult(self, system: str, text: str) -> str:
        provider, _, name = self.model.partition("/")
        model = {"providerID": provider, "modelID": name} if name else None
        result = await self._job({"system": system, "text": text, "model": model})
        if "failure" in result:
            raise AgentError(f"OpenCode's model did not answer ({result['failure']}).")
        return str(result["text"])

    async def permit(self, details: Message) -> bool:
        """The plugin turns OpenCode's own questions off, so one that still comes was never judged."""
        return False

    async def turn_ended(self, response: Message) -> None:
        # Once the plugin has answered, all that it reported before has arrived.
        await self._job(None)
        for session, unreported in self._unreported.items():
            unreported.turn_ended(self._models[session], is_cut_short=self.stopped)
        await super().turn_ended(response)

    def streamed(self, text: str) -> None:
        if unreported := self._unreported.get(self.session_id):
            unreported.under_way(text)

    def halt(self) -> None:
        super().halt()
        for task in self._waiting - {asyncio.current_task()}:
            task.cancel()

    async def _shut_down(self) -> None:
        for task in self._waiting:
            task.cancel()
        for result in self._results.values():
            if not result.done():
                result.set_result({"failure": "it has stopped"})
        await super()._shut_down()
        await self._channel.close()
        self._held.retire_all()

    async def _job(self, question: Message | None) -> Message:
        if self._closing:
            return {"failure": "it has stopped"}
        number = next(self._numbers)
        self._results[number] = asyncio.get_running_loop().create_future()
        self._jobs.put_nowait({"job": number, "question": question})
        try:
            return await self._results[number]
        finally:
            del self._results[number]

    async def _answer(self, message: Message) -> object:
        """What this raises is thrown inside OpenCode, where it stops the call or the request."""
        session = message.get("session", "")
        principal = self._principal(session)
        match message["kind"]:
            case "hello":
                self._checked_in.set()
                return launch.plugin_settings(self.setup)
            case "job":
                return await self._jobs.get()
            case "briefing":
                return self._system_text(principal)
            case "request" if principal == PREFLIGHT:
                self._models[session] = message["model"]
            case "request" | "before":
                return await self._unless_stopped(principal, message)
            case "after":
                return await self._held.after(principal, message)
            case _:
                self._note(principal, message)
        return None

    def _note(self, principal: str, message: Message) -> None:
        match message["kind"]:
            case "done" if (result := self._results.get(message["job"])) and not result.done():
                result.set_result(message)
            case "consulting":
                self._consultations.add(message["session"])
            case "child":
                self._held.spawn(principal, self._principal(message["parent"]), message["role"], message["task"])
            case "fault" if principal == MAIN:
                self._is_outage = message["passing"]
            case "idle":
                self._held.retire(principal)
            case "used":
                model, usage = self._models[message["session"]], _usage(message["tokens"])
                self.host.used(message["request"], principal, model, usage)
                if usage.total and (unreported := self._unreported.get(message["session"])):
                    unreported.reported(usage.total)
            case "ended":
                try:
                    self._held.ended(principal, message)
                except AgentError as fault:
                    self.fail(fault)

    async def _unless_stopped(self, principal: str, message: Message) -> Message:
        self._held.check_running(principal)
        if self.stopped:
            raise AgentError(STOPPED)
        is_call = message["kind"] == "before"
        task = asyncio.create_task(self._held.before(principal, message) if is_call else self._request(message))
        self._waiting.add(task)
        task.add_done_callback(self._waiting.discard)
        try:
            await asyncio.wait([task])
        finally:
            task.cancel()
        if task.cancelled() or (self.stopped and "refusal" not in task.result()):
            raise AgentError(STOPPED)
        return task.result()

    async def _request(self, message: Message) -> Message:
        self._models[message["session"]] = message["model"]
        await self.calls.checkpointed()
        if await self.may_spend():
            session = message["session"]
            self._unreported.setdefault(session, Unreported(self.host, self._principal(session))).under_way()
        return {}

    def _principal(self, session: str) -> str:
        return MAIN if session == self.session_id else PREFLIGHT if session in self._consultations else session

    def _system_text(self, principal: str) -> str:
        if self.setup.team and principal == MAIN:
            return f"{orchestrator_text(self.setup.roles, 'task')}\n\n{SUPERVISION}"
        holds = self._held.subagents.get(principal, "")
        return "\n\n".join(filter(None, (super().briefing(), holds, self._instructions)))


def _usage(tokens: Message) -> Usage:
    """OpenCode counts reasoning apart from output."""
    cache, reasoning = tokens["cache"], tokens["reasoning"]
    return Usage(tokens["input"], tokens["output"] + reasoning, cache["read"], cache["write"], reasoning=reasoning)
