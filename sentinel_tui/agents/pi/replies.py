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
    def __init__(self, host: Host, principal: str) -> None:
        self._host = host
        self._principal = principal
        self.unreported = UsageEstimator(host, principal)
        self.model = ""
        self.last: Message = {}
        self.diagnosis: Message = {}
        """What Pi's own library makes of the last failed reply."""

    def read(self, event: Message) -> None:
        match event:
            case {"assistantMessageEvent": {"type": kind, "delta": text}}:
                self.unreported.replying(text)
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
                self._count(result, ending="stop" if result else "aborted" if event.get("aborted") else "error")
                self.unreported.reported(result.get("estimatedTokensAfter") or 0)
            case {"type": "auto_retry_start"}:
                self._host.notify(f"Pi is trying again after: {str(event.get('errorMessage'))[:300]}")

    def charge(self, principal: str, message: Message) -> int:
        """Returns the tokens charged."""
        if (usage := _usage(message)).total:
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
        if ending in ("aborted", "error") or not (tokens := self.charge(self._principal, message)):
            self.unreported.ended(self.model, is_cut_short=ending != "error", known=_usage(message))
        else:
            self.unreported.reported(tokens)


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
    is_outage = bool(diagnosis.get("outage"))
    raise turn_errors.failed(TITLE, cause, status=None if status == 429 else status, is_outage=is_outage)


def _usage(message: Message) -> Usage:
    if not (counts := message.get("usage")):
        return Usage()
    long_lived = counts.get("cacheWrite1h") or 0
    written, reasoning = counts["cacheWrite"] - long_lived, counts.get("reasoning") or 0
    return Usage(counts["input"], counts["output"], counts["cacheRead"], written, long_lived, reasoning)
