"""Gemini CLI as an Agent."""

import asyncio
import json
from collections.abc import Mapping, Sequence
from pathlib import Path
from uuid import uuid4

from sentinel_tui.agent_setup.user_folders import user_folder
from sentinel_tui.agents import turn_errors
from sentinel_tui.agents.acp.base import NO_TOOLS
from sentinel_tui.agents.acp.plugin_agent import PluginAgent
from sentinel_tui.agents.acp.todos import read_todos
from sentinel_tui.agents.acp.tools import output_text
from sentinel_tui.agents.catalog import AGENTS
from sentinel_tui.agents.child import Message
from sentinel_tui.agents.controls import Image, Offer
from sentinel_tui.agents.cuts import GEMINI_CUTS
from sentinel_tui.agents.escalation import ask_to_escalate
from sentinel_tui.agents.gemini import launch
from sentinel_tui.agents.gemini.commands import command_templates
from sentinel_tui.agents.gemini.endings import explain, is_outage
from sentinel_tui.agents.gemini.tools import QUESTION, SHELL, tool_call
from sentinel_tui.agents.open_calls import could_not_judge, note_from, unjudged_call
from sentinel_tui.agents.protocol import AgentError, Host, Setup
from sentinel_tui.agents.questions import answers_to
from sentinel_tui.agents.skills import instructions_and_skills
from sentinel_tui.agents.templates import Template, filled_in, offers
from sentinel_tui.policy.calls import MAIN

AUTO = "auto"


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
        self._written: dict[str, Message] = {}
        """This turn's calls as the model wrote them."""
        self._compaction: Message = {}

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
        self.model = self.model or self.options.model
        if self.model.startswith(AUTO):
            await self.set_model(self.model)

    async def models(self) -> Sequence[Offer]:
        return [model for model in self.options.models() if not model.name.startswith(AUTO)]

    async def set_model(self, name: str) -> str:
        """Gemini CLI lists only some of the models that it takes."""
        if name.startswith(AUTO):
            # A budget needs a price, and so a model, before the first request.
            name = next((model.name for model in await self.models()), name)
        await self.options.set_model(name)
        self.model = name
        return name

    async def commands(self) -> Sequence[Offer]:
        return offers(await self._templates())

    async def prompt(self, text: str, notes: Sequence[str] = (), images: Sequence[Image] = ()) -> None:
        if self.principal == MAIN and text.startswith("/"):
            text = filled_in(text, await self._templates())
        await super().prompt(text, notes, images)

    async def compact(self, instructions: str = "") -> None:
        if instructions:
            raise AgentError("Gemini CLI takes no instructions for a summary.", "Use /compact alone.")
        self._compaction = {}
        # ACP has no request for it. The plugin makes the summary in place of this prompt.
        await self.run_compaction("compact")
        if self._compaction.get("status") != "COMPRESSED":
            raise AgentError("Gemini CLI could not make the conversation any shorter.")
        self.host.note_context(self._compaction["tokens"], self._compaction["window"])
        # The briefing went with the first message, which the summary has replaced.
        self.notes.append(await asyncio.to_thread(self.briefing))

    def briefing(self) -> str:
        if self.principal != MAIN:
            return ""
        instructions = instructions_and_skills(self.setup, "gemini")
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
                    self._report_failed(self._written.get(key, {}), why)

    async def answer(self, message: Message) -> object:
        match message["kind"]:
            case "hello":
                has_tools = self.principal == MAIN
                has_sandbox = has_tools and await self.host.has_sandbox()
                return launch.plugin_settings(self.setup.environment, has_sandbox=has_sandbox, has_tools=has_tools)
            case "redact":
                return [GEMINI_CUTS.blanked(text, self.host.redact) for text in message["texts"]]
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
                return await self._finish(message)
            case "exited":
                self.host.note_background(message["call"], ended=True)
            case "step":
                return {"compacts": self.is_compacting, "text": message["isAfterCalls"] and self.messages.take()}
            case "compacted":
                self._compaction = message
            case "written" if message["exists"]:
                self._written[message["key"]] = message
            case "written":
                self._report_failed(message, "There is no such tool.")
        return None

    async def clean_up_turn(self) -> None:
        self._cleared = 0
        self._known.clear()
        self._written.clear()
        await super().clean_up_turn()

    async def _templates(self) -> dict[str, Template]:
        return await asyncio.to_thread(command_templates, user_folder("gemini", self.setup.environment) / "commands")

    def _report_failed(self, written: Message, error: str) -> None:
        if self.principal == MAIN:
            call = unjudged_call(MAIN, written.get("tool"), written.get("arguments"), str(self.setup.cwd))
            self.host.failed_call(call, error)

    async def _finish(self, result: Message) -> str:
        call_id = result["call"]
        if "log" in result:
            await self.host.wait_for_start(call_id)
            self.host.note_background(call_id, Path(result["log"]))
        if "todos" in result:
            self.host.note_todos(read_todos(result["todos"], "description"))
        return await note_from(self.calls.finish(call_id, result["output"], ok=result["ok"]))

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
        if call.tool == QUESTION:
            return {"call": call.id, "answers": await answers_to(self.host, MAIN, details["arguments"]["questions"])}
        if call.tool != SHELL:
            return {"call": call.id}
        return {"call": call.id, "command": launch.shell_text(call.summary, decision.command, self.setup.environment)}
