"""The calls that the host has allowed and not yet heard the end of."""

import asyncio

from sentinel_tui.agents.blanks import overwrite_refusal
from sentinel_tui.agents.protocol import Decision, Host
from sentinel_tui.policy.calls import ToolCall


class OpenCalls:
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
            return Decision(False, refusal)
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
                self.finish(call.id, "Stopped before it finished.", ok=False)

    async def checkpointed(self) -> None:
        if self._finishing:
            await asyncio.wait(self._finishing)
