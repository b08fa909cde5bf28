"""Takes each tool call to the host from Codex's hook, and holds Codex's own approvals to what was allowed there."""

import asyncio
import json
import os
import re
import shlex
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

from sentinel_tui.agents.child import Message
from sentinel_tui.agents.open_calls import OpenCalls
from sentinel_tui.agents.patches import patch_effects, patch_summary
from sentinel_tui.agents.protocol import Host
from sentinel_tui.policy.calls import MAIN, Effect, Exec, Read, ToolCall, Use, Write

ACTING = ("commandExecution", "fileChange", "mcpToolCall", "imageView", "webSearch", "collabAgentToolCall")
_BOOKKEEPING = ("update_plan", "request_user_input", "tool_search", "clockcurr_time")
_PATCH_COMMAND = re.compile(r"apply_patch <<\s?'(\w+)'\n(?P<patch>(?:(?!\1\n).*\n)*)\1\s*")


def translate(details: Message) -> ToolCall:
    """Raises ValueError, worded for the model, where the call cannot be supervised."""
    tool, arguments, cwd = details["tool_name"], details["tool_input"], details["cwd"]
    effects: list[Effect]
    if details.get("agent_id") or tool.endswith(("spawn_agent", "resume_agent")):
        raise ValueError("Sentinel does not supervise Codex's sub-agents. Do the task yourself.")
    # Codex applies a patch itself even when it is written as a command.
    heredoc = _PATCH_COMMAND.fullmatch(arguments["command"]) if tool == "Bash" else None
    if heredoc or tool == "apply_patch":
        effects = patch_effects(heredoc["patch"] if heredoc else arguments["command"], cwd)
        tool, summary = "apply_patch", patch_summary(effects, cwd)
    elif tool == "Bash":
        summary, effects = arguments["command"], [Exec(arguments["command"])]
    elif tool == "view_image":
        summary = arguments["path"]
        if summary.startswith("~"):
            raise ValueError("Give the image's path without `~`.")
        effects = [Read(os.path.normpath(os.path.join(cwd, summary)))]
    else:
        detail = json.dumps(arguments, ensure_ascii=False)
        summary, effects = detail[:200], [] if tool in _BOOKKEEPING else [Use(tool, detail=detail)]
    return ToolCall(details["tool_use_id"], MAIN, tool, summary, tuple(effects), cwd)


def refusal(reason: str) -> Message:
    return _output("PreToolUse", permissionDecision="deny", permissionDecisionReason=reason or "Refused.")


class Calls:
    def __init__(self, host: Host, on_stop: Callable[[], object], shell: str) -> None:
        self.open = OpenCalls(host)
        self._host = host
        self._on_stop = on_stop
        self._shells = {shell}
        with suppress(OSError):
            self._shells.update(Path("/etc/shells").read_text().splitlines())
        self._commands: dict[str, str] = {}
        self._changes: dict[str, list[Message]] = {}
        self._notes: dict[str, asyncio.Task[str]] = {}
        self._asked: set[str] = set()

    async def before(self, details: Message) -> Message:
        self._asked.add(details["tool_use_id"])
        try:
            call = await asyncio.to_thread(translate, details)
        except (ValueError, KeyError, TypeError) as error:
            return refusal(f"This did not run: {error}")
        await self.open.checkpointed()
        decision = await self.open.authorize(call)
        if not decision.allowed:
            if decision.stop:
                self._on_stop()
            return refusal(decision.reason)
        if call.tool != "Bash":
            return {}
        command = self._commands[call.id] = decision.command or call.summary
        return _output("PreToolUse", permissionDecision="allow", updatedInput={"command": command})

    async def after(self, details: Message) -> Message:
        """Codex waits for this, and so for the checkpoint."""
        response = details.get("tool_response")
        self._finish(details["tool_use_id"], response if isinstance(response, str) else json.dumps(response), ok=True)
        finishing = self._notes.pop(details["tool_use_id"], None)
        note = await asyncio.shield(finishing) if finishing else ""
        return _output("PostToolUse", additionalContext=note) if note else {}

    def started(self, item: Message) -> bool:
        """False for a tool that never asked."""
        if item["type"] == "fileChange":
            self._changes[item["id"]] = item["changes"]
        return item["type"] not in ACTING or item["id"] in self._asked

    def completed(self, item: Message) -> None:
        ok = item.get("status", "completed") == "completed" and not item.get("exitCode")
        self._finish(item["id"], item.get("aggregatedOutput") or "", ok=ok)

    def approves(self, request: Message) -> bool:
        """The hook sees neither the shell that the model chose nor what a later hook rewrote. This does."""
        call = self.open.calls.get(request["itemId"])
        if call and self._is_as_judged(call, request):
            return True
        self._host.notify("Sentinel stopped a call: Codex was about to run something other than what was judged.")
        return False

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
        self._changes.pop(call_id, None)
        if finishing := self.open.finish(call_id, output, ok=ok):
            self._notes[call_id] = finishing


def _output(event: str, **fields: object) -> Message:
    return {"hookSpecificOutput": {"hookEventName": event, **fields}}
