"""The calls that the host has allowed and not yet heard the end of."""

import asyncio
from uuid import uuid4

from msgspec.structs import replace

from sentinel_tui.agents.blanks import overwrite_refusal
from sentinel_tui.agents.protocol import Decision, Host
from sentinel_tui.policy.calls import ToolCall

_SUMMARY_ARGUMENTS = ("command", "path", "file_path", "filePath", "skill", "description")

STOPPED = "Stopped before it finished."


def unjudged_call(principal: str, tool: object, arguments: object, cwd: str) -> ToolCall:
    """A call whose effects could not be worked out, for `Host.refuse`. The arguments may be malformed."""
    name = str(tool or "unknown tool")
    summary = name
    if isinstance(arguments, dict):
        summary = next((str(arguments[key]) for key in _SUMMARY_ARGUMENTS if arguments.get(key)), name)
    return ToolCall(uuid4().hex, principal, name, summary, effects=(), cwd=cwd)


def could_not_judge(error: Exception) -> str:
    return f"Sentinel could not judge this call, so it did not run: {error!r}"


async def refuse_allowed(host: Host, call: ToolCall, reason: str) -> Decision:
    """Refuses a call that the host had allowed. That decision is already journalled, so this one gets a new id."""
    return await host.refuse(replace(call, id=uuid4().hex), reason)


async def note_from(finishing: asyncio.Task[str] | None) -> str:
    """Waits for the checkpoint that `OpenCalls.finish` began, and returns its note for the model, or ''."""
    if finishing is None:
        return ""
    return await asyncio.shield(finishing)


class OpenCalls:
    """Makes sure that the host hears the end of each allowed call exactly once."""

    def __init__(self, host: Host) -> None:
        self._host = host
        self._finishing: set[asyncio.Task[str]] = set()
        self.calls: dict[str, ToolCall] = {}

    async def authorize(self, call: ToolCall, arguments: str = "") -> Decision:
        """`arguments` is the text that the model sent, for an edit whose result the call may not hold."""
        decision = await self._host.authorize(call)
        if not decision.allowed:
            return decision
        self.calls[call.id] = call
        if refusal := overwrite_refusal(self._host, call, arguments):
            self.finish(call.id, refusal, ok=False)
            return await refuse_allowed(self._host, call, refusal)
        return decision

    def finish(self, call_id: str, output: str, *, ok: bool) -> asyncio.Task[str] | None:
        """Tells the host once, in a task that no interrupt cancels. Its result is a note for the model."""
        if self.calls.pop(call_id, None) is None:
            return None
        task = asyncio.create_task(self._host.finished(call_id, output, ok=ok))
        self._finishing.add(task)
        task.add_done_callback(self._finishing.discard)
        return task

    def abandon(self, principal: str | None = None) -> None:
        """Finishes the calls that will never report: a principal's, or everyone's."""
        for call in list(self.calls.values()):
            if principal in (None, call.principal):
                self.finish(call.id, STOPPED, ok=False)

    async def checkpointed(self) -> None:
        """Waits until every finished call has its checkpoint."""
        if self._finishing:
            await asyncio.wait(self._finishing)
