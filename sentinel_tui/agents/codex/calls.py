"""Takes each tool call to the host from Codex's hook, and holds Codex's own approvals to what was allowed there."""

import asyncio
import json
import os
import re
import shlex
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

from sentinel_tui.agents.blanks import blanked
from sentinel_tui.agents.child import Message
from sentinel_tui.agents.codex.labels import label
from sentinel_tui.agents.codex.relay import Relay
from sentinel_tui.agents.codex.rules import strictest_rule
from sentinel_tui.agents.codex.sandbox import OwnSandbox
from sentinel_tui.agents.codex.terminals import Terminals
from sentinel_tui.agents.codex.transcript import ToolResult
from sentinel_tui.agents.escalation import ask_to_escalate
from sentinel_tui.agents.open_calls import OpenCalls, note_from, refuse_allowed, unjudged_call
from sentinel_tui.agents.patches import patch_effects, patch_summary
from sentinel_tui.agents.protocol import AgentError, Decision, Host, Setup
from sentinel_tui.clipping import start_of
from sentinel_tui.policy.calls import MAIN, Effect, Exec, Read, ToolCall, Use, Write

ACTING = ("commandExecution", "fileChange", "mcpToolCall", "imageView", "webSearch", "collabAgentToolCall")
_BOOKKEEPING = ("update_plan", "request_user_input", "tool_search", "clockcurr_time")
_NOT_CALLED = ("unsupported call", "unsupported custom tool call", "failed to parse function arguments")
_PATCH_COMMAND = re.compile(r"apply_patch <<\s?'(\w+)'\n(?P<patch>(?:(?!\1\n).*\n)*)\1\s*")


def translate(details: Message) -> ToolCall:
    """Raises ValueError, worded for the model, where the call cannot be supervised."""
    tool, arguments, cwd = details["tool_name"], details["tool_input"], details["cwd"]
    effects: list[Effect]
    if details.get("agent_id") or tool.endswith(("spawn_agent", "resume_agent")):
        raise ValueError("Sentinel does not supervise Codex's sub-agents. Do the task yourself.")
    # Codex applies a patch itself even when it is written as a command.
    heredoc = None
    if tool == "Bash":
        heredoc = _PATCH_COMMAND.fullmatch(arguments["command"])
    if heredoc or tool == "apply_patch":
        effects = patch_effects(heredoc["patch"] if heredoc else arguments["command"], cwd)
        tool, summary = "apply_patch", patch_summary(effects, cwd)
    elif tool == "Bash":
        if "\0" in arguments["command"]:
            raise ValueError("A command cannot hold a null byte.")
        summary, effects = arguments["command"], [Exec(arguments["command"])]
    elif tool == "view_image":
        summary = arguments["path"]
        if summary.startswith("~"):
            raise ValueError("Give the image's path without `~`.")
        effects = [Read(os.path.normpath(os.path.join(cwd, summary)))]
    else:
        detail = json.dumps(arguments, ensure_ascii=False)
        summary, effects = start_of(detail, 200), []
        if tool not in _BOOKKEEPING:
            effects = [Use(tool, detail=detail)]
    return ToolCall(details["tool_use_id"], MAIN, tool, summary, tuple(effects), cwd, arguments=json.dumps(arguments))


def refusal(reason: str) -> Message:
    return _output("PreToolUse", permissionDecision="deny", permissionDecisionReason=reason or "Refused.")


class Calls:
    """Answers Codex's hooks and approval requests for each tool call."""

    def __init__(self, host: Host, relay: Relay, on_stop: Callable[[], object], setup: Setup) -> None:
        self.open = OpenCalls(host)
        self.terminals = Terminals(host)
        self.own_sandbox: OwnSandbox | None = None
        self._relay = relay
        self._host = host
        self._on_stop = on_stop
        self._shells = {setup.environment.get("SHELL", "/bin/sh")}
        self._setup = setup
        with suppress(OSError):
            self._shells.update(Path("/etc/shells").read_text().splitlines())
        self._commands: dict[str, str] = {}
        self._tickets: dict[str, str] = {}
        self._changes: dict[str, list[Message]] = {}
        self._notes: dict[str, asyncio.Task[str]] = {}
        self._asked: set[str] = set()

    async def before(self, details: Message) -> Message:
        self._asked.add(details["tool_use_id"])
        try:
            call = await asyncio.to_thread(translate, details)
            if call.tool == "Bash":
                ruling, rule = await strictest_rule(call.summary, self._setup)
            else:
                ruling, rule = ("", "")
        except (ValueError, KeyError, TypeError, AgentError) as error:
            return await self._refuse(self._unjudged(details), f"This did not run: {error}")
        if ruling == "forbidden":
            return await self._refuse(call, f"This did not run: the user's Codex rules forbid {rule}")
        await self.open.checkpointed()
        decision = await self.open.authorize(call)
        if decision.allowed and ruling == "prompt":
            answer = await self._escalate(call, "a command that your Codex rules ask about", rule)
            if not answer.allowed:
                decision = answer
                self._finish(call.id, decision.reason, ok=False)
        if decision.allowed and call.tool == "apply_patch" and self.own_sandbox and self.own_sandbox.is_read_only:
            decision = await self._escalate(call, "an edit outside Codex's read-only sandbox", "")
            if not decision.allowed:
                self._finish(call.id, decision.reason, ok=False)
        if not decision.allowed:
            if decision.stop:
                self._on_stop()
            return refusal(decision.reason)
        if call.tool != "Bash":
            return {}
        command = decision.command or call.summary
        if self.own_sandbox:
            command = self.own_sandbox.contained(command, call.cwd)
        log = self.terminals.new_log(call.id)
        self._tickets[call.id], runner = self._relay.hold(command, log.add)
        self._commands[call.id] = f"{runner} {label(call.summary)}"
        return _output("PreToolUse", permissionDecision="allow", updatedInput={"command": self._commands[call.id]})

    async def after(self, details: Message) -> Message:
        """Codex waits for this, and so for the checkpoint."""
        response = details.get("tool_response")
        self._finish(details["tool_use_id"], _as_text(response), ok=True)
        note = await note_from(self._notes.pop(details["tool_use_id"], None))
        answer: Message = {}
        if note:
            answer = _output("PostToolUse", additionalContext=note)
        # A command's output has been through the relay already.
        if details["tool_name"] in ("Bash", "view_image"):
            return answer
        shown = blanked(self._host, response)
        if shown != response:
            # The only way to replace a result: the model gets the reason in its place.
            answer |= {"decision": "block", "reason": _as_text(shown)}
        return answer

    def started(self, item: Message) -> bool:
        """False for a tool that never asked."""
        if item["type"] == "fileChange":
            self._changes[item["id"]] = item["changes"]
        is_persons = item.get("source") == "userShell"
        return is_persons or item["type"] not in ACTING or item["id"] in self._asked

    def completed(self, item: Message) -> None:
        ok = item.get("status", "completed") == "completed" and not item.get("exitCode")
        self._finish(item["id"], item.get("aggregatedOutput") or "", ok=ok)

    def note_failure(self, result: ToolResult) -> None:
        """Codex runs no hook for a call that it failed by itself, such as a patch that does not apply."""
        if result.call_id in self._asked:
            if not self.terminals.has(result.call_id):
                self._finish(result.call_id, result.output, ok=False)
        elif result.output.startswith(_NOT_CALLED):
            self._host.failed_call(unjudged_call(MAIN, result.tool, {}, str(self._setup.cwd)), result.output)

    async def finish_all(self) -> None:
        """At the end of a turn. Commands in the background go on."""
        for call_id in self.terminals.background:
            self._finish(call_id, self.terminals.output(call_id), ok=True)
        self.open.abandon()
        await self.open.checkpointed()

    async def approves(self, request: Message) -> bool:
        """The hook sees neither the model's choice of shell or sandbox, nor what a later hook rewrote. This does."""
        call = self.open.calls.get(request["itemId"])
        if not call or not self._is_as_judged(call, request):
            call = call or unjudged_call(MAIN, "approval", request, str(self._setup.cwd))
            await refuse_allowed(self._host, call, "Codex was about to run something other than what was judged.")
            return False
        ticket = self._tickets.get(call.id)
        if self.own_sandbox and ticket and request.get("reason") is not None:
            decision = await self._escalate(call, "this command outside Codex's sandbox", request["reason"])
            if decision.stop:
                self._on_stop()
                return False
            # Codex would give the model no reason for a declined approval, so a command prints it.
            refusing = f"printf '%s\\n' {shlex.quote(f'This did not run. {decision.reason}')}; exit 126"
            self._relay.commands[ticket] = call.summary if decision.allowed else refusing
        return True

    async def _refuse(self, call: ToolCall, reason: str) -> Message:
        return refusal((await self._host.refuse(call, reason)).reason)

    def _unjudged(self, details: Message) -> ToolCall:
        tool, arguments = details.get("tool_name"), details.get("tool_input")
        if tool == "apply_patch":
            arguments = {}  # Its "command" is the files' content, which may be secret.
        return unjudged_call(MAIN, tool, arguments, str(self._setup.cwd))

    async def _escalate(self, call: ToolCall, wanted: str, why: str) -> Decision:
        return await ask_to_escalate(self.open, call, wanted=wanted, detail=why)

    def _is_as_judged(self, call: ToolCall, request: Message) -> bool:
        if "command" not in request:
            changes = self._changes.get(call.id, [])
            paths = {path for each in changes for path in (each["path"], each["kind"].get("move_path")) if path}
            return bool(paths) and paths <= {effect.path for effect in call.effects if isinstance(effect, Write)}
        with suppress(ValueError):
            shell, flag, text = shlex.split(request["command"] or "")
            is_same = text == self._commands.get(call.id) and request.get("cwd") == call.cwd
            return is_same and shell in self._shells and flag in ("-c", "-lc")
        return False

    def _finish(self, call_id: str, output: str, *, ok: bool) -> None:
        self._commands.pop(call_id, None)
        self._relay.release(self._tickets.pop(call_id, ""))
        self._changes.pop(call_id, None)
        if finishing := self.open.finish(call_id, output, ok=ok):
            self._notes[call_id] = finishing


def _as_text(response: object) -> str:
    if isinstance(response, str):
        return response
    return json.dumps(response)


def _output(event: str, **fields: object) -> Message:
    return {"hookSpecificOutput": {"hookEventName": event, **fields}}
