"""Holds each of Codex's model requests until it is reserved, and charges it when it ends.

Codex waits for the PreModelRequest hook, and then sends the request whatever the hook said. So a request that must not
go out gets no answer until its turn has been interrupted, and a hook that loses Sentinel kills Codex.
"""

import asyncio
import re
from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from sentinel_tui.agents.child import Message
from sentinel_tui.agents.codex.transcript import Transcript
from sentinel_tui.agents.protocol import AgentError, BudgetReached, Host
from sentinel_tui.agents.turn_errors import CARRY_ON
from sentinel_tui.spend.usage import Usage

MAX_OUTPUT_TOKENS = 128_000
"""The longest reply of OpenAI's models. Codex sends no cap."""
_DROPPED = r"(?i)stream disconnected|timed out|incomplete response|while reading the server response"
"""Any other failure is a refusal or a connection that was never made, which nobody bills."""


@dataclass
class Request:
    """One attempt that was reserved and may have been sent."""

    model: str
    streamed_bytes: int = 0


class ModelRequests:
    """Answers the model request hooks of one Codex process."""

    def __init__(
        self,
        host: Host,
        principal: str,
        transcript: Transcript,
        *,
        is_stopped: Callable[[], bool],
        on_limit: Callable[[], None],
        on_fault: Callable[[AgentError], None],
        withdraws: Callable[[], bool] = lambda: False,
    ) -> None:
        """`on_limit` and `on_fault` must interrupt the turn or end Codex. The request stays held meanwhile.

        So must `withdraws`, if it returns True. It is asked once the transcript has all that the request would send.
        """
        self._host = host
        self._principal = principal
        self._transcript = transcript
        self._is_stopped = is_stopped
        self._on_limit = on_limit
        self._on_fault = on_fault
        self._withdraws = withdraws
        self._in_flight: dict[str, Request] = {}
        self._turn_ended: defaultdict[str, asyncio.Event] = defaultdict(asyncio.Event)
        self._last_charge: tuple[str, str, Usage] | None = None

    async def answer(self, details: Message) -> Message:
        request_id = f"{details['request_id']}-{details['attempt_number']}"
        if details["hook_event_name"] == "PreModelRequest":
            await self._hold(request_id, details)
        else:
            self._settle(request_id, details)
        return {}

    def read(self, method: str, params: Message) -> None:
        """Takes each of Codex's notifications."""
        match method, params:
            case "turn/completed", {"turn": turn}:
                self._turn_ended[turn["id"]].set()
                self.charge_unfinished()
            case "item/agentMessage/delta" | "item/reasoning/summaryTextDelta", {"delta": text}:
                for request in self._in_flight.values():
                    request.streamed_bytes += len(text.encode(errors="replace"))
            case "model/rerouted", {"toModel": model}:
                for request in self._in_flight.values():
                    request.model = model
            case "hook/completed", {
                "run": {"eventName": "preModelRequest", "source": "sessionFlags", "status": "failed"}
            } if not self._is_stopped():
                self._on_fault(
                    AgentError("The hook that holds Codex's requests failed, so Sentinel ended Codex.", CARRY_ON)
                )

    def charge_unfinished(self) -> None:
        """For requests whose turn or process ended before they were reported."""
        while self._in_flight:
            request_id, request = self._in_flight.popitem()
            self._host.dropped(request_id, written_bytes=request.streamed_bytes)

    def repeat_last_charge(self) -> None:
        """Codex tells who paid for a request only after it has reported it."""
        if self._last_charge:
            self._charge(*self._last_charge)

    async def _hold(self, request_id: str, details: Message) -> None:
        """Returns once the request is reserved, or once its turn has ended and it can no longer be sent."""
        turn_ended = self._turn_ended[details["turn_id"]]
        if turn_ended.is_set():
            return
        reserving = asyncio.create_task(self._reserve(request_id, details))
        ending = asyncio.create_task(turn_ended.wait())
        try:
            await asyncio.wait([reserving, ending], return_when=asyncio.FIRST_COMPLETED)
            if not (reserving.done() and reserving.result()):
                await ending
        finally:
            reserving.cancel()
            ending.cancel()

    async def _reserve(self, request_id: str, details: Message) -> bool:
        """Whether the request may go out."""
        if details["transcript_path"]:
            await asyncio.to_thread(self._transcript.read_new_lines, Path(details["transcript_path"]))
        if self._is_stopped() or self._withdraws():
            return False
        model = details["model"]
        try:
            await self._host.reserve(
                request_id,
                model,
                self._transcript.most_tokens,
                MAX_OUTPUT_TOKENS,
                principal=self._principal,
                can_cap=False,
            )
        except BudgetReached:
            self._on_limit()
            return False
        except AgentError as fault:
            self._on_fault(fault)
            return False
        if self._is_stopped() or self._turn_ended[details["turn_id"]].is_set():
            self._host.used(request_id, self._principal, model, Usage())
            return False
        self._last_charge = None
        self._in_flight[request_id] = Request(model)
        return True

    def _settle(self, request_id: str, details: Message) -> None:
        request = self._in_flight.pop(request_id, None)
        usage = _usage(details["token_usage"])
        if request is None:
            # It was never let out, or its turn ended first and it was charged as dropped.
            if usage.total:
                self._charge(request_id, details["model"], usage)
        elif not usage.total and _may_be_billed(request, details):
            self._host.dropped(request_id, written_bytes=request.streamed_bytes)
        else:
            self._charge(request_id, request.model, usage)

    def _charge(self, request_id: str, model: str, usage: Usage) -> None:
        self._last_charge = (request_id, model, usage)
        self._host.used(request_id, self._principal, model, usage)


def _may_be_billed(request: Request, details: Message) -> bool:
    if details["status"] != "failed" or request.streamed_bytes:
        return True
    return bool(re.search(_DROPPED, details["error"] or ""))


def _usage(tokens: Message | None) -> Usage:
    if not tokens:
        return Usage()
    read, written = tokens["cached_input_tokens"], tokens["cache_write_input_tokens"]
    return Usage(
        input=max(0, tokens["input_tokens"] - read - written),
        output=tokens["output_tokens"],
        cache_read=read,
        cache_write=written,
        reasoning=tokens["reasoning_output_tokens"],
    )
