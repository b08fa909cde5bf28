"""Takes each tool call to the host, and follows an allowed one to its end."""

import asyncio
from collections.abc import Callable
from pathlib import Path
from typing import Any
from uuid import uuid4

from msgspec.structs import replace

from sentinel_tui.agents.claude.tools import SPAWNING, Arguments, Translator, Unsupervisable, result_text
from sentinel_tui.agents.protocol import Decision, Host, Question, Setup
from sentinel_tui.policy.calls import MAIN, ToolCall

Details = dict[str, Any]

APPROVE_PLAN = "Approve the plan"
KEEP_PLANNING = "Keep planning"


class Calls:
    def __init__(self, setup: Setup, host: Host, on_stop: Callable[[], object]) -> None:
        self._host = host
        self._cwd = str(setup.cwd)
        self._on_stop = on_stop
        self._translator = Translator(setup.environment.get("HOME") or str(Path.home()))
        self._open: dict[str, tuple[ToolCall, Arguments]] = {}
        self._finishing: set[asyncio.Task[str]] = set()
        self._parents: dict[str, str] = {}
        self.subagents: set[str] = set()
        """Those now running."""
        self.tasks: set[str] = set()
        """Those that Claude Code can stop by id, and its background commands."""

    async def before(self, details: Details) -> Details:
        try:
            principal = self.principal(details)
            tool, arguments = details["tool_name"], details["tool_input"]
            decision = await self._authorize(details["tool_use_id"], principal, tool, arguments, details["cwd"])
        except Unsupervisable as reason:
            decision = Decision(False, str(reason))
        except Exception as error:
            decision = Decision(False, f"Sentinel could not judge this call, so it did not run: {error!r}")
        if decision.allowed:
            return hook_output("PreToolUse", permissionDecision="allow")
        if decision.stop:
            self._on_stop()
        return refusal(decision)

    async def after(self, details: Details) -> Details:
        """Claude Code waits for this, and so for the checkpoint."""
        ok = "error" not in details
        output = result_text(details.get("tool_response") if ok else details["error"])
        finishing = self.finish(details["tool_use_id"], output, ok=ok)
        note = await asyncio.shield(finishing) if finishing else ""
        return hook_output(details["hook_event_name"], additionalContext=note) if note else {}

    async def permit(self, call_id: str, tool: str, arguments: Details) -> Details | str:
        """Answers Claude Code's own permission prompt, which mostly follows a call that is already allowed."""
        call, judged = self._open.get(call_id, (None, arguments))
        if call is None or call.tool != tool:
            # Not a tool call, such as a command in Claude Code's own sandbox asking for a host.
            call_id = uuid4().hex
            decision = await self._authorize(call_id, MAIN, tool, arguments, self._cwd)
            self.finish(call_id, "", ok=True)
            return arguments if decision.allowed else decision.reason
        if tool == "AskUserQuestion":
            answers = {asked["question"]: await self._ask(call.principal, asked) for asked in arguments["questions"]}
            return arguments | {"answers": answers}
        if tool == "ExitPlanMode":
            text = f"{arguments.get('plan') or ''}\n\nGo ahead with this plan?".strip()
            answer = await self._host.ask(call.principal, Question(text, (APPROVE_PLAN, KEEP_PLANNING)))
            return arguments if answer == APPROVE_PLAN else f"The plan is not approved. The answer was: {answer}"
        return dict(judged)

    def finish(self, call_id: str, output: str, *, ok: bool) -> asyncio.Task[str] | None:
        """Tells the host once, in a task that no interrupt cancels."""
        if self._open.pop(call_id, None) is None:
            return None
        task = asyncio.create_task(self._host.finished(call_id, output, ok=ok))
        self._finishing.add(task)
        task.add_done_callback(self._finishing.discard)
        return task

    def abandon(self, principal: str | None = None) -> None:
        """Finishes the calls that will never report: a principal's, or everyone's."""
        for call, _ in list(self._open.values()):
            if principal in (None, call.principal):
                self.finish(call.id, "Stopped before it finished.", ok=False)

    async def checkpointed(self) -> None:
        if self._finishing:
            await asyncio.wait(self._finishing)

    def principal(self, details: Details) -> str:
        """Who a hook or a message speaks for. A sub-agent is announced to the host at its first sign."""
        agent: str = details.get("agent_id") or MAIN
        if agent != MAIN and agent not in self.subagents:
            role = details.get("agent_type") or details.get("subagent_type") or "agent"
            # Where nothing names the call that started it, as with a forked skill, it is the latest that could.
            starters = [call for call, _ in self._open.values() if call.tool in SPAWNING or call.tool == "Skill"]
            named = [call for call in starters if call.id == details.get("tool_use_id")]
            starter = next(reversed(named or starters), None)
            parent = self._parents.setdefault(agent, starter.principal if starter else MAIN)
            self._host.spawn(agent, parent, role, details.get("prompt") or (starter.summary if starter else ""))
            self.subagents.add(agent)
        return agent

    def retire(self, agent: str) -> None:
        if agent in self.subagents:
            self.abandon(agent)
            self.subagents.remove(agent)
            self._host.retire(agent)

    async def _authorize(self, call_id: str, principal: str, tool: str, arguments: Arguments, cwd: str) -> Decision:
        call = await asyncio.to_thread(self._translator.call, call_id, principal, tool, arguments, cwd)
        if tool == "SendMessage" and self._parents.get(arguments["to"]) == principal:
            call = replace(call, effects=())
        decision = await self._host.authorize(call)
        if decision.allowed:
            self._open[call_id] = call, arguments
        return decision

    async def _ask(self, principal: str, asked: Details) -> str:
        labels = tuple(option["label"] for option in asked["options"])
        meanings = [f"{option['label']}: {option['description']}" for option in asked["options"]]
        return await self._host.ask(principal, Question("\n".join([asked["question"], "", *meanings]), labels))


def refusal(decision: Decision) -> Details:
    denied = hook_output("PreToolUse", permissionDecision="deny", permissionDecisionReason=decision.reason)
    return denied | ({"continue_": False, "stopReason": decision.reason} if decision.stop else {})


def hook_output(event: str, **fields: str) -> Details:
    return {"hookSpecificOutput": {"hookEventName": event, **fields}}
