"""One of Codex's conversations: its turn, its words and its usage."""

import asyncio
import re
from uuid import uuid4

from sentinel_tui.agents.child import Message
from sentinel_tui.agents.codex.link import Link
from sentinel_tui.agents.protocol import AgentError, Host
from sentinel_tui.agents.unreported import Unreported
from sentinel_tui.policy.calls import MAIN
from sentinel_tui.spend.usage import Usage

_PASSING = ("serverOverloaded", "internalServerError", "rateLimitExceeded", "ConnectionFailed", "responseStream")
_PASSING_STATUS = re.compile(r"status:? (408|429|5\d\d)\b")


class Thread:
    def __init__(self, host: Host, principal: str, opened: Message, *, is_resumed: bool = False) -> None:
        self._host = host
        self._principal = principal
        self._is_resumed = is_resumed
        self._unreported = Unreported(host, principal)
        self._total: Message | None = None
        self.id: str = opened["thread"]["id"]
        self.model: str = opened["model"]
        self.turn = ""
        self.answer = ""
        self.unchecked = 0
        """Requests since the budget was last checked."""
        self.problem: AgentError | None = None
        self.begun, self.idle = asyncio.Event(), asyncio.Event()
        self.end(None)

    async def run(self, link: Link, *texts: str) -> None:
        self.problem, self.unchecked = None, 0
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
                self._unreported.turn_ended(self.model, is_cut_short=turn["status"] != "completed")
                self.end(_failure(turn.get("error") or {}) if turn["status"] == "failed" else None)
            case "item/started", {"item": {"type": "agentMessage" | "reasoning"}}:
                self._unreported.under_way()
            case "item/agentMessage/delta" | "item/reasoning/summaryTextDelta", {"delta": text}:
                self._unreported.under_way(text)
            case "rawResponse/completed", {"usage": dict(usage)} if not self._is_resumed:
                self._charge(usage)
            case "thread/tokenUsage/updated", {"tokenUsage": usage} if self._is_resumed:
                # A resumed thread has no raw events. This one comes later, and is repeated.
                if params["turnId"] == self.turn and usage["total"] != self._total:
                    self._charge(usage["last"])
                self._total = usage["total"]
            case "item/completed", {"item": {"type": "agentMessage", "text": text}}:
                self.answer = text
        if self._principal == MAIN:
            self._show(method, params)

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

    def _charge(self, tokens: Message) -> None:
        read, written = tokens["cachedInputTokens"], tokens.get("cacheWriteInputTokens") or 0
        fresh = max(0, tokens["inputTokens"] - read - written)
        usage = Usage(fresh, tokens["outputTokens"], read, written, reasoning=tokens["reasoningOutputTokens"])
        self.unchecked += 1
        self._unreported.reported(usage.total)
        self._host.used(uuid4().hex, self._principal, self.model, usage)


def _failure(error: Message) -> AgentError:
    is_passing = any(kind in str(error.get("codexErrorInfo")) for kind in _PASSING) and "401" not in str(error)
    is_passing |= bool(_PASSING_STATUS.search(str(error.get("message"))))
    return AgentError(
        f"Codex could not finish the turn: {error.get('message', 'no cause given')}", transient=is_passing
    )
