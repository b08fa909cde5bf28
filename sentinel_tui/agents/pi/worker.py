"""One principal, in a Pi process of its own: its turns, its calls and its sub-agents."""

import asyncio
import json
from collections.abc import Sequence
from contextlib import suppress
from uuid import uuid4

from pydantic_ai.messages import ToolCallPart

from sentinel_tui.agents.child import Message
from sentinel_tui.agents.open_calls import OpenCalls
from sentinel_tui.agents.pi.link import CONSULT, Link
from sentinel_tui.agents.pi.replies import Replies, raise_if_failed, text_of
from sentinel_tui.agents.protocol import MAX_ANSWER, PREFLIGHT, AgentError, BudgetReached, Host, Setup
from sentinel_tui.agents.system_prompt import GAVE_UP, SUBAGENT
from sentinel_tui.agents.toolbox import prompts, tools
from sentinel_tui.agents.toolbox.actions import ToolResult, plan
from sentinel_tui.clipping import clipped
from sentinel_tui.policy.calls import MAIN, ToolCall

ROOM = 50_000
"""Characters of one tool's result."""


class Worker:
    def __init__(self, setup: Setup, host: Host, workspace: str, principal: str = MAIN, role: str = "") -> None:
        self._setup, self._host, self._workspace, self._principal = setup, host, workspace, principal
        if principal == MAIN:
            self._system = prompts.main_text(setup, workspace)
        else:
            self._system = f"{role}\n\n{workspace}"
        self._tools = tools.definitions(setup.roles, delegates=principal == MAIN)
        self._calls = OpenCalls(host)
        self._asked: set[str] = set()
        self._notes: list[str] = []
        self._answers: dict[str, Message] = {}
        self._settled: asyncio.Future[None] | None = None
        self._model: list[str] = []
        self._halted = True
        """While it is set, no call runs and no request is sent."""
        self._over_budget = self._told_to_stop = self._gave_up = False
        self.replies = Replies(host, principal)
        self.link = Link(self._read, self._answer, self._failed)

    async def start(self, arguments: Sequence[str]) -> str:
        """Returns Pi's version."""
        offered = [
            {"name": tool.name, "description": tool.description, "parameters": tool.parameters_json_schema}
            for tool in self._tools
        ]
        version = await self.link.open(self._setup, arguments, offered)
        model = (await self.link.promptly(self.link.request("get_state"))).get("model")
        if not model or model["id"] == "unknown":
            raise AgentError("Pi has no model. Run `pi` and use /login, or set a provider's key, then try again.")
        self.replies.model, self._model = model["id"], ["--provider", model["provider"], "--model", model["id"]]
        return version

    async def turn(self, text: str, notes: Sequence[str] = ()) -> None:
        self._notes += notes
        self._halted = self._over_budget = self._told_to_stop = False
        self.replies.last = {}
        settled = self._settled = asyncio.get_running_loop().create_future()
        running = asyncio.create_task(self._run(text, settled))
        try:
            await asyncio.shield(running)
        except asyncio.CancelledError:
            await self._interrupt(running)
            raise
        finally:
            was_halted, self._halted, self._settled = self._halted, True, None
            await self.link.drop("call", "spend")
            await self._calls.checkpointed()
        if self._over_budget:
            raise BudgetReached
        if not was_halted:
            self.replies.explain()

    async def complete(self, system: str, text: str) -> str:
        if not await self._host.within_budget():
            raise BudgetReached
        key = uuid4().hex
        question = {"id": key, "system": system, "question": text, "maxTokens": MAX_ANSWER}
        await self.link.request("prompt", message=f"/{CONSULT} {json.dumps(question)}")
        answer = self._answers.pop(key, None) or {"stopReason": "error", "errorMessage": "its model gave no answer"}
        raise_if_failed(answer, {})
        return text_of(answer)

    async def close(self) -> None:
        await self.link.close()
        self.replies.unreported.ended(self.replies.model, is_cut_short=True)
        await self._calls.checkpointed()

    async def _run(self, text: str, settled: asyncio.Future[None]) -> None:
        if (await self.link.request("prompt", message=text)).get("disposition") != "handled":
            await self.link.wait(settled)

    async def _interrupt(self, running: asyncio.Task[None]) -> None:
        self._halted = True
        await self.link.drop("call", "spend")
        with suppress(AgentError):
            await self.link.promptly(asyncio.gather(self.link.request("abort"), running))

    def _failed(self, fault: AgentError) -> None:
        if self._principal == MAIN and self._model and not self._settled:
            self._host.unprompted_turn_ended(fault)

    def _read(self, event: Message) -> None:
        self.replies.read(event)
        match event:
            case {"type": "agent_settled"} if self._settled and not self._settled.done():
                self._settled.set_result(None)
            case {"type": "tool_execution_end", "toolCallId": key, "toolName": tool}:
                if key not in self._asked and not event["isError"]:
                    raise AgentError(f"Pi ran its {tool} tool without asking, so Sentinel ended it. Update Pi.")
                self._asked.discard(key)
            case {"type": "extension_error"}:
                raise AgentError(f"Sentinel's extension failed, so Pi was ended ({event.get('error')}). Update Pi.")

    async def _answer(self, topic: str, details: Message) -> Message:
        match topic:
            case "call":
                self._asked.add(details["id"])
                outcome = await self._perform(details["tool"], details["input"])
                return {"ok": outcome.ok, "output": outcome.output}
            case "spend":
                if not self._halted and not await self._host.within_budget():
                    self._halted = self._over_budget = True
                if not self._halted:
                    self.replies.unreported.sent()
                return {"allowed": not self._halted}
            case "failed":
                self.replies.diagnosis = details
            case "subscription":
                self._host.note_subscription()
            case "briefing":
                notes, self._notes = "\n".join(map(prompts.from_sentinel, self._notes)), []
                return {"cwd": str(self._setup.cwd), "system": self._system, "notes": notes}
            case "consulted":
                self.replies.charge(PREFLIGHT, details["message"])
                self._answers[details["id"]] = details["message"]
        return {}

    async def _perform(self, tool: str, arguments: Message) -> ToolResult:
        if self._halted:
            return ToolResult("Not run: the turn was stopped.", ok=False)
        try:
            parsed = tools.parse(ToolCallPart(tool, arguments), self._tools)
            action = await plan(parsed, self._setup, self._host, ROOM, self._delegate)
        except (OSError, ValueError) as error:
            self._host.notify(f"Pi's {tool} call was not run. {error}")
            return ToolResult(f"Not run. {error}", ok=False)
        # A model's own call ids need not be unique.
        call = ToolCall(uuid4().hex, self._principal, tool, action.summary, action.effects, str(self._setup.cwd))
        decision = await self._calls.authorize(call)
        if decision.stop or decision.gives_up:
            self._halted, self._told_to_stop, self._gave_up = True, decision.stop, decision.gives_up
        if not decision.allowed:
            return ToolResult(decision.reason, ok=False)
        outcome = ToolResult("Interrupted.", ok=False)
        try:
            outcome = await action.attempt(call.id, self._host)
        finally:
            finishing = self._calls.finish(call.id, outcome.output, ok=outcome.ok)
        note = ""
        if finishing:
            note = await asyncio.shield(finishing)
        if note:
            return ToolResult(f"{outcome.output}\n\n{prompts.from_sentinel(note)}", outcome.ok)
        return outcome

    async def _delegate(self, arguments: tools.SubagentArguments) -> ToolResult:
        principal, task = f"sub-{uuid4().hex[:8]}", self._host.forwardable(arguments.task)
        holds = self._host.spawn(principal, self._principal, arguments.role, task, arguments.grant)
        role = f"{SUBAGENT.format(role=arguments.role)}\n{holds}"
        child = Worker(self._setup, self._host, self._workspace, principal, role)
        try:
            await child.start(["--no-session", *self._model])
            # Pi takes a leading slash for a command.
            await child.turn(f"Your task:\n{task}")
            if child._gave_up:
                report, ok = (GAVE_UP, False)
            else:
                report, ok = (text_of(child.replies.last), True)
        except BudgetReached:
            self._halted = self._over_budget = True
            report, ok = "The sub-agent was stopped at the budget's limit.", False
        except AgentError as error:
            report, ok = f"The sub-agent failed. {error}", False
        finally:
            try:
                await child.close()
            finally:
                self._host.retire(principal)
        self._halted |= child._told_to_stop
        return ToolResult(clipped(self._host.forwardable(report), ROOM) or "[The sub-agent gave no report.]", ok)
