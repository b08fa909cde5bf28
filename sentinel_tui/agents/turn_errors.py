"""How a turn that did not end well is put to the person, in the same words for every agent."""

import re

from sentinel_tui.agents.child import CARRY_ON
from sentinel_tui.agents.protocol import AgentError, ConversationError, EndpointUnreachable

EMPTY = "The model ended without a reply."
CUT_OFF = "The reply reached its output limit. Send a prompt to have it go on."
DROPPED = "the connection closed before the reply was complete"

_NO_CREDIT = re.compile(r"insufficient[ _]quota|credit balance", re.IGNORECASE)
_BAD_KEY = re.compile(r"API[ _]key[ _](not valid|invalid)", re.IGNORECASE)
_NO_ANSWER = re.compile(r"connect|timed out|error sending request", re.IGNORECASE)
_OVERFLOW = re.compile(r"context[ _](length|size|window)|prompt is too long|maximum number of tokens allowed", re.I)


def may_pass(status: object) -> bool:
    return status in (408, 429, 499, *range(500, 600))


def outage_kind(cause: str, status: object) -> type[AgentError]:
    # Gemini CLI makes up a status for a request that never arrived.
    is_unanswered = "fetch failed" in cause or (status not in range(100, 600) and _NO_ANSWER.search(cause))
    if is_unanswered:
        return EndpointUnreachable
    return AgentError


def failed(title: str, cause: object, *, status: object = None, is_outage: bool = False) -> AgentError:
    """A loop waits out an outage, starts afresh when the context is full, and stops at anything else."""
    words = " ".join(str(cause).split())[:600].rstrip(".")
    said = f"{title} could not go on: {words}."
    if status in (401, 403) or _BAD_KEY.search(words):
        return AgentError(f"{said} Run it by itself and sign in, or set a valid key.")
    if _NO_CREDIT.search(words):
        return AgentError(f"{said} Top up the account, then try again.")
    if is_outage or may_pass(status):
        return outage_kind(words, status)(f"{said} {CARRY_ON}", transient=True)
    if _OVERFLOW.search(words):
        return overflowed(title)
    return AgentError(f"{said} {CARRY_ON}")


def declined(title: str, why: str) -> AgentError:
    return AgentError(f"The model behind {title} declined to go on ({why}). Reword the prompt, or try another model.")


def overflowed(title: str) -> AgentError:
    return ConversationError(
        f"The conversation no longer fits the context of the model behind {title}. Start a new session."
    )
