"""The journal's entries for verdicts."""

from collections.abc import Sequence
from uuid import uuid4

from msgspec import structs

from sentinel_tui.journal.bus import EventBus
from sentinel_tui.journal.events import Called, Decided, Finished
from sentinel_tui.policy import outcomes
from sentinel_tui.policy.calls import CHECK_TOOL, HOOK, MCP_SERVER, Exec, ToolCall
from sentinel_tui.policy.inbox_answers import Pass
from sentinel_tui.policy.refusals import Refusals
from sentinel_tui.policy.verdicts import Requirement, Verdict

OWN_TOOLS = frozenset({CHECK_TOOL, HOOK, MCP_SERVER, "setup", "connect", "install", "open", "keep"})
"""The tools of the entries that Sentinel makes itself, for which no model made a call."""


def decided(called: Called, verdict: Verdict) -> Decided:
    return Decided(
        call=called.call,
        principal=called.principal,
        tool=called.tool,
        summary=called.summary,
        allowed=verdict.is_allowed,
        by=verdict.by,
        grade=verdict.grade if verdict.is_judged else "",
        reason=verdict.reason,
        remembered=tuple(rule.describe() for rule in verdict.remembered),
        fingerprints=tuple(rule.fingerprint for rule in verdict.remembered),
    )


def decided_call(call: ToolCall, verdict: Verdict, refusals: Refusals) -> Decided:
    """The entry for a tool call, which also says whether it is contained and what was read before a refusal."""
    contained, last_read = None, None
    if any(isinstance(effect, Exec) for effect in call.effects):
        contained = verdict.profile is not None
    if verdict.is_judged and not verdict.is_allowed:
        last_read = refusals.last_read(call)
    entry = decided(Called(call.id, call.principal, call.tool, call.summary), verdict)
    return structs.replace(entry, contained=contained, last_read=last_read, parked=verdict.parked)


def connection_summary(target: str, holder: str) -> str:
    return f"{target} by {holder}"


async def record_pass_used(bus: EventBus, given: Pass, call: ToolCall, requirements: Sequence[Requirement]) -> None:
    """Journals that a yes in the inbox let a step's changes stand, so that a resumed loop does not use it again."""
    called = Called(uuid4().hex, call.principal, "keep", call.summary)
    verdict = outcomes.passed_in_inbox(outcomes.asking_for(requirements), given)
    bus.emit(called)
    await bus.record(structs.replace(decided(called, verdict), parked=given.id))
    bus.emit(Finished(called.call, True, ""))


async def record_held(bus: EventBus, verdict: Verdict, *, principal: str, tool: str, summary: str) -> None:
    """Journals, as a call of its own, something that a running command waited for."""
    called = Called(uuid4().hex, principal, tool, summary)
    bus.emit(called)
    await bus.record(decided(called, verdict))
    if verdict.is_allowed:
        bus.emit(Finished(called.call, True, ""))
