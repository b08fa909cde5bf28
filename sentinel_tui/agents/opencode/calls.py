"""Takes each tool call that the plugin holds to the host, and follows an allowed one to its end."""

import asyncio
from collections.abc import Callable
from uuid import uuid4

from sentinel_tui.agents.child import Message
from sentinel_tui.agents.open_calls import OpenCalls, note_from, unjudged_call
from sentinel_tui.agents.opencode.tools import tool_call
from sentinel_tui.agents.protocol import AgentError, Host, Setup
from sentinel_tui.agents.questions import answers_to
from sentinel_tui.agents.system_prompt import GAVE_UP
from sentinel_tui.agents.tasks import TaskSet
from sentinel_tui.policy.calls import MAIN

USUAL_TIMEOUT_MS = 120_000
LONGEST_TIMEOUT_MS = 2_000_000_000
"""Just under the most that a JavaScript timer holds."""


class HeldCalls:
    """The tool calls and sub-agents of one OpenCode process."""

    def __init__(self, setup: Setup, host: Host, calls: OpenCalls, halt: Callable[[], object]) -> None:
        self._setup, self._host, self._calls, self._halt = setup, host, calls, halt
        self._allowed: dict[tuple[str, str], str] = {}
        """A model's ids may repeat, so the host knows each call by a new one."""
        self.judged: set[tuple[str, str]] = set()
        """The calls that have a row already, by principal and the model's id."""
        self._parents: dict[str, str] = {}
        self.subagents: dict[str, str] = {}
        """Those now running, and what each holds."""
        self._given_up: set[str] = set()
        self._time_limits = TaskSet()

    async def before(self, principal: str, details: Message) -> Message:
        """Raises AgentError, worded for the model, where the call cannot be supervised."""
        tool, arguments = details["tool"], details["arguments"]
        changes: Message = {}
        if tool == "task":
            earlier = arguments.get("task_id")
            if arguments.get("background") or (earlier and self._parents.get(earlier) != principal):
                raise AgentError("Start a new sub-agent and wait for it: leave out `background` and `task_id`.")
            changes["prompt"] = self._host.forwardable(arguments["prompt"])
        call = await asyncio.to_thread(tool_call, uuid4().hex, principal, tool, arguments | changes, self._setup)
        decision = await self._calls.authorize(call, str(arguments))
        if decision.allowed:
            self._allowed[principal, details["call"]] = call.id
            if decision.command is not None:
                # OpenCode's own limit would run while a card waits.
                changes = {"command": decision.command, "timeout": LONGEST_TIMEOUT_MS}
                self._time_limits.start(self._host.keep_time_limit(call.id, self._seconds_for(arguments)))
            if tool == "question":
                return {"changes": {}, "answers": await answers_to(self._host, principal, arguments["questions"])}
            return {"changes": changes}
        if decision.stop or (decision.gives_up and principal == MAIN):
            self._halt()
        elif decision.gives_up:
            self._given_up.add(principal)
        return {"refusal": decision.reason}

    async def after(self, principal: str, details: Message) -> Message:
        """OpenCode waits for this, and so for the checkpoint."""
        call_id, output = self._allowed.get((principal, details["call"]), ""), details["output"]
        if call_id in self._calls.calls and self._calls.calls[call_id].tool == "task":
            output = self._host.forwardable(output)
        finishing = self._calls.finish(call_id, output, ok=details["ok"])
        return {"shown": output, "note": await note_from(finishing)}

    def ended(self, principal: str, details: Message) -> None:
        """The only word of a tool that failed. Raises AgentError for one that ran without asking."""
        call_id = self._allowed.get((principal, details["call"]))
        was_judged = (principal, details["call"]) in self.judged
        if details["failure"] is not None and not was_judged:
            call = unjudged_call(principal, details["tool"], details.get("arguments"), str(self._setup.cwd))
            self._host.failed_call(call, details["failure"])
        elif details["failure"] is not None:
            self._calls.finish(call_id or "", details["failure"], ok=False)
        elif call_id is None:
            raise AgentError(f"OpenCode ran `{details['tool']}` without asking, so Sentinel ended it.")

    def _seconds_for(self, arguments: Message) -> float:
        usual = self._setup.environment.get("OPENCODE_EXPERIMENTAL_BASH_DEFAULT_TIMEOUT_MS", "")
        return float(arguments.get("timeout") or (usual if usual.isdecimal() else USUAL_TIMEOUT_MS)) / 1000

    def spawn(self, principal: str, parent: str, role: str, task: str) -> None:
        if principal not in self.subagents:
            self._parents[principal] = parent
            self.subagents[principal] = self._host.spawn(principal, parent, role, task)

    def check_running(self, principal: str) -> None:
        if principal in self._given_up:
            raise AgentError(GAVE_UP)
        if principal != MAIN and principal not in self.subagents:
            raise AgentError("Sentinel does not know this session.")

    def retire(self, principal: str) -> None:
        if self.subagents.pop(principal, None) is not None:
            self._calls.abandon(principal)
            self._host.retire(principal)

    def retire_all(self) -> None:
        for principal in list(self.subagents):
            self.retire(principal)
