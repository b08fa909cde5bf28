"""One of Codex's conversations: its turn and its words."""

import asyncio
import re

from sentinel_tui.agents import turn_errors
from sentinel_tui.agents.child import Message
from sentinel_tui.agents.codex.link import TITLE, Link
from sentinel_tui.agents.codex.plan import Plan
from sentinel_tui.agents.protocol import AgentError, Host
from sentinel_tui.policy.calls import MAIN

_OUTAGES = ("serverOverloaded", "internalServerError", "rateLimitExceeded", "flexUnavailable")
_BLOCKS = ("cyberPolicy", "bioPolicy", "misalignmentPolicyViolation", "inferenceHookDenied")
_STATUS = re.compile(r"status:? (\d{3})\b")
_DROPPED = re.compile(r"stream disconnected|connection failed|error sending request|timed out", re.IGNORECASE)
"""Codex gives these no kind of their own."""


class Thread:
    """Follows a conversation's notifications, and reports its text to the host."""

    def __init__(self, host: Host, principal: str, opened: Message, plan: Plan) -> None:
        self._host = host
        self._principal = principal
        self._plan = plan
        self.id: str = opened["thread"]["id"]
        self.model: str = opened["model"]
        self.tier: str = opened.get("serviceTier") or ""
        self.turn = ""
        self.answer = ""
        self.problem: AgentError | None = None
        self.begun, self.idle = asyncio.Event(), asyncio.Event()
        self.end(None)

    async def run(self, link: Link, *texts: str) -> None:
        self.problem, self.answer = None, ""
        self.begun.clear()
        self.idle.clear()
        try:
            await link.request("turn/start", threadId=self.id, input=[{"type": "text", "text": text} for text in texts])
        except AgentError as error:
            self.end(error)
        await self.idle.wait()

    def end(self, problem: AgentError | None) -> None:
        self.turn, self.problem = "", problem
        self.begun.set()
        self.idle.set()

    def read(self, method: str, params: Message) -> None:
        match method, params:
            case "turn/started", {"turn": turn}:
                self.turn = turn["id"]
                self.begun.set()
            case "turn/completed", {"turn": turn}:
                self.end(self._outcome(turn))
            case "item/completed", {"item": {"type": "agentMessage", "text": text}}:
                self.answer = text
        if self._principal == MAIN:
            self._show(method, params)

    def _outcome(self, turn: Message) -> AgentError | None:
        error, notice = turn.get("error") or {}, ""
        if error.get("message", "").endswith("reason: max_output_tokens"):
            notice = turn_errors.CUT_OFF
        elif turn["status"] == "failed":
            return _failure(error, self._plan)
        elif turn["status"] == "completed" and not self.answer.strip():
            notice = turn_errors.EMPTY
        if notice and self._principal == MAIN:
            self._host.notify(notice)
        return None

    def _show(self, method: str, params: Message) -> None:
        match method, params:
            case "item/agentMessage/delta" | "item/reasoning/summaryTextDelta", {"delta": text}:
                self._host.stream(MAIN, text, thinking="reasoning" in method)
            case "item/completed", {"item": {"type": "agentMessage", "text": text}} if text.strip():
                self._host.said(MAIN, text)
            case "item/completed", {"item": {"type": "reasoning", "summary": parts}} if parts:
                self._host.said(MAIN, "\n\n".join(parts), thinking=True)
            case "item/completed", {"item": {"type": "contextCompaction"}}:
                self._host.notify("Codex compacted the conversation.")
            case "error", {"willRetry": True, "error": error}:
                self._host.notify(f"The request failed, and Codex tries again: {error['message']}")


def _failure(error: Message, plan: Plan) -> AgentError:
    kind, message, status = error.get("codexErrorInfo"), error.get("message") or "no cause given", None
    if kind == "contextWindowExceeded":
        return turn_errors.overflowed(TITLE)
    # An empty API account and a plan without Codex have this kind too, and waiting mends neither.
    if kind == "usageLimitExceeded" and "usage limit" in message:
        return plan.limit_reached(message)
    if kind in _BLOCKS or message.endswith("reason: content_filter"):
        return turn_errors.declined(TITLE, message)
    if isinstance(kind, dict):
        status = next((each.get("httpStatusCode") for each in kind.values() if isinstance(each, dict)), None)
    if found := _STATUS.search(message):
        status = status or int(found[1])
    is_outage = kind in _OUTAGES or (not status and (isinstance(kind, dict) or bool(_DROPPED.search(message))))
    if kind == "unauthorized":
        status = 401
    return turn_errors.failed(TITLE, message, status=status, is_outage=is_outage)
