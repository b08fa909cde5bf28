"""Forwards one command's connections between the session's loopback and the host's.

This is for a command that the tracer cannot serve: one with the whole network, or one that is not traced.
"""

import asyncio
import socket
from collections.abc import Collection
from contextlib import closing, suppress
from functools import partial

from sentinel_tui.sandbox.lineage import mark_of
from sentinel_tui.sandbox.namespaces import Namespaces
from sentinel_tui.sandbox.network.connection import LOOPBACK_ADDRESSES
from sentinel_tui.sandbox.network.streams import Stream, dial, family_of, join
from sentinel_tui.sandbox.sockets import holders_of_port, listening_ports

_Forward = tuple[int, bool]
"""A port, and whether the commands that use it run on the host's side."""


class PortForwards:
    """The forwarded ports of one session. Each serves only the commands that were granted it."""

    def __init__(self, namespaces: Namespaces) -> None:
        self._namespaces = namespaces
        self._servers: dict[_Forward, list[asyncio.Server]] = {}
        self._users: dict[str, set[_Forward]] = {}
        self._links: dict[asyncio.StreamWriter, str] = {}

    async def open(self, mark: str, ports: Collection[int], *, from_host: bool) -> None:
        """A command with the network runs on the host's side, so its ports are forwarded into the session."""
        if not ports:
            return
        host, session = listening_ports("self"), listening_ports(self._namespaces.pid)
        # A port that nobody listens on stays free, since the command may be about to start its own server.
        far_only = session - host if from_host else host - session
        self._users[mark] = {
            (port, from_host) for port in ports if port in far_only or (port, from_host) in self._servers
        }
        for forward in self._users[mark] - self._servers.keys():
            servers = self._servers[forward] = []
            for address in LOOPBACK_ADDRESSES:
                with suppress(OSError):
                    listener = self._socket(family_of(address), on_host=from_host)
                    listener.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
                    listener.bind((address, forward[0]))
                    servers.append(await asyncio.start_server(partial(self._relay, forward), sock=listener))

    def close(self, mark: str) -> None:
        self._users.pop(mark, None)
        for writer in [writer for writer, user in self._links.items() if user == mark]:
            writer.close()
        for forward in self._servers.keys() - set().union(*self._users.values()):
            for server in self._servers.pop(forward):
                server.close()

    def close_all(self) -> None:
        for mark in list(self._users):
            self.close(mark)

    def _socket(self, family: socket.AddressFamily, *, on_host: bool) -> socket.socket:
        made = socket.socket(family) if on_host else self._namespaces.socket(family)
        made.setblocking(False)
        return made

    async def _relay(self, forward: _Forward, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        port, from_host = forward
        pid, peer = self._namespaces.pid, writer.get_extra_info("peername")
        with closing(writer), suppress(OSError):
            holders = holders_of_port(pid, "self" if from_host else pid, peer[1]) if peer else []
            users = [mark for mark in map(mark_of, holders) if forward in self._users.get(mark, ())]
            if not users:
                return
            self._links[writer] = users[0]
            try:
                far = await dial(LOOPBACK_ADDRESSES, port, partial(self._socket, on_host=not from_host))
                await join(Stream(reader, writer), far)
            finally:
                del self._links[writer]
