"""Claude Code's failures, as a cause and a next step."""

import re
from collections.abc import Awaitable
from typing import TypeVar

from sentinel_tui.agents import turn_errors
from sentinel_tui.agents.protocol import AgentError
from sentinel_tui.agents.turn_errors import CARRY_ON, outage_kind
from sentinel_tui.clipping import start_of

_Answer = TypeVar("_Answer")

TITLE = "Claude Code"
CONVERSATION_GONE = "Claude Code no longer has this session's conversation, so it starts a new one."
_OWN_SCREEN = "An organisation's policy can be the cause. Without --native, Sentinel needs no plugin."
_LOG_IN = "Set ANTHROPIC_API_KEY to a valid key, or run `claude` and sign in, then resume this session."
_NEXT_STEPS = {
    "authentication_failed": _LOG_IN,
    "billing_error": "Check the account's credit, then send a prompt to carry on.",
    "model_not_found": "Choose another with /model or --model, such as sonnet or opus.",
    "rate_limit": "Wait a little, then send a prompt to carry on.",
    "invalid_request": "Send /compact if the conversation is too long, or start a new session.",
}
_KIND_BY_STATUS = {401: "authentication_failed", 403: "authentication_failed", 404: "model_not_found"}
_OUTAGE = re.compile(r"connect|timed out|overloaded", re.IGNORECASE)
_CHECK_CONNECTION = "Check the connection, and ANTHROPIC_BASE_URL if it is set, then send a prompt to carry on."


def turn_failed(cause: str, kind: str, status: int | None) -> AgentError:
    is_explained = "ANTHROPIC_BASE_URL" in cause or "output token maximum" in cause
    step = _NEXT_STEPS.get(_KIND_BY_STATUS.get(status or 0, kind), CARRY_ON if is_explained else _CHECK_CONNECTION)
    # Claude Code's own advice names a command that only its own screen has.
    cause = start_of(cause.replace(" · Please run /login", "").strip().rstrip("."), 600)
    if status:
        transient = turn_errors.is_transient(status)
    else:
        transient = kind in ("rate_limit", "server_error") or bool(_OUTAGE.search(cause))
    fault = outage_kind(cause, status)
    return fault(f"Claude Code could not go on: {cause}.", step, transient=transient and kind != "billing_error")


def exited(cause: str) -> AgentError:
    return turn_errors.exited(TITLE, cause)


async def declinable(request: Awaitable[_Answer]) -> _Answer:
    """For a request that may fail while Claude Code stays in use."""
    try:
        return await request
    except Exception as error:
        raise AgentError(f"Claude Code could not do that: {start_of(str(error).strip().rstrip('.'), 600)}.") from error


def rewritten() -> AgentError:
    return AgentError(
        "A hook answered before Sentinel could put a command in the sandbox, so Sentinel ended Claude Code.",
        "Remove that PermissionRequest hook from Claude Code's settings, then send a prompt to carry on.",
    )


def unblanked() -> AgentError:
    return AgentError(
        "A failed call's output holds a secret, and Claude Code has not loaded the plugin that blanks it, "
        "so Sentinel ended Claude Code.",
        "Unset `disableAllHooks` and CLAUDE_CODE_SAFE_MODE, then send a prompt to carry on.",
    )


def no_plugin() -> AgentError:
    return AgentError("Claude Code is not running Sentinel's plugin, so Sentinel ended it.", _OWN_SCREEN)


def unmetered() -> AgentError:
    return AgentError("Claude Code hides its requests from Sentinel's plugin, so Sentinel ended it.", _OWN_SCREEN)


def unsupervised() -> AgentError:
    return AgentError(
        "Claude Code is not calling Sentinel's hooks, so Sentinel ended it.",
        "Remove whatever switches hooks off from its settings or environment, then resume this session.",
    )
