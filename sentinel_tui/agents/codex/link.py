"""JSON-RPC with `codex app-server`."""

import asyncio
from collections.abc import Callable

from sentinel_tui.agents import turn_errors
from sentinel_tui.agents.child import Child, Message
from sentinel_tui.agents.protocol import AgentError
from sentinel_tui.agents.rpc import Requests

TITLE = "Codex"
ANSWER_SECONDS = 60
UNSUPPORTED = {"error": {"code": -32601, "message": "Sentinel does not support this request."}}


class Refused(AgentError):
    """Codex answered a request with an error."""


class Link:
    """Sends requests to Codex, and hands its own requests and notifications to `on_message`."""

    def __init__(self, child: Child, on_message: Callable[[Message], None], on_fault: Callable[[AgentError], None]):
        self.child = child
        self._requests = Requests(child.send)
        self._reader = asyncio.create_task(self._read(on_message, on_fault))

    async def greet(self) -> Message:
        client = {"name": "sentinel", "version": "1"}
        greeting = await self.request("initialize", clientInfo=client, capabilities={"experimentalApi": True})
        self.child.send({"method": "initialized"})
        return greeting

    async def request(self, method: str, **params: object) -> Message:
        try:
            async with asyncio.timeout(ANSWER_SECONDS):
                reply = await self.pass_on(method, params)
        except TimeoutError:
            raise turn_errors.hung(TITLE) from None
        if reply.get("error"):
            raise Refused(f"Codex refused {method}: {reply['error'].get('message')}")
        return dict(reply["result"] or {})

    async def pass_on(self, method: str, params: Message | None) -> Message:
        """Returns the whole reply, be it an error, however long it takes."""
        return await self._requests.ask({"method": method, "params": params})

    async def close(self) -> None:
        self._reader.cancel()
        self._requests.close(turn_errors.closed(TITLE))
        await self.child.close()

    async def _read(self, on_message: Callable[[Message], None], on_fault: Callable[[AgentError], None]) -> None:
        try:
            async for message in self.child.messages():
                if "method" in message:
                    on_message(message)
                else:
                    self._requests.deliver(message)
        except Exception as error:
            fault = turn_errors.unreadable(TITLE, error)
            self._requests.close(fault)
            on_fault(fault)
