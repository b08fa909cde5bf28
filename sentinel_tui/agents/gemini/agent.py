"""Gemini CLI as an Agent."""

import json
from collections.abc import Mapping, Sequence
from uuid import uuid4

from sentinel_tui.agents import turn_errors
from sentinel_tui.agents.acp.base import NO_TOOLS
from sentinel_tui.agents.acp.handshake import choose_model, current_model, offered_models
from sentinel_tui.agents.acp.plugin_agent import PluginAgent
from sentinel_tui.agents.acp.tools import output_text
from sentinel_tui.agents.blanks import blanked_after_cuts
from sentinel_tui.agents.catalog import AGENTS
from sentinel_tui.agents.child import Message
from sentinel_tui.agents.escalation import ask_to_escalate
from sentinel_tui.agents.gemini import launch
from sentinel_tui.agents.gemini.endings import explain, is_outage
from sentinel_tui.agents.gemini.tools import SHELL, tool_call
from sentinel_tui.agents.instructions import instruction_text
from sentinel_tui.agents.open_calls import could_not_judge, note_from
from sentinel_tui.agents.protocol import AgentError, Host, Setup
from sentinel_tui.policy.calls import MAIN


class GeminiAgent(PluginAgent):
    """Answers the plugin's requests from inside Gemini CLI."""

    kind = AGENTS["gemini"]

    def __init__(self, setup: Setup, host: Host) -> None:
        super().__init__(setup, host)
        self._last: Message = {}
        """The latest reply in the conversation itself."""
        self._is_outage = False
        """Whether the latest request of any kind failed in a way that may pass."""
        self._cleared = 0
        """Calls that were allowed, and that Gemini CLI has yet to announce."""
        self._known: set[str] = set()
        """This turn's announced calls and reasons for refusal. Any other call that fails never reached Sentinel."""

    def command(self) -> Sequence[str]:
        return launch.command(self.setup, has_tools=self.principal == MAIN)

    def environment(self) -> Mapping[str, str]:
        environment = launch.environment(self.setup, self.channel.path)
        if self.system:
            # A completion has a folder of its own.
            path = self.setup.cwd / "system.md"
            path.write_text(self.system, encoding="utf-8")
            environment["GEMINI_SYSTEM_MD"] = str(path)
        return environment

    async def opened(self, about: Message, session: Message) -> None:
        await super().opened(about, session)
        self.model = self.model or current_model(session)
        if self.model.startswith("auto"):
            # A budget needs a price, and so a model, before the first request.
            self.model = next((name for name in offered_models(session) if not name.startswith("auto")), self.model)
            await choose_model(self.link, session, self.model)

    def briefing(self) -> str:
        if self.principal != MAIN:
            return ""
        instructions = instruction_text(self.setup.root, self.setup.cwd, "gemini")
        return "\n\n".join(filter(None, (super().briefing(), instructions)))

    async def converse(self, text: str) -> None:
        # Its own commands, such as /restore and /extensions, act without asking.
        if text.lstrip("\ufeff").lstrip().startswith(("/", "$")):
            text = f"The user writes: {text}"
        self._last, self._is_outage = {}, False
        try:
            await super().converse(text)
        except AgentError as fault:
            # Gemini CLI gives the status 500 to any fault that has none, its own included.
            fault.transient &= self._is_outage
            raise

    def turn_ended(self, reason: object) -> None:
        if reason == "max_tokens":
            raise turn_errors.overflowed(self.title)
        if reason != "end_turn" or not self._last:
            super().turn_ended(reason)
        elif (notice := explain(self.title, self._last)) and self.principal == MAIN:
            self.host.notify(notice)

    def updated(self, update: Message) -> None:
        super().updated(update)
        match update:
            case {"sessionUpdate": "tool_call", "status": "in_progress"} if not self._cleared:
                self.turns.fail(
                    AgentError(
                        f"Gemini CLI started `{update.get('title')}` without asking, so Sentinel ended it.",
                        "Check what changed, and that its version is one that Sentinel supports.",
                    )
                )
            case {"sessionUpdate": "tool_call", "status": "in_progress", "toolCallId": key}:
                self._cleared -= 1
                self._known.add(key)
            case {"sessionUpdate": "tool_call_update", "status": "failed", "toolCallId": key} if self.turns.is_running:
                why = output_text(update)
                if self._known.isdisjoint([key, why]):
                    self.host.notify(f"Gemini CLI did not run its own call to {key.partition('__')[0]}: {why[:300]}")

    async def answer(self, message: Message) -> object:
        match message["kind"]:
            case "hello":
                has_sandbox = self.principal == MAIN and await self.host.has_sandbox()
                return launch.plugin_settings(self.setup.environment, has_sandbox=has_sandbox)
            case "redact":
                return [blanked_after_cuts(self.host, text) for text in message["texts"]]
            case "request":
                return await self.hold_request(self.principal, message)
            case "used":
                self.model_requests.charge(message)
                self._is_outage = is_outage(message)
                if message.get("isMain"):
                    self._last = message
            case "before" if self.principal == MAIN:
                return await self.unless_stopped(self._judge(message))
            case "before":
                return await self.refuse(self.principal, message, NO_TOOLS)
            case "after":
                return await note_from(self.calls.finish(message["call"], message["output"], ok=message["ok"]))
        return None

    async def clean_up_turn(self) -> None:
        self._cleared = 0
        self._known.clear()
        await super().clean_up_turn()

    async def _judge(self, details: Message) -> Message:
        try:
            call = tool_call(uuid4().hex, details, str(self.setup.cwd))
        except (LookupError, TypeError, ValueError) as error:
            self._known.add(could_not_judge(error))
            return await self.refuse(MAIN, details, could_not_judge(error))
        decision = await self.calls.authorize(call)
        wider = details.get("widerSandbox")
        if decision.allowed and wider:
            grant = json.dumps(wider, sort_keys=True)
            wanted = "this command more than Gemini CLI's sandbox gives"
            decision = await ask_to_escalate(self.calls, call, wanted=wanted, detail=grant, grant=grant)
            if not decision.allowed:
                self.calls.finish(call.id, decision.reason, ok=False)
        if not decision.allowed:
            if decision.stop or decision.gives_up:
                self.turns.halt()
            self._known.add(decision.reason)
            return {"refusal": decision.reason}
        self._cleared += 1
        if call.tool != SHELL:
            return {"call": call.id}
        return {"call": call.id, "command": launch.shell_text(call.summary, decision.command, self.setup.environment)}
