"""One of Codex's conversations: its turn and its words."""

import asyncio
import re
from collections.abc import Sequence
from uuid import uuid4

from sentinel_tui.agents import turn_errors
from sentinel_tui.agents.child import Message
from sentinel_tui.agents.codex.inputs import text_input
from sentinel_tui.agents.codex.link import TITLE, Link
from sentinel_tui.agents.codex.plan import Plan
from sentinel_tui.agents.codex.transcript import Replacement
from sentinel_tui.agents.protocol import AgentError, Host
from sentinel_tui.policy.calls import MAIN, Todo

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
        self.effort: str | None = opened.get("reasoningEffort")
        self.is_planning = False
        self.turn = ""
        self.answer = ""
        self.proposed_plan = ""
        self.problem: AgentError | None = None
        self.begun, self.idle = asyncio.Event(), asyncio.Event()
        self._expects_answer = False
        self._steered: dict[str, asyncio.Future[bool]] = {}
        """For each message sent during the turn, whether a model request held it."""
        self._taken_in: set[str] = set()
        self._started_by: tuple[str, Message] = "", {}
        self._interrupted: asyncio.Event | None = None
        """While `replace_turns` waits for the end of the turn, which is then not the end of the work."""
        self.end(None)

    async def run(self, link: Link, inputs: Sequence[Message], *, is_planning: bool = False) -> None:
        chosen = {"model": self.model, "reasoning_effort": self.effort, "developer_instructions": None}
        mode = {"mode": "plan" if is_planning else "default", "settings": chosen}
        await self.start_turn(link, {"input": inputs, "collaborationMode": mode})

    async def start_turn(self, link: Link, fields: Message) -> None:
        """Waits for its end."""
        self._expects_answer = True
        await self._follow(link, "turn/start", **fields)

    def note_choices(self, fields: Message) -> None:
        """Takes the model, the tier and the mode from a `turn/start` of Codex's own screen."""
        mode = (fields.get("collaborationMode") or {}).get("settings") or {}
        self.model = mode.get("model") or fields.get("model") or self.model
        self.tier = fields.get("serviceTier", self.tier) or ""
        if fields.get("collaborationMode"):
            self.is_planning = chooses_planning(fields)

    async def choose(self, link: Link, model: str, effort: str | None) -> None:
        await link.request("thread/settings/update", threadId=self.id, model=model, effort=effort)
        self.model, self.effort = model, effort

    async def compact(self, link: Link) -> None:
        await self._follow(link, "thread/compact/start")

    async def steer(self, link: Link, text: str) -> None:
        """Returns when a request that holds the message is about to go out."""
        await self.begun.wait()
        if self.turn:
            message_id = uuid4().hex
            was_sent = self._steered[message_id] = asyncio.get_running_loop().create_future()
            try:
                message = {"input": [text_input(text)], "clientUserMessageId": message_id}
                await link.request("turn/steer", threadId=self.id, expectedTurnId=self.turn, **message)
                if await was_sent:
                    return
            finally:
                del self._steered[message_id]
        raise turn_errors.too_late()

    async def replace_turns(self, link: Link, replacement: Replacement) -> None:
        """Interrupts the turn, changes the conversation, and goes on in a new turn. It is never idle meanwhile."""
        method, params = self._started_by
        if "input" in params:
            params = params | {"input": []}
        self.begun.clear()
        interrupted = self._interrupted = asyncio.Event()
        try:
            await link.request("turn/interrupt", threadId=self.id, turnId=self.turn)
            await interrupted.wait()
            await link.request("thread/revert", threadId=self.id, beforeTurnId=replacement.first_turn)
            await link.request("thread/inject_items", threadId=self.id, items=replacement.items)
            await link.request(method, threadId=self.id, **params)
        except AgentError as error:
            self._interrupted = None
            self.end(error)

    def end(self, problem: AgentError | None) -> None:
        self.turn, self.problem = "", problem
        self._expects_answer = False
        self._settle_steering(was_sent=False)
        self.begun.set()
        self.idle.set()

    def read(self, method: str, params: Message) -> None:
        match method, params:
            case "turn/started", {"turn": turn}:
                self.turn = turn["id"]
                self.idle.clear()
                self.begun.set()
            case "turn/completed", _ if self._interrupted:
                self._interrupted.set()
                self._interrupted = None
                self._settle_steering(was_sent=False)
            case "turn/completed", {"turn": turn}:
                self.end(self._outcome(turn))
            case "item/completed", {"item": {"type": "agentMessage", "text": text}}:
                self.answer = text
            case "item/completed", {"item": {"type": "plan", "text": text}}:
                self.proposed_plan = text
            case "item/completed", {"item": {"type": "userMessage", "clientId": str(message_id)}}:
                self._taken_in.add(message_id)
            case "hook/started", {"run": {"eventName": "preModelRequest"}}:
                self._settle_steering(was_sent=True)
        if self._principal == MAIN:
            self._show(method, params)

    async def _follow(self, link: Link, method: str, **params: object) -> None:
        """Starts a turn, and waits for its end."""
        self.problem, self.answer, self.proposed_plan = None, "", ""
        self._started_by = method, params
        self.begun.clear()
        self.idle.clear()
        try:
            await link.request(method, threadId=self.id, **params)
        except AgentError as error:
            self.end(error)
        await self.idle.wait()

    def _settle_steering(self, *, was_sent: bool) -> None:
        for message_id, outcome in self._steered.items():
            if not outcome.done() and (message_id in self._taken_in or not was_sent):
                outcome.set_result(was_sent)

    def _outcome(self, turn: Message) -> AgentError | None:
        error, notice = turn.get("error") or {}, ""
        if error.get("message", "").endswith("reason: max_output_tokens"):
            notice = turn_errors.CUT_OFF
        elif turn["status"] == "failed":
            return _failure(error, self._plan)
        elif turn["status"] == "completed" and self._expects_answer and not (self.answer + self.proposed_plan).strip():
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
            case "thread/tokenUsage/updated", {"tokenUsage": usage}:
                self._host.note_context(usage["last"]["totalTokens"], usage["modelContextWindow"])
            case "turn/plan/updated", {"plan": steps}:
                self._host.note_todos([_todo(step) for step in steps])
            case "error", {"willRetry": True, "error": error}:
                self._host.notify(f"The request failed, and Codex tries again: {error['message']}")


def chooses_planning(fields: Message) -> bool:
    return bool((fields.get("collaborationMode") or {}).get("mode") == "plan")


def _todo(step: Message) -> Todo:
    return Todo(step["step"], "in_progress" if step["status"] == "inProgress" else step["status"])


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
