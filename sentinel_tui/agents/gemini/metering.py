"""Gemini CLI's model requests, as its plugin reports them: what each cost, and how the last one ended."""

from sentinel_tui.agents import turn_errors
from sentinel_tui.agents.child import Message
from sentinel_tui.agents.protocol import ConversationError, Host
from sentinel_tui.agents.usage_estimator import BYTES_PER_TOKEN, estimate
from sentinel_tui.spend.usage import Usage

_NEVER_SENT = ("ECONNREFUSED", "ENOTFOUND", "EAI_AGAIN", "ENETUNREACH", "EHOSTUNREACH", "UND_ERR_CONNECT_TIMEOUT")
_BAD_CALLS = ("MALFORMED_FUNCTION_CALL", "UNEXPECTED_TOOL_CALL")


class Meter:
    """Reports each request's usage to the host, or an estimate where it was cut short."""

    def __init__(self, host: Host) -> None:
        self._host = host
        self._open: dict[str, tuple[str, Message]] = {}
        self.last: Message = {}
        """The latest reply in the conversation itself."""
        self.is_outage = False
        """Whether the latest request of any kind failed in a way that may pass."""

    def sent(self, principal: str, request: Message) -> None:
        self._open[request["request"]] = principal, request
        if request.get("login") == "oauth-personal":
            self._host.note_subscription()

    def ended(self, reply: Message) -> None:
        if reply.get("isMain"):
            self.last = reply
        if reply["request"] not in self._open:
            return
        principal, request = self._open.pop(reply["request"])
        usage, failure = _usage(reply.get("tokens") or {}), reply.get("failure") or {}
        written = reply.get("written", 0)
        self.is_outage = not reply.get("finish") and turn_errors.is_transient(failure.get("status") or 500)
        if not (usage.total or written) and (failure.get("status") or failure.get("code") in _NEVER_SENT):
            return
        # The counts in a stream are final only in its last piece.
        is_exact = bool(usage.total and reply.get("finish"))
        if not is_exact:
            usage = estimate(usage, request["bytes"] // BYTES_PER_TOKEN, written)
        # Gemini CLI picks this variant by itself, and it has no price of its own.
        model = request["model"].removesuffix("-customtools")
        self._host.used(request["request"], principal, model, usage, estimated=not is_exact)

    def abandon(self) -> None:
        """Estimates the requests whose end will never be reported."""
        for request in list(self._open):
            self.ended({"request": request})


def explain(title: str, reply: Message) -> str:
    """Gemini CLI ends its turn as usual whatever the reply was. Returns a notice or '', or raises AgentError."""
    match reply.get("finish"):
        case "STOP":
            if reply["hasText"] or reply["calls"]:
                return ""
            return turn_errors.EMPTY
        case "MAX_TOKENS":
            return turn_errors.CUT_OFF
        case None:
            raise turn_errors.failed(title, turn_errors.DROPPED, is_outage=True)
        case finish if finish in _BAD_CALLS:
            raise ConversationError(f"The model behind {title} kept making tool calls that were not valid ({finish}).")
        case finish:
            raise turn_errors.declined(title, finish)


def _usage(tokens: Message) -> Usage:
    sent, fetched, cached, written, thought = (
        tokens.get(f"{name}TokenCount") or 0
        for name in ("prompt", "toolUsePrompt", "cachedContent", "candidates", "thoughts")
    )
    return Usage(input=sent + fetched - cached, output=written + thought, cache_read=cached, reasoning=thought)
