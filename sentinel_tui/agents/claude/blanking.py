"""Sentinel's end of plugin.js, which blanks secrets in all that Claude Code adds to its conversation.

An ordinary hook can rewrite only the result of a call that succeeded. The plugin also gets failures, reports from the
background, and the files that Claude Code attaches by itself. It can speak only HTTP, here over a private socket.
"""

import asyncio
import json
import re
import secrets
from contextlib import closing, suppress
from http.client import parse_headers
from io import BytesIO
from pathlib import Path
from tempfile import TemporaryDirectory

from sentinel_tui.agents.protocol import AgentError, Host

PLUGIN = Path(__file__).with_name("plugin.js")
_CUT = r"\S{0,200}(\s+\.\.\. \[\d+ characters truncated\] \.\.\.\s+)\S{0,200}"
"""Where Claude Code shortened a failure's output. A word on either side may be part of a secret."""


class Blanking:
    """Writes the plugin, and answers its requests to blank text."""

    def __init__(self, host: Host) -> None:
        self._host = host
        self._token = secrets.token_hex()
        self._folder = TemporaryDirectory(prefix="sentinel-")
        self._socket = Path(self._folder.name, "s")
        self._server: asyncio.Server | None = None
        self.is_loaded = False
        """The plugin has been heard from. Claude Code loads none in safe mode, or with hooks switched off."""

    async def open(self) -> None:
        try:
            self._server = self._server or await asyncio.start_unix_server(self._serve, self._socket)
        except OSError as error:
            raise AgentError(f"Cannot listen at {self._socket} ({error}).", "Set TMPDIR to a short path.") from error

    def write_plugin(self, folder: Path) -> None:
        socket = json.dumps(str(self._socket))
        files = {
            ".claude-plugin/plugin.json": json.dumps({"name": "sentinel"}),
            "hooks/hooks.json": json.dumps({"modules": ["./plugin.js"]}),
            "hooks/plugin.js": PLUGIN.read_text(encoding="utf-8"),
            "hooks/address.js": f'export const socketPath = {socket}\nexport const token = "{self._token}"\n',
        }
        for name, text in files.items():
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            (folder / name).write_text(text, encoding="utf-8")

    def close(self) -> None:
        if self._server:
            self._server.close()
        self._folder.cleanup()

    def _shown(self, text: str) -> str:
        text = self._host.redact(text)
        if "characters truncated]" in text:
            return re.sub(_CUT, r"\1", text)
        return text

    async def _serve(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        # After any error the plugin gets no answer, and withholds the text.
        with closing(writer), suppress(Exception):
            if not (await reader.readline()).startswith(f"POST /{self._token} ".encode()):
                return
            headers = parse_headers(BytesIO(await reader.readuntil(b"\r\n\r\n")))
            texts = json.loads(await reader.readexactly(int(headers["Content-Length"])))
            self.is_loaded = True
            body = json.dumps([self._shown(text) for text in texts]).encode()
            writer.write(b"HTTP/1.1 200 OK\r\nConnection: close\r\nContent-Length: %d\r\n\r\n%b" % (len(body), body))
            await writer.drain()
