"""One of Codex's conversations: its turn, its words and its usage."""

import asyncio
import re
from uuid import uuid4

from sentinel_tui.agents import turn_errors
from sentinel_tui.agents.child import Message
from sentinel_tui.agents.codex.link import TITLE, Link
from sentinel_tui.agents.protocol import AgentError, Host
from sentinel_tui.agents.usage_estimator import UsageEstimator
from sentinel_tui.policy.calls import MAIN
from sentinel_tui.spend.usage import Usage

_OUTAGES = ("serverOverloaded", "internalServerError", "rateLimitExceeded", "flexUnavailable")
_BLOCKS = ("cyberPolicy", "bioPolicy", "misalignmentPolicyViolation", "inferenceHookDenied")
_STATUS = re.compile(r"status:? (\d{3})\b")
_DROPPED = re.compile(r"stream disconnected|connection failed|error sending request|timed out", re.IGNORECASE)
"""Codex gives these no kind of their own."""


class Thread:
    """Follows a conversation's notifications, and reports its text and usage to the host."""

    def __init__(self, host: Host, principal: str, opened: Message, *, is_resumed: bool = False) -> None:
        self._host = host
        self._principal = principal
        self._is_resumed = is_resumed
        self._estimator = UsageEstimator(host, principal)
        self._total: Message | None = None
        self._is_compacting = False
        """Until usage is reported for it, which a provider that compacts by itself need not do."""
        self.id: str = opened["thread"]["id"]
        self.model: str = opened["model"]
        self.turn = ""
        self.answer = ""
        self.unchecked = 0
        """Requests since the budget was last checked."""
        self.is_stopping = False
        """Sentinel holds back the next request."""
        self.problem: AgentError | None = None
        self.begun, self.idle = asyncio.Event(), asyncio.Event()
        self.end(None)

    async def run(self, link: Link, *texts: str) -> None:
        self.problem, self.unchecked, self.answer, self.is_stopping = None, 0, "", False
        self.begun.clear()
        self.idle.clear()
        try:
            await link.request("turn/start", threadId=self.id, input=[{"type": "text", "text": text} for text in texts])
        except AgentError as error:
            self.end(error)
        await self.idle.wait()

    def end(self, problem: AgentError | None) -> None:
        """A request that is still under way is never reported."""
        self._estimator.ended(self.model, is_cut_short=True)
        self.turn, self.problem = "", problem
        self.begun.set()
        self.idle.set()

    def read(self, method: str, params: Message) -> None:
        self._count(method, params)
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
            return _failure(error)
        elif turn["status"] == "completed" and not self.answer.strip():
            notice = turn_errors.EMPTY
        if notice and self._principal == MAIN:
            self._host.notify(notice)
        return None

    def _count(self, method: str, params: Message) -> None:
        estimator = self._estimator
        match method, params:
            case "turn/started", _:
                estimator.sent()
            case "turn/completed", {"turn": turn}:
                estimator.ended(self.model, is_cut_short=turn["status"] == "interrupted")
            case "error", {"willRetry": True}:
                estimator.ended(self.model, is_cut_short=False)
                estimator.sent()
            case "item/started", {"item": {"type": "agentMessage" | "reasoning"}}:
                estimator.replying()
            case "item/agentMessage/delta" | "item/reasoning/summaryTextDelta", {"delta": text}:
                estimator.replying(text)
            case "item/started", {"item": {"type": "contextCompaction"}}:
                self._is_compacting = True
            case "item/completed", {"item": {"type": "contextCompaction"}} if self._is_compacting:
                self._charge(None)
            case "rawResponse/completed", _ if not self._is_resumed:
                self._charge(params.get("usage"))
            case "thread/tokenUsage/updated", {"tokenUsage": usage}:
                # A resumed thread has no raw events. This one is repeated, and comes once a request's tools have run.
                if usage["total"] != self._total and params["turnId"] == self.turn:
                    if self._is_resumed:
                        self._charge(usage["last"])
                    if not self.is_stopping:
                        estimator.sent()
                elif not self.turn:
                    estimator.reported(usage["last"]["totalTokens"])
                self._total = usage["total"]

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
            case "model/rerouted", {"toModel": model}:
                self.model = model

    def _charge(self, tokens: Message | None) -> None:
        self.unchecked, self._is_compacting = self.unchecked + 1, False
        if not tokens:
            self._estimator.sent()
            self._estimator.ended(self.model, is_cut_short=True)
            return
        read, written = tokens["cachedInputTokens"], tokens.get("cacheWriteInputTokens") or 0
        fresh = max(0, tokens["inputTokens"] - read - written)
        usage = Usage(fresh, tokens["outputTokens"], read, written, reasoning=tokens["reasoningOutputTokens"])
        self._estimator.reported(usage.total)
        self._host.used(uuid4().hex, self._principal, self.model, usage)


def _failure(error: Message) -> AgentError:
    kind, message, status = error.get("codexErrorInfo"), error.get("message") or "no cause given", None
    if kind == "contextWindowExceeded":
        return turn_errors.overflowed(TITLE)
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
