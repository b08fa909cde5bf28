"""What Pi's model says and spends, passed on to the host."""

import re
from uuid import uuid4

from sentinel_tui.agents import turn_errors
from sentinel_tui.agents.child import Message
from sentinel_tui.agents.pi.link import TITLE
from sentinel_tui.agents.protocol import Host
from sentinel_tui.agents.usage_estimator import UsageEstimator
from sentinel_tui.spend.usage import Usage

_STATUS = re.compile(r"\d{3}\b")
_BLOCKED = re.compile(r"content.filter|refus(al|ed to)|safety|sensitive", re.IGNORECASE)


class Replies:
    """Reads the events of one Pi process for text and usage."""

    def __init__(self, host: Host, principal: str) -> None:
        self._host = host
        self._principal = principal
        self.estimator = UsageEstimator(host, principal)
        self.model = ""
        self.last: Message = {}
        self.diagnosis: Message = {}
        """What Pi's own library makes of the last failed reply."""

    def read(self, event: Message) -> None:
        match event:
            case {"assistantMessageEvent": {"type": kind, "delta": text}}:
                self.estimator.replying(text)
                if kind in ("text_delta", "thinking_delta"):
                    self._host.stream(self._principal, text, thinking=kind == "thinking_delta")
            case {"type": "message_end", "message": {"role": "assistant"} as message}:
                self.last = message
                self._count(message, ending=message.get("stopReason"))
                for kind in ("thinking", "text"):
                    if text := text_of(message, kind):
                        self._host.said(self._principal, text, thinking=kind == "thinking")
            case {"type": "compaction_start"}:
                self._host.notify("Pi is compacting the conversation into a summary.")
            case {"type": "compaction_end"}:
                result = event.get("result") or {}
                ending = "error"
                if result:
                    ending = "stop"
                elif event.get("aborted"):
                    ending = "aborted"
                self._count(result, ending=ending)
                self.estimator.reported(result.get("estimatedTokensAfter") or 0)
            case {"type": "auto_retry_start"}:
                self._host.notify(f"Pi is trying again after: {str(event.get('errorMessage'))[:300]}")

    def charge(self, principal: str, message: Message) -> int:
        """Returns the tokens charged."""
        usage = _usage(message)
        if usage.total:
            self._host.used(uuid4().hex, principal, message.get("model") or self.model, usage)
        return usage.total

    def explain(self) -> None:
        """Says how the turn's last reply ended, unless it ended well."""
        raise_if_failed(self.last, self.diagnosis)
        if self.last.get("stopReason") == "length":
            self._host.notify(turn_errors.CUT_OFF)
        elif self.last and not text_of(self.last):
            self._host.notify(turn_errors.EMPTY)

    def _count(self, message: Message, ending: object) -> None:
        """Providers report output, or everything, only at the end of a reply."""
        tokens = 0
        if ending not in ("aborted", "error"):
            tokens = self.charge(self._principal, message)
        if not tokens:
            self.estimator.ended(self.model, is_cut_short=ending != "error", known=_usage(message))
        else:
            self.estimator.reported(tokens)


def text_of(message: Message, kind: str = "text") -> str:
    return "\n\n".join(block[kind] for block in message.get("content", ()) if block["type"] == kind).strip()


def raise_if_failed(message: Message, diagnosis: Message) -> None:
    if message.get("stopReason") != "error":
        return
    cause = str(message.get("errorMessage"))
    status = None
    if found := _STATUS.match(cause):
        status = int(found[0])
    if diagnosis.get("overflow"):
        raise turn_errors.overflowed(TITLE)
    if not (status or diagnosis.get("outage")) and _BLOCKED.search(cause):
        raise turn_errors.declined(TITLE, cause[:300])
    # Pi knows which of the 429s mean a spent allowance.
    if status == 429:
        status = None
    raise turn_errors.failed(TITLE, cause, status=status, is_outage=bool(diagnosis.get("outage")))


def _usage(message: Message) -> Usage:
    counts = message.get("usage")
    if not counts:
        return Usage()
    long_lived = counts.get("cacheWrite1h") or 0
    written, reasoning = counts["cacheWrite"] - long_lived, counts.get("reasoning") or 0
    return Usage(counts["input"], counts["output"], counts["cacheRead"], written, long_lived, reasoning)
