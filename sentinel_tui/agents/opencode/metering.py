"""OpenCode's model requests, as its plugin reports them: what each cost, and how the last one ended."""

import re

from sentinel_tui.agents import turn_errors
from sentinel_tui.agents.child import Message
from sentinel_tui.agents.protocol import AgentError, Host
from sentinel_tui.agents.usage_estimator import UsageEstimator
from sentinel_tui.spend.usage import Usage

TITLE = "OpenCode"
MAX_UNFINISHED = 4
_BROKEN = re.compile(r"connection reset|connection was closed|timed out", re.IGNORECASE)
"""The provider had the request, though none of its reply may have arrived."""


class Meter:
    """Follows one of OpenCode's sessions."""

    def __init__(self, host: Host, principal: str) -> None:
        self._host, self._principal = host, principal
        self._estimator = UsageEstimator(host, principal)
        self._model = ""
        self._unfinished = 0
        self.finish = ""
        """Why the last reply ended."""
        self.fault: AgentError | None = None

    def sent(self, model: str) -> None:
        self._model = model
        self._estimator.sent()

    def check_progress(self) -> None:
        """OpenCode asks again at once, and for ever, after a reply that has no end."""
        if self._unfinished >= MAX_UNFINISHED:
            self.fault = turn_errors.failed(TITLE, turn_errors.DROPPED, is_outage=True)
            raise self.fault

    def read(self, message: Message) -> None:
        match message["kind"]:
            case "replying":
                self._estimator.replying(message["text"])
            case "retry":
                self._estimator.ended(self._model, is_cut_short=bool(_BROKEN.search(message["cause"])))
                self._host.notify(f"OpenCode is trying again after: {message['cause'][:300]}")
            case "fault" if self._unfinished < MAX_UNFINISHED:
                self.fault = _fault(message["name"], message.get("data") or {})
                if _BROKEN.search(str(self.fault)):
                    self._estimator.replying()
            case "used":
                self.finish, usage = message["reason"], _usage(message["tokens"])
                if self.finish == "unknown" and not usage.total:
                    self._unfinished += 1
                else:
                    self._unfinished = 0
                if usage.total:
                    self._host.used(message["request"], self._principal, self._model, usage)
                    self._estimator.reported(usage.total)
                else:
                    self._estimator.ended(self._model, is_cut_short=True)

    def turn_began(self) -> None:
        self.finish, self.fault, self._unfinished = "", None, 0

    def turn_ended(self, *, is_cut_short: bool) -> None:
        self._estimator.ended(self._model, is_cut_short=is_cut_short)


def _fault(name: str, data: Message) -> AgentError:
    if name == "ContextOverflowError":
        return turn_errors.overflowed(TITLE)
    if name == "ContentFilterError":
        return turn_errors.declined(TITLE, "content filter")
    status = 401 if name == "ProviderAuthError" else data.get("statusCode")
    return turn_errors.failed(
        TITLE, data.get("message") or name, status=status, is_outage=bool(data.get("isRetryable"))
    )


def _usage(tokens: Message) -> Usage:
    """OpenCode counts reasoning apart from output."""
    cache, reasoning = tokens["cache"], tokens["reasoning"]
    return Usage(tokens["input"], tokens["output"] + reasoning, cache["read"], cache["write"], reasoning=reasoning)
