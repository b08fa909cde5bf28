"""Takes each tool call to the host, and follows an allowed one to its end."""

import asyncio
from collections.abc import Awaitable, Callable
from pathlib import Path
from typing import Any, Protocol
from uuid import uuid4

from msgspec.structs import replace

from sentinel_tui.agents.blanks import blanked
from sentinel_tui.agents.claude import errors
from sentinel_tui.agents.claude.blanking import Blanking
from sentinel_tui.agents.claude.command_tokens import CommandTokens
from sentinel_tui.agents.claude.metering import Meter
from sentinel_tui.agents.claude.questions import plan_refusal, with_answers
from sentinel_tui.agents.claude.requests import agent_mark
from sentinel_tui.agents.claude.subagent_filter import SubagentFilter
from sentinel_tui.agents.claude.todos import Todos
from sentinel_tui.agents.claude.tools import (
    ASKING_A_MODEL,
    RUNNING,
    SHOWN_ELSEWHERE,
    SPAWNING,
    STARTING,
    Arguments,
    Translator,
    Unsupervisable,
    result_text,
    sandbox_exit,
)
from sentinel_tui.agents.claude.unasked import UnaskedCalls
from sentinel_tui.agents.open_calls import STOPPED, OpenCalls, could_not_judge, note_from, unjudged_call
from sentinel_tui.agents.protocol import AgentError, Decision, Host, Setup
from sentinel_tui.agents.system_prompt import SUPERVISION
from sentinel_tui.policy.calls import MAIN, ToolCall

Details = dict[str, Any]


class Turns(Protocol):
    """The two ways in which a call can stop Claude Code."""

    def halt(self) -> object: ...

    def fail(self, fault: AgentError) -> None: ...


class Calls:
    """Answers the hooks around each tool call, and keeps track of sub-agents."""

    def __init__(
        self,
        setup: Setup,
        host: Host,
        turns: Turns,
        meter: Meter,
        todos: Todos,
        settings: Callable[[], Awaitable[Details]],
    ) -> None:
        self._host = host
        self._cwd = str(setup.cwd)
        self._turns = turns
        self._meter = meter
        self._todos = todos
        self._settings = settings
        self.unasked = UnaskedCalls(host, self._cwd)
        self.blanking = Blanking(host)
        self.subagent_filter = SubagentFilter(host, is_team=setup.team)
        self.command_tokens = CommandTokens()
        self._translator = Translator(setup.environment.get("HOME") or str(Path.home()))
        self._open: dict[str, tuple[ToolCall, Arguments]] = {}
        """Each allowed call, with the arguments that it must run with."""
        self._contained: set[str] = set()
        self._allowed = OpenCalls(host)
        self._parents: dict[str, str] = {}
        self.subagents: dict[str, str] = {}
        """Those now running, and what each holds."""
        self.tasks: set[str] = set()
        """Those that Claude Code can stop by id, and its background commands."""

    @property
    def may_make_side_requests(self) -> bool:
        return any(call.tool in ASKING_A_MODEL for call, _ in self._open.values())

    @property
    def main_waits_for_subagent(self) -> bool:
        return any(call.principal == MAIN and call.tool in STARTING for call, _ in self._open.values())

    async def before(self, details: Details) -> Details:
        """Answers the SDK's hook."""
        asked = details["tool_input"]
        is_late = "command" in asked and bool((await self._settings()).get("permissions", {}).get("deny"))
        decision = await self.judge(details)
        if decision.allowed:
            return self._permission(details["tool_use_id"], asked, is_late=is_late)
        return refusal(decision)

    async def judge(self, details: Details) -> Decision:
        """An allowed call stays open until `finish`."""
        try:
            principal, call_id, tool = self.principal(details), details["tool_use_id"], details["tool_name"]
            self.unasked.asked(call_id)
            if tool == "Monitor" and not self.blanking.is_loaded:
                raise Unsupervisable("Monitor is off while plugins are. Run a background command and read its output.")
            if tool in SPAWNING and not self._meter.is_held:
                raise Unsupervisable("Sub-agents are off, since their cost cannot be reserved. Do the work yourself.")
            arguments = self.subagent_filter.filter_task(principal, tool, details["tool_input"])
            decision = await self._authorize(call_id, principal, tool, arguments, details["cwd"])
        except Unsupervisable as reason:
            decision = await self._refuse(details, str(reason))
        except Exception as error:
            decision = await self._refuse(details, could_not_judge(error))
        if decision.allowed:
            return decision
        if decision.stop:
            self._turns.halt()
        elif decision.gives_up:
            self.subagent_filter.gave_up(principal)
        return decision

    def arguments_of(self, call_id: str) -> Arguments:
        """Those with which an open call must run."""
        return self._open[call_id][1]

    def find(self, tool: str, arguments: Arguments) -> ToolCall | None:
        """The open call of that tool and command, for a hook that is given no id."""
        for call, allowed in self._open.values():
            if call.tool == tool and allowed.get("command") == arguments.get("command"):
                return call
        return None

    async def after(self, details: Details) -> Details:
        """Claude Code waits for this, and so for the checkpoint."""
        call_id, ok = details["tool_use_id"], "error" not in details
        if call_id in self._contained and details["tool_input"].get("command") != self._open[call_id][1]["command"]:
            self._turns.fail(errors.rewritten())
        response = details.get("error", details.get("tool_response"))
        fields = {}
        report = self.subagent_filter.filter_report(details["tool_name"], response)
        # Here a secret is still whole: the plugin sees it once Claude Code has cut the text and numbered its lines.
        shown = blanked(self._host, report)
        if ok and shown != response:
            fields["updatedToolOutput"] = shown
        elif shown != report and not self.blanking.is_loaded:
            self._turns.fail(errors.unblanked())
            # Any answer would let Claude Code keep the output. Its end cancels this wait.
            await asyncio.Event().wait()
        if ok and self._is_background(call_id):
            await self._host.wait_for_start(call_id)
        output = result_text(report)
        if ok and details["tool_name"] in SHOWN_ELSEWHERE:
            output = ""
            self._todos.read(details["tool_name"], details["tool_input"], response, is_main=not details.get("agent_id"))
        note = await note_from(self.finish(call_id, output, ok=ok))
        if note:
            fields["additionalContext"] = note
        if not fields:
            return {}
        return hook_output(details["hook_event_name"], **fields)

    async def permit(self, call_id: str, tool: str, arguments: Details) -> Details | str:
        """Answers Claude Code's own permission prompt, which mostly follows a call that is already allowed."""
        call, judged = self._open.get(call_id, (None, arguments))
        if call is None or call.tool != tool:
            # Not a tool call, such as a command in Claude Code's own sandbox asking for a host.
            call_id = uuid4().hex
            decision = await self._authorize(call_id, MAIN, tool, arguments, self._cwd)
            answer = dict(self._open[call_id][1]) if decision.allowed else decision.reason
            self.finish(call_id, "", ok=True)
            return answer
        if tool == "AskUserQuestion":
            return await with_answers(self._host, call.principal, arguments)
        if tool == "ExitPlanMode":
            return await plan_refusal(self._host, call.principal, arguments.get("plan") or "") or arguments
        return dict(judged)

    def finish(self, call_id: str, output: str, *, ok: bool) -> asyncio.Task[str] | None:
        """Tells the host once, in a task that no interrupt cancels."""
        self._contained.discard(call_id)
        is_background = self._is_background(call_id)
        call, _ = self._open.pop(call_id, (None, {}))
        if call and call.tool in RUNNING:
            self.command_tokens.withdraw(call_id, is_background=ok and is_background)
        return self._allowed.finish(call_id, output, ok=ok)

    def _is_background(self, call_id: str) -> bool:
        call, arguments = self._open.get(call_id, (None, {}))
        if call is None or call.tool not in RUNNING:
            return False
        return call.tool == "Monitor" or bool(arguments.get("run_in_background"))

    def abandon(self, principal: str | None = None) -> None:
        """Finishes the calls that will never report: a principal's, or everyone's."""
        for call, _ in list(self._open.values()):
            if principal in (None, call.principal):
                self.finish(call.id, STOPPED, ok=False)

    async def checkpointed(self) -> None:
        await self._allowed.checkpointed()

    async def close(self) -> None:
        """Claude Code has ended."""
        for agent in list(self.subagents):
            self.retire(agent)
        self.abandon()
        await self.checkpointed()

    def principal(self, details: Details) -> str:
        """Who a hook or a message speaks for. A sub-agent is announced to the host at its first sign."""
        agent: str = details.get("agent_id") or MAIN
        if agent != MAIN and agent not in self.subagents:
            role = details.get("agent_type") or details.get("subagent_type") or "agent"
            # Where nothing names the call that started it, as with a forked skill, it is the latest that could.
            starters = [each for each in self._open.values() if each[0].tool in STARTING]
            named = [each for each in starters if each[0].id == details.get("tool_use_id")]
            starter, arguments = next(reversed(named or starters), (None, {}))
            parent = self._parents.setdefault(agent, starter.principal if starter else MAIN)
            task = details.get("prompt") or arguments.get("prompt") or (starter.summary if starter else "")
            self.subagents[agent] = self._host.spawn(agent, parent, role, task)
        return agent

    def briefing(self, details: Details, instructions: str) -> str:
        """What a sub-agent is told as it begins."""
        agent = self.principal(details)
        return "\n\n".join((self.subagents[agent], SUPERVISION, instructions, agent_mark(agent)))

    def retire(self, agent: str) -> None:
        if agent in self.subagents:
            self.abandon(agent)
            del self.subagents[agent]
            self._host.retire(agent)

    async def _refuse(self, details: Details, reason: str) -> Decision:
        principal = details.get("agent_id") or MAIN
        call = unjudged_call(principal, details.get("tool_name"), details.get("tool_input"), self._cwd)
        return await self._host.refuse(call, reason)

    async def _authorize(self, call_id: str, principal: str, tool: str, arguments: Arguments, cwd: str) -> Decision:
        call = await asyncio.to_thread(self._translator.call, call_id, principal, tool, arguments, cwd)
        if tool == "SendMessage" and self._parents.get(arguments["to"]) == principal:
            call = replace(call, effects=())
        leaving = sandbox_exit(tool, arguments)
        if leaving and (await self._settings()).get("sandbox", {}).get("enabled"):
            call = replace(call, effects=(*call.effects, leaving))
        decision = await self._allowed.authorize(call, str(arguments))
        if decision.allowed:
            self._open[call_id] = call, arguments
            if tool in RUNNING and (command := self.command_tokens.issue(call_id, decision.command)):
                # With no description, Claude Code names a background task to its model by the text that ran.
                self._open[call_id] = call, {"description": arguments["command"], **arguments, "command": command}
                self._contained.add(call_id)
        return decision

    def _permission(self, call_id: str, asked: Arguments, *, is_late: bool) -> Details:
        """A slower hook of the user's can overwrite `updatedInput`. Asking gives `permit` the last word.

        The user's deny rules see only the text that this hook leaves, so for them `permit` alone rewrites it.
        """
        arguments = self.arguments_of(call_id)
        if arguments == asked:
            return hook_output("PreToolUse", permissionDecision="allow")
        return hook_output("PreToolUse", permissionDecision="ask", updatedInput=asked if is_late else arguments)


def refusal(decision: Decision) -> Details:
    denied = hook_output("PreToolUse", permissionDecision="deny", permissionDecisionReason=decision.reason)
    if decision.stop or decision.gives_up:
        denied |= {"continue_": False, "stopReason": decision.reason}
    return denied


def hook_output(event: str, **fields: object) -> Details:
    return {"hookSpecificOutput": {"hookEventName": event, **fields}}
