"""Sentinel's end of plugin.js, which runs inside Claude Code and can speak only HTTP, here over a private socket."""

import asyncio
import json
import secrets
from collections.abc import Awaitable, Callable, Mapping
from contextlib import closing, suppress
from http.client import parse_headers
from io import BytesIO
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from sentinel_tui.agents.protocol import AgentError
from sentinel_tui.agents.tasks import TaskSet

SOURCE = Path(__file__).with_name("plugin.js")

Handler = Callable[[Any], Awaitable[object]]


class Plugin:
    """Writes the plugin, and passes each of its messages to the handler for that kind."""

    def __init__(self, handlers: Mapping[str, Handler]) -> None:
        self._handlers = handlers
        self.token = secrets.token_hex()
        self._folder = TemporaryDirectory(prefix="sentinel-")
        self.socket = Path(self._folder.name, "s")
        self._server: asyncio.Server | None = None
        self._answering = TaskSet()

    async def open(self) -> None:
        try:
            self._server = self._server or await asyncio.start_unix_server(self._accept, self.socket, backlog=1024)
        except OSError as error:
            raise AgentError(f"Cannot listen at {self.socket} ({error}).", "Set TMPDIR to a short path.") from error

    def write(self, folder: Path, *, is_preflight: bool = False, source: Path = SOURCE) -> None:
        """`source` is plugin.js, or a module that imports it and those in its own folder."""
        settings = {"socketPath": str(self.socket), "token": self.token, "isPreflight": is_preflight}
        files = {
            ".claude-plugin/plugin.json": json.dumps({"name": "sentinel"}),
            "hooks/hooks.json": json.dumps({"modules": [f"./{source.name}"]}),
            "hooks/settings.js": "".join(f"export const {name} = {json.dumps(settings[name])}\n" for name in settings),
        }
        for module in (SOURCE, *source.parent.glob("*.js")):
            files[f"hooks/{module.name}"] = module.read_text(encoding="utf-8")
        for name, text in files.items():
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            (folder / name).write_text(text, encoding="utf-8")

    def close(self) -> None:
        if self._server:
            self._server.close()
        self._answering.cancel()
        self._folder.cleanup()

    def _accept(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        self._answering.start(self._answer(reader, writer))

    async def _answer(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        # After any error the plugin gets no answer, so it withholds the text or refuses the request.
        with closing(writer), suppress(Exception):
            await reader.readline()
            headers = parse_headers(BytesIO(await reader.readuntil(b"\r\n\r\n")))
            if not secrets.compare_digest(headers["token"], self.token):
                return
            message = json.loads(await reader.readexactly(int(headers["Content-Length"])))
            body = json.dumps(await self._handlers[message["kind"]](message["data"])).encode()
            writer.write(b"HTTP/1.1 200 OK\r\nConnection: close\r\nContent-Length: %d\r\n\r\n%b" % (len(body), body))
            await writer.drain()
