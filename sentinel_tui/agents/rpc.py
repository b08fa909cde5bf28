"""Matches an agent's replies to Sentinel's requests."""

import asyncio
from collections.abc import Callable
from itertools import count

from sentinel_tui.agents.child import Message
from sentinel_tui.agents.protocol import AgentError


class Requests:
    """The requests that wait for a reply. Each is sent with a new id, which its reply repeats."""

    def __init__(self, send: Callable[[Message], None], *, id_field: str = "id") -> None:
        self._send = send
        self._id_field = id_field
        self._numbers = count()
        self._pending: dict[str, asyncio.Future[Message | AgentError]] = {}
        self._fault: AgentError | None = None

    async def ask(self, request: Message) -> Message:
        """Sends a request and waits for its reply. Raises the fault given to `close`, before or meanwhile."""
        if self._fault:
            raise self._fault
        key = str(next(self._numbers))
        self._pending[key] = asyncio.get_running_loop().create_future()
        try:
            self._send({self._id_field: key, **request})
            reply = await self._pending[key]
        finally:
            del self._pending[key]
        if isinstance(reply, AgentError):
            raise reply
        return reply

    def deliver(self, reply: Message) -> None:
        """Hands a reply to its request. One that nobody waits for any more is dropped."""
        waiting = self._pending.get(reply.get(self._id_field, ""))
        if waiting and not waiting.done():
            waiting.set_result(reply)

    def close(self, fault: AgentError) -> None:
        """Fails every waiting request and every later one. The first fault is kept."""
        self._fault = self._fault or fault
        for waiting in self._pending.values():
            if not waiting.done():
                waiting.set_result(self._fault)
