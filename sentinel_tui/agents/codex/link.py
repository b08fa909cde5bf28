"""JSON-RPC with `codex app-server`."""

import asyncio
from collections.abc import Callable
from itertools import count

from sentinel_tui.agents.child import Child, Message, hung
from sentinel_tui.agents.protocol import AgentError

ANSWER_SECONDS = 60
UNSUPPORTED = {"error": {"code": -32601, "message": "Sentinel does not support this request."}}


class Refused(AgentError):
    """Codex answered a request with an error."""


class Link:
    def __init__(self, child: Child, on_message: Callable[[Message], None], on_fault: Callable[[AgentError], None]):
        self.child = child
        self._numbers = count()
        self._pending: dict[int, asyncio.Future[Message]] = {}
        self._reader = asyncio.create_task(self._read(on_message, on_fault))
        self._fault = AgentError("Codex was closed.")

    async def greet(self) -> None:
        client = {"name": "sentinel", "version": "1"}
        await self.request("initialize", clientInfo=client, capabilities={"experimentalApi": True})
        self.child.send({"method": "initialized"})

    async def request(self, method: str, **params: object) -> Message:
        number = next(self._numbers)
        answer = self._pending[number] = asyncio.get_running_loop().create_future()
        self.child.send({"id": number, "method": method, "params": params})
        try:
            await asyncio.wait([answer, self._reader], timeout=ANSWER_SECONDS, return_when=asyncio.FIRST_COMPLETED)
        finally:
            del self._pending[number]
        if not answer.done():
            raise self._fault if self._reader.done() else hung("Codex")
        if error := answer.result().get("error"):
            raise Refused(f"Codex refused {method}: {error.get('message')}")
        return dict(answer.result()["result"] or {})

    async def close(self) -> None:
        self._reader.cancel()
        await self.child.close()

    async def _read(self, on_message: Callable[[Message], None], on_fault: Callable[[AgentError], None]) -> None:
        try:
            async for message in self.child.messages():
                if "method" in message:
                    on_message(message)
                elif answer := self._pending.get(message["id"]):
                    answer.set_result(message)
        except Exception as error:
            if isinstance(error, AgentError):
                self._fault = error
            else:
                self._fault = AgentError(f"Cannot follow Codex: {error!r}")
            on_fault(self._fault)
