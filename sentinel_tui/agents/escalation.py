"""Takes an agent's request to get past its own sandbox to the monitor."""

import asyncio

from sentinel_tui.agents.open_calls import OpenCalls
from sentinel_tui.agents.protocol import Decision
from sentinel_tui.policy.calls import ToolCall, Use


async def ask_to_escalate(calls: OpenCalls, call: ToolCall, *, wanted: str, detail: str, grant: str = "") -> Decision:
    """Asks as a call of its own, so that leave to run a command is never leave to run it outside the sandbox.

    `wanted` names the request. "Always" covers this exact call, with this exact `grant`.
    """
    effect = Use(wanted, f"{call.summary} {grant}".strip(), detail, leaves_sandbox=True)
    request = ToolCall(f"{call.id}-escalation", call.principal, wanted, call.summary, (effect,), call.cwd)
    decision = await calls.authorize(request)
    if finishing := calls.finish(request.id, "", ok=True):
        await asyncio.shield(finishing)
    return decision
