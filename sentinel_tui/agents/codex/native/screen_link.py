"""The WebSocket that Codex's screen takes for its server."""

import asyncio
import json
import secrets
from collections.abc import Awaitable, Callable
from http import HTTPStatus
from logging import Logger, NullHandler

from websockets.asyncio.server import Server, ServerConnection, broadcast, serve
from websockets.exceptions import ConnectionClosed
from websockets.http11 import Request, Response

from sentinel_tui.agents.child import MAX_LINE, Message
from sentinel_tui.agents.protocol import AgentError
from sentinel_tui.agents.tasks import TaskSet

TOKEN = "SENTINEL_SCREEN_TOKEN"
_INVALID_REQUEST = -32600


class ScreenLink:
    """Listens on a local port. Whoever connects can answer cards, so only the screen is given the token."""

    def __init__(self, answer: Callable[[Message], Awaitable[Message]]) -> None:
        """`answer` gives a request's `result` or `error`. An AgentError from it is sent as the error."""
        self._answer = answer
        self._server: Server | None = None
        self._connections: set[ServerConnection] = set()
        self._answering = TaskSet()
        self._asked: dict[object, asyncio.Future[Message]] = {}
        self.token = secrets.token_hex(16)

    async def open(self) -> str:
        """Returns its address."""
        # The library's own logger would print on the terminal, which is Codex's.
        logger = Logger(__name__)
        logger.addHandler(NullHandler())
        self._server = await serve(
            self._serve,
            "127.0.0.1",
            0,
            process_request=self._check_token,
            compression=None,
            max_size=MAX_LINE,
            # A screen that the person has suspended answers no ping.
            ping_interval=None,
            close_timeout=0,
            logger=logger,
        )
        return f"ws://127.0.0.1:{next(iter(self._server.sockets)).getsockname()[1]}"

    def notify(self, method: str, params: Message) -> None:
        self._send({"method": method, "params": params})

    async def ask(self, request: Message) -> Message:
        """Sends a request, and waits for its reply. Cancelling closes the prompt that it opened."""
        reply: asyncio.Future[Message] = asyncio.get_running_loop().create_future()
        self._asked[request["id"]] = reply
        try:
            self._send(request)
            return await reply
        finally:
            del self._asked[request["id"]]
            self.notify(
                "serverRequest/resolved", {"threadId": request["params"]["threadId"], "requestId": request["id"]}
            )

    async def close(self) -> None:
        await self._answering.cancel_and_wait()
        if self._server:
            self._server.close()
            await self._server.wait_closed()

    def _send(self, message: Message) -> None:
        broadcast(self._connections, json.dumps(message))

    def _check_token(self, connection: ServerConnection, request: Request) -> Response | None:
        given = "".join(request.headers.get_all("Authorization")).encode(errors="replace")
        if secrets.compare_digest(given, f"Bearer {self.token}".encode()):
            return None
        return connection.respond(HTTPStatus.UNAUTHORIZED, "This port is for Codex's screen.\n")

    async def _serve(self, connection: ServerConnection) -> None:
        self._connections.add(connection)
        try:
            async for text in connection:
                self._read(connection, json.loads(text))
        except ConnectionClosed:
            pass
        finally:
            self._connections.discard(connection)

    def _read(self, connection: ServerConnection, message: Message) -> None:
        if "id" not in message:
            return
        if "method" in message:
            self._answering.start(self._reply(connection, message))
        elif (waiting := self._asked.get(message["id"])) and not waiting.done():
            waiting.set_result(message)

    async def _reply(self, connection: ServerConnection, request: Message) -> None:
        try:
            reply = await self._answer(request)
        except AgentError as error:
            reply = {"error": {"code": _INVALID_REQUEST, "message": str(error)}}
        broadcast([connection], json.dumps({**reply, "id": request["id"]}))
