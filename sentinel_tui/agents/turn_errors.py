"""How a turn that did not end well is put to the person, in the same words for every agent."""

import re

from sentinel_tui.agents.protocol import AgentError, ConversationError, EndpointUnreachable
from sentinel_tui.clipping import start_of
from sentinel_tui.repo.lazy_re import lazy

CARRY_ON = "Send a prompt to carry on."
TURN_STOPPED = "Sentinel stopped the turn."
EMPTY = "The model ended without a reply."
CUT_OFF = "The reply reached its output limit. Send a prompt to have it go on."
DROPPED = "the connection closed before the reply was complete"

_NO_CREDIT = lazy(r"insufficient[ _]quota|credit balance", re.IGNORECASE)
BAD_KEY = lazy(r"API[ _]key[ _](not valid|invalid)", re.IGNORECASE)
_NO_ANSWER = lazy(r"connect|timed out|error sending request", re.IGNORECASE)
OVERFLOW = lazy(r"context[ _](length|size|window)|prompt is too long|maximum number of tokens allowed", re.I)


def is_transient(status: object) -> bool:
    return status in (408, 429, 499, *range(500, 600))


def outage_kind(cause: str, status: object) -> type[AgentError]:
    # Gemini CLI makes up a status for a request that never arrived.
    is_unanswered = "fetch failed" in cause or (status not in range(100, 600) and _NO_ANSWER.search(cause))
    if is_unanswered:
        return EndpointUnreachable
    return AgentError


def failed(title: str, cause: object, *, status: object = None, is_outage: bool = False) -> AgentError:
    """A loop waits out an outage, starts afresh when the context is full, and stops at anything else."""
    words = start_of(" ".join(str(cause).split()), 600).rstrip(".")
    said = f"{title} could not go on: {words}."
    if status in (401, 403) or BAD_KEY.search(words):
        return AgentError(said, "Run it by itself and sign in, or set a valid key.")
    if _NO_CREDIT.search(words):
        return AgentError(said, "Top up the account, then try again.")
    if is_outage or is_transient(status):
        return outage_kind(words, status)(said, CARRY_ON, transient=True)
    if OVERFLOW.search(words):
        return overflowed(title)
    return AgentError(said, CARRY_ON)


def exited(title: str, cause: str) -> AgentError:
    return ConversationError(f"{title} stopped unexpectedly ({cause}).", CARRY_ON)


def too_late() -> AgentError:
    return AgentError("The turn ended before the agent took the message.")


def hung(title: str) -> AgentError:
    return ConversationError(f"{title} stopped answering, so Sentinel ended it.", CARRY_ON)


def closed(title: str) -> AgentError:
    return AgentError(f"{title} was closed.", CARRY_ON)


def unreadable(title: str, error: Exception) -> AgentError:
    """The fault for an error that came up while reading an agent's messages."""
    if isinstance(error, AgentError):
        return error
    return AgentError(f"{title} sent a message that Sentinel cannot read ({error!r}).", CARRY_ON)


def declined(title: str, why: str) -> AgentError:
    return AgentError(
        f"The model behind {title} declined to go on ({why}).", "Reword the prompt, or try another model."
    )


def overflowed(title: str) -> AgentError:
    return ConversationError(
        f"The conversation no longer fits the context of the model behind {title}.", "Start a new session."
    )
