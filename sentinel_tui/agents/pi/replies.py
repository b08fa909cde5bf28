"""What Pi's model says, passed on to the host."""

import re

from sentinel_tui.agents import turn_errors
from sentinel_tui.agents.child import Message
from sentinel_tui.agents.pi.link import TITLE
from sentinel_tui.agents.protocol import Host
from sentinel_tui.agents.provider_usage import read_usage
from sentinel_tui.clipping import start_of
from sentinel_tui.policy.calls import MAIN

_STATUS = re.compile(r"\d{3}\b")
_BLOCKED = re.compile(r"content.filter|refus(al|ed to)|safety|sensitive", re.IGNORECASE)


class Replies:
    """Reads the events of one Pi process for text, and for the size of its conversation."""

    def __init__(self, host: Host, principal: str) -> None:
        self._host = host
        self._principal = principal
        self.model: Message = {}
        """As Pi describes it."""
        self.last: Message = {}
        self.diagnosis: Message = {}
        """What Pi's own library makes of the last failed reply."""

    def read(self, event: Message) -> None:
        match event:
            case {"assistantMessageEvent": {"type": "text_delta" | "thinking_delta" as kind, "delta": text}}:
                self._host.stream(self._principal, text, thinking=kind == "thinking_delta")
            case {"type": "message_end", "message": {"role": "assistant"} as message}:
                self.last = message
                for kind in ("thinking", "text"):
                    if text := text_of(message, kind):
                        self._host.said(self._principal, text, thinking=kind == "thinking")
                self._note_context(read_usage(message.get("usage") or {}).total)
            case {"type": "compaction_end", "result": {"estimatedTokensAfter": int(tokens)}}:
                self._note_context(tokens)
            case {"type": "compaction_start", "reason": reason} if reason != "manual":
                self._host.notify("Pi is compacting the conversation into a summary.")
            case {"type": "auto_retry_start"}:
                self._host.notify(f"Pi is trying again after: {start_of(str(event.get('errorMessage')), 300)}")

    def explain(self) -> None:
        """Says how the turn's last reply ended, unless it ended well."""
        raise_if_failed(self.last, self.diagnosis)
        if self.last.get("stopReason") == "length":
            self._host.notify(turn_errors.CUT_OFF)
        elif self.last and not text_of(self.last):
            self._host.notify(turn_errors.EMPTY)

    def _note_context(self, tokens: int) -> None:
        if tokens and self._principal == MAIN:
            self._host.note_context(tokens, self.model.get("contextWindow"))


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
        raise turn_errors.declined(TITLE, start_of(cause, 300))
    # Pi knows which of the 429s mean a spent allowance.
    if status == 429:
        status = None
    raise turn_errors.failed(TITLE, cause, status=status, is_outage=bool(diagnosis.get("outage")))
