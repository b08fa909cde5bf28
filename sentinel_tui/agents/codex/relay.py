"""Carries each of Codex's hook calls to Sentinel, and the answer back."""

import asyncio
import json
import os
import secrets
import shlex
import shutil
from collections.abc import Awaitable, Callable
from contextlib import closing, suppress

from sentinel_tui.agents.child import LONGEST_LINE, Message
from sentinel_tui.agents.protocol import AgentError

TOKEN = "SENTINEL_HOOK_TOKEN"
LONGEST_WAIT = 2_000_000
"""Seconds. A hook that times out lets its call go on."""
# This runs twice for every call, so it is bash with nothing but its built-in commands.
_CLIENT = (
    f"""{{ printf '%s%s\\0' "${{{TOKEN}-}}" "$(</dev/stdin)" >&3 && IFS= read -rt {LONGEST_WAIT - 60} answer <&3 """
    """&& printf %s "$answer"; } 3<>/dev/tcp/127.0.0.1/"""
)
_BLOCK = "{ echo 'Sentinel did not answer, so this did not run.' >&2; exit 2; }"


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
        # The system's own comes first, since a command may be able to write to a folder on PATH.
        if not (bash := shutil.which("bash", path=os.defpath) or shutil.which("bash")):
            raise AgentError("Sentinel needs bash to supervise Codex. Install it, then try again.")
        client = f"{_CLIENT}{port}"
        in_bash = shlex.join([bash, "-p", "-c", client])
        return f'if [ -n "${{BASH_VERSION-}}" ]; then {client}; else {in_bash}; fi || {_BLOCK}'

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
        with closing(writer), suppress(OSError, ValueError, EOFError, asyncio.LimitOverrunError):
            if secrets.compare_digest(await reader.readexactly(len(self.token)), self.token.encode()):
                details = json.loads((await reader.readuntil(b"\0"))[:-1])
                writer.write(json.dumps(await self._answer(details)).encode() + b"\n")
