"""One principal, in a Pi process of its own: its turns, its calls and its sub-agents."""

import asyncio
from collections.abc import Sequence
from contextlib import suppress
from functools import partial
from uuid import uuid4

from pydantic_ai.messages import ToolCallPart

from sentinel_tui.agents.child import Message
from sentinel_tui.agents.controls import Image
from sentinel_tui.agents.model_requests import ModelRequests
from sentinel_tui.agents.open_calls import OpenCalls, note_from, unjudged_call
from sentinel_tui.agents.pi.link import ANSWER_SECONDS, TITLE, Link
from sentinel_tui.agents.pi.replies import Replies, raise_if_failed, text_of
from sentinel_tui.agents.protocol import MAX_ANSWER, PREFLIGHT, AgentError, BudgetReached, Host, Setup
from sentinel_tui.agents.system_prompt import GAVE_UP, SUBAGENT
from sentinel_tui.agents.toolbox import prompts, tools
from sentinel_tui.agents.toolbox.actions import ToolResult, plan
from sentinel_tui.agents.toolbox.main_tools import MAIN_TOOLS, MainArguments, MainTools
from sentinel_tui.agents.turn import TurnMachine
from sentinel_tui.agents.waiting_messages import WaitingMessages
from sentinel_tui.clipping import clipped
from sentinel_tui.policy.calls import MAIN, ToolCall

MAX_OUTPUT = 50_000
"""Characters of one tool's result."""


class Worker:
    """Runs the main agent or one sub-agent."""

    def __init__(self, setup: Setup, host: Host, workspace: str, principal: str = MAIN, role: str = "") -> None:
        self._setup, self._host, self._workspace, self._principal = setup, host, workspace, principal
        if principal == MAIN:
            self._system = prompts.main_text(setup, workspace)
        else:
            self._system = f"{role}\n\n{workspace}"
        self._known = tools.TOOLS | MAIN_TOOLS if principal == MAIN else tools.TOOLS
        self._tools = tools.definitions(setup.roles, delegates=principal == MAIN, known=self._known)
        self._main_tools = MainTools(host)
        self._calls = OpenCalls(host)
        self._arguments: dict[str, object] = {}
        """Those of each call that Pi has begun."""
        self._asked: set[str] = set()
        self._notes: list[str] = []
        self._answers: dict[str, Message] = {}
        self._agent_idle = asyncio.Event()
        self._told_to_stop = False
        self._gave_up = False
        self._turns = TurnMachine(TITLE, host, interrupt=self._interrupt, kill=self._kill, shut_down=self._shut_down)
        self._model_requests = ModelRequests(host, self._turns)
        self._refusals: dict[str, Exception] = {}
        """Why a completion's request was not sent."""
        self.messages = WaitingMessages(lambda: self._turns.is_running)
        self.replies = Replies(host, principal)
        self.link = Link(self._read, self._answer, self._turns.fail)

    def offered_tools(self) -> list[Message]:
        return [
            {"name": tool.name, "description": tool.description, "parameters": tool.parameters_json_schema}
            for tool in self._tools
        ]

    async def start(self, arguments: Sequence[str]) -> str:
        """Returns Pi's version."""
        version = await self.link.open(self._setup, arguments, self.offered_tools())
        model = (await self.link.quick_request("get_state")).get("model")
        if not model or model["id"] == "unknown":
            raise AgentError("Pi has no model.", "Run `pi` and use /login, or set a provider's key, then try again.")
        self.replies.model = model
        self._turns.ready(is_main=self._principal == MAIN)
        return version

    async def turn(self, text: str, notes: Sequence[str] = (), images: Sequence[Image] = ()) -> None:
        self._notes += notes
        await self._turns.run(partial(self._run_turn, text, images))

    async def compact(self, instructions: str) -> None:
        await self._turns.run(partial(self._run_compaction, instructions))

    async def complete(self, system: str, text: str) -> str:
        key = uuid4().hex
        question = {"id": key, "system": system, "question": text, "maxTokens": MAX_ANSWER}
        await self.link.complete(question)
        answer = self._answers.pop(key, None) or {"stopReason": "error", "errorMessage": "its model gave no answer"}
        if key in self._refusals:
            raise self._refusals.pop(key)
        raise_if_failed(answer, {})
        return text_of(answer)

    async def close(self) -> None:
        await self._turns.close()

    async def _run_turn(self, text: str, images: Sequence[Image]) -> None:
        blocks = [image.content_block() for image in images]
        self.replies.last = {}
        self._agent_idle.clear()
        try:
            if (await self.link.request("prompt", message=text, images=blocks)).get("disposition") != "handled":
                await self._agent_idle.wait()
        finally:
            await self._clean_up_turn()
        if not self._turns.is_stopped:
            self._explain_ending()

    def _explain_ending(self) -> None:
        self.replies.explain()

    async def _run_compaction(self, instructions: str) -> None:
        try:
            await self.link.request("compact", customInstructions=instructions)
        finally:
            await self._clean_up_turn()

    async def _clean_up_turn(self) -> None:
        await self.link.drop_turn_questions()
        self._model_requests.abandon(sparing=PREFLIGHT)
        await self._calls.checkpointed()
        self.messages.turn_ended()

    async def _interrupt(self) -> None:
        await self.link.drop_turn_questions()
        async with asyncio.timeout(ANSWER_SECONDS):
            await self.link.request("abort")
            await self._turns.turn_ended()

    def _kill(self) -> None:
        assert self._turns.fault
        self.link.kill(self._turns.fault)

    async def _shut_down(self) -> None:
        self._agent_idle.set()
        await self.link.close()
        await self._main_tools.close()
        self._model_requests.abandon()
        await self._calls.checkpointed()

    def _read(self, event: Message) -> None:
        self.replies.read(event)
        match event:
            case {"type": "agent_settled"}:
                self._agent_idle.set()
            case {"type": "tool_execution_start", "toolCallId": key}:
                self._arguments[key] = event.get("args")
            case {"type": "tool_execution_end", "toolCallId": key, "toolName": tool}:
                arguments = self._arguments.pop(key, None)
                if key not in self._asked and not event["isError"]:
                    raise AgentError(f"Pi ran its {tool} tool without asking, so Sentinel ended it.", "Update Pi.")
                if key not in self._asked and self._turns.is_running:
                    call = unjudged_call(self._principal, tool, arguments, str(self._setup.cwd))
                    self._host.failed_call(call, text_of(event["result"]))
                self._asked.discard(key)
            case {"type": "extension_error"}:
                raise AgentError(f"Sentinel's extension failed, so Pi was ended ({event.get('error')}).", "Update Pi.")

    async def _answer(self, topic: str, details: Message) -> Message:
        match topic:
            case "call":
                self._asked.add(details["id"])
                outcome = await self._perform(details["tool"], details["input"])
                return {"ok": outcome.ok, "output": outcome.output}
            case "request":
                with suppress(AgentError):
                    return await self._model_requests.reserve_in_turn(self._principal, details)
            case "completion request":
                try:
                    return await self._model_requests.reserve(PREFLIGHT, details)
                except (AgentError, BudgetReached) as refusal:
                    self._refusals[details["completion"]] = refusal
            case "used":
                self._model_requests.charge(details)
            case "messages":
                return {"text": self.messages.take()}
            case "failed":
                self.replies.diagnosis = details
            case "briefing":
                notes, self._notes = "\n".join(map(prompts.from_sentinel, self._notes)), []
                return {"cwd": str(self._setup.cwd), "system": self._system, "notes": notes}
            case "completed":
                self._answers[details["id"]] = details["message"]
        return {}

    async def _perform(self, tool: str, arguments: Message) -> ToolResult:
        if not self._turns.is_running:
            return ToolResult("Not run: the turn was stopped.", ok=False)
        try:
            parsed = tools.parse(ToolCallPart(tool, arguments), self._tools, self._known)
            if isinstance(parsed, MainArguments):
                action = self._main_tools.plan(parsed, MAX_OUTPUT)
            else:
                action = await plan(parsed, self._setup, self._host, MAX_OUTPUT, self._delegate)
        except (OSError, ValueError) as error:
            invalid = unjudged_call(self._principal, tool, arguments, str(self._setup.cwd))
            return ToolResult((await self._host.refuse(invalid, f"Not run. {error}")).reason, ok=False)
        # A model's own call ids need not be unique.
        call = ToolCall(uuid4().hex, self._principal, tool, action.summary, action.effects, cwd=str(self._setup.cwd))
        decision = await self._calls.authorize(call)
        if decision.stop or decision.gives_up:
            self._told_to_stop, self._gave_up = decision.stop, decision.gives_up
            self._turns.halt()
        if not decision.allowed:
            return ToolResult(decision.reason, ok=False)
        outcome = ToolResult("Interrupted.", ok=False)
        try:
            outcome = await action.attempt(call.id, self._host)
        finally:
            finishing = self._calls.finish(call.id, outcome.output, ok=outcome.ok)
        note = await note_from(finishing)
        if note:
            return ToolResult(f"{outcome.output}\n\n{prompts.from_sentinel(note)}", outcome.ok)
        return outcome

    async def _delegate(self, arguments: tools.SubagentArguments) -> ToolResult:
        principal, task = f"sub-{uuid4().hex[:8]}", self._host.forwardable(arguments.task)
        holds = self._host.spawn(principal, self._principal, arguments.role, task, arguments.grant)
        role = f"{SUBAGENT.format(role=arguments.role)}\n{holds}"
        child = Worker(self._setup, self._host, self._workspace, principal, role)
        child._model_requests.sizes = self._model_requests.sizes
        is_over_budget = False
        try:
            model = self.replies.model
            await child.start(["--no-session", "--provider", model["provider"], "--model", model["id"]])
            # Pi takes a leading slash for a command.
            await child.turn(f"Your task:\n{task}")
            if child._gave_up:
                report, ok = (GAVE_UP, False)
            else:
                report, ok = (text_of(child.replies.last), True)
        except BudgetReached:
            is_over_budget = True
            report, ok = "The sub-agent was stopped at the budget's limit.", False
        except AgentError as error:
            report, ok = f"The sub-agent failed. {error}", False
        finally:
            try:
                await child.close()
            finally:
                self._host.retire(principal)
        if is_over_budget:
            self._turns.halt_at_budget()
        elif child._told_to_stop:
            self._turns.halt()
        return ToolResult(clipped(self._host.forwardable(report), MAX_OUTPUT) or "[The sub-agent gave no report.]", ok)
