"""Starts the repository's MCP servers in the sandbox, each when the agent connects to its socket."""

import asyncio
import os
import socket
import sys
from collections.abc import Mapping
from contextlib import ExitStack
from pathlib import Path
from tempfile import TemporaryDirectory, TemporaryFile
from urllib.parse import urlsplit

from sentinel_tui.agents.protocol import McpLink
from sentinel_tui.agents.tasks import TaskSet
from sentinel_tui.journal.bus import EventBus
from sentinel_tui.sandbox.network.connection import host_target
from sentinel_tui.sandbox.process import exit_of
from sentinel_tui.session.loading.contained import ContainedCode, NotStarted
from sentinel_tui.session.loading.definitions import McpServer, expanded

BRIDGE = Path(__file__).with_name("mcp_bridge.py")
LOG_TAIL = 2000
_PORTS = {"http": 80, "https": 443}


class McpServers:
    """A server's input closes with the agent that connected, and it ends with the sandbox at the latest."""

    def __init__(self, code: ContainedCode, bus: EventBus) -> None:
        self._code = code
        self._bus = bus
        self._sockets = ExitStack()
        self._tasks = TaskSet()

    async def link(self, server: McpServer, environment: Mapping[str, str]) -> McpLink:
        """Raises NotStarted."""
        try:
            if server.url:
                return await self._link_to_address(server, environment)
            return self._link_to_command(server)
        except (OSError, ValueError) as error:
            raise NotStarted(f"{error}.") from error

    async def close(self) -> None:
        await self._tasks.cancel_and_wait()
        self._sockets.close()

    async def _link_to_address(self, server: McpServer, environment: Mapping[str, str]) -> McpLink:
        url = expanded(server.url, environment)
        headers = {name: expanded(value, environment) for name, value in server.headers.items()}
        parts = urlsplit(url)
        # The agent would fill in what is left, or read a backslash as the end of the host.
        is_unclear = "\\" in url or any(
            sign in " ".join((url, *headers, *headers.values())) for sign in ("${", "{env:", "{file:")
        )
        if is_unclear or parts.scheme not in _PORTS or not parts.hostname:
            raise NotStarted("Its address or headers cannot be read.")
        target = host_target(parts.hostname, parts.port or _PORTS[parts.scheme])
        if server.variables:
            target += f" with ${', $'.join(server.variables)}"
        await self._code.clear_address(target, f"{server.name}: {server.url}")
        return McpLink(url=url, headers=headers, is_sse=server.is_sse)

    def _link_to_command(self, server: McpServer) -> McpLink:
        path = os.path.join(self._sockets.enter_context(TemporaryDirectory(prefix="sentinel-")), "s")
        listener = self._sockets.enter_context(socket.create_server(path, family=socket.AF_UNIX))
        listener.setblocking(False)
        self._tasks.start(self._accept(server, listener))
        return McpLink((sys.executable, "-I", "-S", str(BRIDGE), path))

    async def _accept(self, server: McpServer, listener: socket.socket) -> None:
        while True:
            agent, _ = await asyncio.get_running_loop().sock_accept(listener)
            agent.setblocking(True)
            self._tasks.start(self._serve(server, agent))

    async def _serve(self, server: McpServer, agent: socket.socket) -> None:
        with TemporaryFile() as log:
            try:
                with agent:
                    process = await self._code.start_server(server.command, agent, log)
            except NotStarted as error:
                self._bus.notice("warning", f"The MCP server {server.name} did not start. {error}")
                return
            await exit_of(process)
            if process.returncode:
                log.seek(max(0, log.seek(0, os.SEEK_END) - LOG_TAIL))
                # The first line may be cut, and a secret that is cut in two is no longer found.
                lines = log.read().decode(errors="replace").splitlines()[log.tell() > LOG_TAIL :]
                said = "\n".join(lines[-5:])
                self._bus.notice("warning", f"The MCP server {server.name} ended with an error. {said}".strip())
