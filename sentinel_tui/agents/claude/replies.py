"""Claude Code's messages, as the transcript and the meter need them."""

from typing import Any

from sentinel_tui.agents.claude.background import BackgroundCommands
from sentinel_tui.agents.claude.calls import Calls
from sentinel_tui.agents.claude.context import ContextGauge
from sentinel_tui.agents.claude.metering import Meter
from sentinel_tui.agents.claude.plan import Plan
from sentinel_tui.agents.claude.tools import result_text
from sentinel_tui.agents.open_calls import STOPPED
from sentinel_tui.agents.protocol import Host
from sentinel_tui.policy.calls import MAIN

Frame = dict[str, Any]

_ENDED = ("completed", "failed", "stopped", "killed")
_INTERRUPTED = "The user doesn't want to proceed with this tool use."
"""Begins a long text that is meant for the model."""


class Replies:
    """Passes text, usage and task events on from Claude Code's messages."""

    def __init__(self, host: Host, calls: Calls, meter: Meter, plan: Plan) -> None:
        self._host = host
        self._calls = calls
        self._meter = meter
        self._plan = plan
        self._shown: set[str] = set()
        """A compaction sends some of the messages that it keeps again."""
        self.context = ContextGauge(host)
        self.background = BackgroundCommands(host)
        self.error_kind = ""
        """Claude Code's name for the main agent's last failed request."""

    def read(self, frame: Frame) -> None:
        match frame:
            case {"type": "stream_event", "event": event} if not frame.get("parent_tool_use_id"):
                self._streamed(event)
            case {"type": "assistant", "error": str(kind)}:
                if not frame.get("parent_tool_use_id"):
                    self.error_kind = kind
            case {"type": "assistant", "message": message, "uuid": frame_id} if frame_id not in self._shown:
                self._shown.add(frame_id)
                self.said(frame.get("agent_id") or MAIN, message)
            case {"type": "user", "message": {"content": list(blocks)}}:
                for block in blocks:
                    if block["type"] == "tool_result":
                        output = result_text(block.get("content"))
                        self._call_ended(block["tool_use_id"], output, ok=not block.get("is_error"))
            case {"type": "rate_limit_event", "rate_limit_info": info}:
                self._plan.note_limits(info)
            case {"type": "system"}:
                self._system(frame)

    def _call_ended(self, call_id: str, output: str, *, ok: bool) -> None:
        if not ok and output.startswith(_INTERRUPTED):
            output = STOPPED
        # No hook follows a call that Claude Code itself refused or interrupted.
        self._calls.finish(call_id, output, ok=ok)
        self._calls.unasked.ended(call_id, output, ok=ok)
        self.background.read_result(call_id, output)

    def _streamed(self, event: Frame) -> None:
        match event:
            case {"type": "message_start", "message": message}:
                self._meter.reply_began(message.get("usage") or {})
                self.context.reply_began(message.get("usage") or {})
            case {"type": "message_delta", "usage": dict(counts)}:
                self.context.reply_ended(counts)
            case {"delta": {"type": "text_delta", "text": text}}:
                self._meter.reply_grew(text)
                self._host.stream(MAIN, text)
            case {"delta": {"type": "thinking_delta", "thinking": text}}:
                self._meter.reply_grew(text)
                self._host.stream(MAIN, text, thinking=True)
            case {"delta": {"type": "input_json_delta", "partial_json": text}}:
                self._meter.reply_grew(text)

    def said(self, principal: str, message: Frame) -> None:
        for block in message["content"]:
            if block["type"] in ("text", "thinking") and block[block["type"]].strip():
                self._host.said(principal, block[block["type"]], thinking=block["type"] == "thinking")
            elif block["type"] == "tool_use":
                self._calls.unasked.written(block["id"], principal, block["name"], block["input"])

    def _system(self, frame: Frame) -> None:
        match frame:
            case {"subtype": "task_started", "task_id": task}:
                self._calls.tasks.add(task)
                if frame.get("task_type") == "local_agent":
                    self._calls.principal(frame | {"agent_id": task})
                elif frame.get("task_type") == "local_bash" and frame.get("tool_use_id"):
                    self.background.started(task, frame["tool_use_id"])
                    if frame.get("is_backgrounded", True):
                        self.background.moved_to_background(task)
            case {"subtype": "task_notification", "task_id": task, "status": status} | {
                "subtype": "task_updated",
                "task_id": task,
                "patch": {"status": status},
            } if status in _ENDED:
                self._calls.tasks.discard(task)
                self._calls.retire(task)
                self._meter.settle_later(task)
                self.background.ended(task)
            case {"subtype": "task_updated", "task_id": task, "patch": {"is_backgrounded": True}}:
                self.background.moved_to_background(task)
            case {"subtype": "api_retry", "attempt": attempt, "max_retries": most}:
                cause = "no connection"
                if frame.get("error_status"):
                    cause = f"HTTP {frame['error_status']}"
                seconds = frame.get("retry_delay_ms", 0) / 1000
                self._host.notify(f"The request failed ({cause}). Retry {attempt} of {most} in {seconds:.0f} s.")
            case {"subtype": "compact_boundary"}:
                self.context.compacted()
                self._host.notify("Claude Code compacted the conversation.")
