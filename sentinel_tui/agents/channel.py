"""A private socket over which Sentinel's plugin, inside an agent, sends requests to Sentinel."""

import asyncio
import json
from collections.abc import Awaitable, Callable
from contextlib import suppress
from pathlib import Path
from tempfile import TemporaryDirectory

from sentinel_tui.agents.child import MAX_LINE, Message
from sentinel_tui.agents.protocol import AgentError
from sentinel_tui.agents.tasks import TaskSet


class Channel:
    """Each line is a JSON object with an `id`, and gets a line with that `id` and a `result` or an `error`.

    Answers begin in the order of the questions and run side by side. Hanging up cancels those still open.
    """

    path: Path

    def __init__(self, answer: Callable[[Message], Awaitable[object]]) -> None:
        self._answer = answer
        self._folder: TemporaryDirectory[str] | None = None
        self._server: asyncio.Server | None = None
        self._clients: dict[asyncio.StreamWriter, asyncio.Future[None]] = {}

    async def open(self) -> None:
        self._folder = TemporaryDirectory(prefix="sentinel-")
        self.path = Path(self._folder.name) / "s"
        try:
            self._server = await asyncio.start_unix_server(self._serve, self.path, limit=MAX_LINE)
        except OSError as error:
            raise AgentError(f"Cannot listen at {self.path} ({error}).", "Set TMPDIR to a short path.") from error

    def seal(self) -> None:
        """Lets nobody else connect."""
        if self._server:
            self._server.close()
        if self._folder:
            self._folder.cleanup()

    async def close(self) -> None:
        self.seal()
        for writer in self._clients:
            writer.transport.abort()
        await asyncio.gather(*self._clients.values())

    async def _serve(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        self._clients[writer] = asyncio.get_running_loop().create_future()
        answering = TaskSet()
        try:
            with suppress(OSError, ValueError):
                while line := await reader.readline():
                    answering.start(self._reply(json.loads(line), writer))
        finally:
            writer.close()
            answering.cancel()
            self._clients.pop(writer).set_result(None)

    async def _reply(self, message: Message, writer: asyncio.StreamWriter) -> None:
        try:
            reply = {"result": await self._answer(message)}
        except AgentError as error:
            reply = {"error": str(error)}
        except Exception as error:
            reply = {"error": f"Sentinel could not judge this, so it did not run: {error!r}"}
        if not writer.is_closing():
            writer.write(json.dumps({"id": message.get("id"), **reply}).encode() + b"\n")
