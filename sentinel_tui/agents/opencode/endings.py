"""How the replies of OpenCode's model ended, as its plugin reports them."""

from sentinel_tui.agents import turn_errors
from sentinel_tui.agents.child import Message
from sentinel_tui.agents.protocol import AgentError

TITLE = "OpenCode"
MAX_UNFINISHED = 4


class Endings:
    """Follows one of OpenCode's sessions."""

    def __init__(self) -> None:
        self._unfinished = 0
        self.finish = ""
        """Why the last reply ended."""
        self.fault: AgentError | None = None

    def check_progress(self) -> None:
        """OpenCode asks again at once, and for ever, after a reply that has no end."""
        if self._unfinished >= MAX_UNFINISHED:
            self.fault = turn_errors.failed(TITLE, turn_errors.DROPPED, is_outage=True)
            raise self.fault

    def read(self, message: Message) -> None:
        match message["kind"]:
            case "fault" if self._unfinished < MAX_UNFINISHED:
                self.fault = _fault(message["name"], message.get("data") or {})
            case "finished":
                self.finish = message["reason"]
                if self.finish == "unknown" and not message["hasUsage"]:
                    self._unfinished += 1
                else:
                    self._unfinished = 0

    def turn_began(self) -> None:
        self.finish, self.fault, self._unfinished = "", None, 0


def _fault(name: str, data: Message) -> AgentError:
    if name == "ContextOverflowError":
        return turn_errors.overflowed(TITLE)
    if name == "ContentFilterError":
        return turn_errors.declined(TITLE, "content filter")
    status = 401 if name == "ProviderAuthError" else data.get("statusCode")
    return turn_errors.failed(
        TITLE, data.get("message") or name, status=status, is_outage=bool(data.get("isRetryable"))
    )
