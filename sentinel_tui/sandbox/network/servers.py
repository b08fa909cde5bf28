"""Notices the servers that commands start, and opens their ports on the host's loopback when asked to."""

import asyncio
import socket
from collections.abc import Callable
from contextlib import closing, suppress

from sentinel_tui.sandbox.lineage import mark_of
from sentinel_tui.sandbox.namespaces import Namespaces
from sentinel_tui.sandbox.network.connection import LOOPBACK_ADDRESSES, Server
from sentinel_tui.sandbox.network.streams import Stream, Tasks, dial, join
from sentinel_tui.sandbox.sockets import count_tcp_sockets, holders_of, listening_ports, listening_sockets

POLL_SECONDS = 0.3
GRACE_POLLS = 10
"""A published port outlasts its server by so many, since a dev server restarts when a file changes."""


class Servers:
    """Lives on the event loop. A server counts once two looks in a row have found it, which leaves out most tests'."""

    def __init__(self, namespaces: Namespaces, on_change: Callable[[frozenset[Server]], None] | None) -> None:
        self._namespaces = namespaces
        self._on_change = on_change
        self._tasks = Tasks()
        self._is_watching = False
        self._commands: set[str] = set()
        self._marks: dict[str, str] = {}
        """By the inode of a listening socket. '' for Sentinel's own."""
        self._seen: frozenset[Server] = frozenset()
        self._reported: frozenset[Server] = frozenset()
        self._published: dict[int, asyncio.Server] = {}
        self._misses: dict[int, int] = {}

    def begin(self, mark: str) -> None:
        self._commands.add(mark)
        if self._on_change:
            self._start_watching()

    def end(self, mark: str) -> None:
        self._commands.discard(mark)

    async def publish(self, port: int) -> int:
        """Returns the host's port: the same one if it is free."""
        if all(server.port != port for server in await asyncio.to_thread(self._look)):
            raise OSError(f"nothing in the sandbox listens on port {port}")
        if port not in self._published:
            self._published[port] = await asyncio.start_server(
                lambda reader, writer: self._tasks.start(self._relay(Stream(reader, writer), port)),
                sock=_listen_on_host(port),
            )
            self._start_watching()
        host_port: int = self._published[port].sockets[0].getsockname()[1]
        return host_port

    async def close(self) -> None:
        for server in self._published.values():
            server.close()
        await self._tasks.close()

    def _start_watching(self) -> None:
        if not self._is_watching:
            self._is_watching = True
            self._tasks.start(self._watch())

    async def _watch(self) -> None:
        try:
            while self._commands or self._published or self._seen or not self._namespaces.is_empty():
                await asyncio.sleep(POLL_SECONDS)
                if self._published or self._seen or self._has_other_sockets():
                    self._take(await asyncio.to_thread(self._look))
        finally:
            self._is_watching = False

    def _has_other_sockets(self) -> bool:
        """Most commands open none, and leave only Sentinel's own listeners from the last look."""
        return count_tcp_sockets(self._namespaces.pid) != len(self._marks)

    def _look(self) -> frozenset[Server]:
        pid, known = self._namespaces.pid, self._marks
        ports = listening_sockets(pid)
        marks = {inode: known[inode] for inode in ports if inode in known}
        for inode in ports.keys() - known.keys():
            marks[inode] = next(map(mark_of, holders_of(pid, [inode])), "")
        self._marks = marks
        return frozenset(Server(mark, ports[inode]) for inode, mark in marks.items() if mark)

    def _take(self, found: frozenset[Server]) -> None:
        steady, self._seen = found & self._seen, found
        for port in list(self._published):
            self._misses[port] = self._misses.get(port, 0) + 1
            if any(server.port == port for server in found):
                del self._misses[port]
            elif self._misses[port] > GRACE_POLLS:
                del self._misses[port]
                self._published.pop(port).close()
        if steady != self._reported and self._on_change:
            self._reported = steady
            self._on_change(steady)

    async def _relay(self, near: Stream, port: int) -> None:
        with closing(near), suppress(OSError):
            await join(near, await dial(LOOPBACK_ADDRESSES, port, self._namespaces.socket))


def _listen_on_host(port: int) -> socket.socket:
    # A browser may try ::1 first, so a port is taken if the host serves it on any address.
    if port not in listening_ports("self"):
        with suppress(OSError):
            return socket.create_server((LOOPBACK_ADDRESSES[0], port))
    return socket.create_server((LOOPBACK_ADDRESSES[0], 0))
