"""Takes an agent's request to get past its own sandbox to the monitor."""

from sentinel_tui.agents.open_calls import OpenCalls, note_from
from sentinel_tui.agents.protocol import Decision
from sentinel_tui.policy.calls import ToolCall, Use


async def ask_to_escalate(calls: OpenCalls, call: ToolCall, *, wanted: str, detail: str, grant: str = "") -> Decision:
    """Asks as a call of its own, so that allowing a command never allows it to run outside the sandbox.

    `wanted` names the request. "Always" covers this exact call, with this exact `grant`.
    """
    effect = Use(wanted, f"{call.summary} {grant}".strip(), detail, leaves_sandbox=True)
    request = ToolCall(f"{call.id}-escalation", call.principal, wanted, call.summary, effects=(effect,), cwd=call.cwd)
    decision = await calls.authorize(request)
    await note_from(calls.finish(request.id, "", ok=True))
    return decision
