"""What Pi's model says and spends, passed on to the host."""

import re
from uuid import uuid4

from sentinel_tui.agents.child import CARRY_ON, Message
from sentinel_tui.agents.protocol import AgentError, Host
from sentinel_tui.spend.usage import Usage

_PASSING = re.compile(r"^(408|429|5\d\d)\b|connection|timed out|overloaded|rate.?limit", re.IGNORECASE)


class Replies:
    def __init__(self, host: Host, principal: str) -> None:
        self._host = host
        self._principal = principal
        self.model = ""
        self.last: Message = {}

    def read(self, event: Message) -> None:
        match event:
            case {"assistantMessageEvent": {"type": "text_delta" | "thinking_delta" as kind, "delta": text}}:
                self._host.stream(self._principal, text, thinking=kind == "thinking_delta")
            case {"type": "message_end", "message": {"role": "assistant"} as message}:
                self.last = message
                self.charge(self._principal, message)
                for kind in ("thinking", "text"):
                    if text := text_of(message, kind):
                        self._host.said(self._principal, text, thinking=kind == "thinking")
            case {"type": "compaction_start"}:
                self._host.notify("Pi is compacting the conversation into a summary.")
            case {"type": "compaction_end", "result": {"usage": _} as result}:
                self.charge(self._principal, result)
            case {"type": "auto_retry_start"}:
                self._host.notify(f"Pi is trying again after: {str(event.get('errorMessage'))[:300]}")

    def charge(self, principal: str, message: Message) -> None:
        counts = message["usage"]
        long_lived = counts.get("cacheWrite1h") or 0
        written, reasoning = counts["cacheWrite"] - long_lived, counts.get("reasoning") or 0
        usage = Usage(counts["input"], counts["output"], counts["cacheRead"], written, long_lived, reasoning)
        if usage.total:
            self._host.used(uuid4().hex, principal, message.get("model") or self.model, usage)


def text_of(message: Message, kind: str = "text") -> str:
    return "\n\n".join(block[kind] for block in message.get("content", ()) if block["type"] == kind).strip()


def raise_if_failed(message: Message) -> None:
    if message.get("stopReason") == "error":
        cause = str(message.get("errorMessage")).rstrip(".")[:600]
        step = "Run `pi` and use /login, or set a valid key." if cause.startswith(("401", "403")) else CARRY_ON
        raise AgentError(f"Pi could not go on: {cause}. {step}", transient=bool(_PASSING.search(cause)))
