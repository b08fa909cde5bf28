"""Carries each of Codex's hook calls to Sentinel, and the answer back."""

import asyncio
import json
import secrets
import shlex
import sys
from collections.abc import Awaitable, Callable
from contextlib import closing, suppress

from sentinel_tui.agents.child import LONGEST_LINE, Message

TOKEN = "SENTINEL_HOOK_TOKEN"
# This starts for every call, so it imports only what is built into the interpreter.
_CLIENT = """\
import _socket, posix, sys
link = _socket.socket()
link.connect(("127.0.0.1", int(sys.argv[1])))
link.sendall(posix.environ[sys.argv[2].encode()] + sys.stdin.buffer.read())
link.shutdown(1)
answer = b"".join(iter(lambda: link.recv(65536), b""))
sys.stdout.buffer.write(answer)
sys.exit(not answer)"""


class Relay:
    """A port, since a command could replace a socket file in a temp folder and answer in Sentinel's place."""

    def __init__(self, answer: Callable[[Message], Awaitable[Message]]) -> None:
        self._answer = answer
        self._server: asyncio.Server | None = None
        self._waiting: set[asyncio.Task[None]] = set()
        self.token = secrets.token_hex(16)

    async def open(self) -> str:
        """Returns the hook's shell text. Only exit status 2 with a reason blocks a call."""
        self._server = await asyncio.start_server(self._accept, "127.0.0.1", 0, limit=LONGEST_LINE)
        port = self._server.sockets[0].getsockname()[1]
        client = shlex.join([sys.executable, "-I", "-S", "-c", _CLIENT, str(port), TOKEN])
        return f"{client} || {{ echo 'Sentinel did not answer, so this did not run.' >&2; exit 2; }}"

    async def drop_waiting(self) -> None:
        for task in self._waiting:
            task.cancel()
        await asyncio.gather(*self._waiting, return_exceptions=True)

    async def close(self) -> None:
        if self._server:
            self._server.close()
        await self.drop_waiting()

    def _accept(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        task = asyncio.create_task(self._serve(reader, writer))
        self._waiting.add(task)
        task.add_done_callback(self._waiting.discard)

    async def _serve(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        with closing(writer), suppress(OSError, ValueError, EOFError):
            if secrets.compare_digest(await reader.readexactly(len(self.token)), self.token.encode()):
                writer.write(json.dumps(await self._answer(json.loads(await reader.read()))).encode())
