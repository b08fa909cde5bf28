"""How the last reply of Gemini CLI's model ended, as its plugin reports it."""

from sentinel_tui.agents import turn_errors
from sentinel_tui.agents.child import Message
from sentinel_tui.agents.protocol import ConversationError

_BAD_CALLS = ("MALFORMED_FUNCTION_CALL", "UNEXPECTED_TOOL_CALL")


def is_outage(reply: Message) -> bool:
    """Whether a request failed in a way that may pass."""
    return not reply.get("finish") and turn_errors.is_transient(reply.get("status") or 500)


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
