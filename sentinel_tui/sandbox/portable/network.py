"""Gives each command a way to the proxy that no other command has."""

import asyncio
import socket
import sys
from collections.abc import Mapping
from contextlib import suppress
from functools import partial
from pathlib import Path

import psutil

from sentinel_tui.repo.process_tree import UNREADABLE
from sentinel_tui.sandbox.denial import Denial
from sentinel_tui.sandbox.lineage import Lineage, Origin
from sentinel_tui.sandbox.network.connection import LOOPBACK_ADDRESSES, ConnectionCallback
from sentinel_tui.sandbox.network.egress import Egress
from sentinel_tui.sandbox.network.uv_logins import Logins
from sentinel_tui.sandbox.network.variables import proxy_variables
from sentinel_tui.sandbox.portable.commands import Commands
from sentinel_tui.sandbox.profile import SandboxProfile
from sentinel_tui.sandbox.sockets import clients_of_relay, listen_at, listening_ports, peer_of

RELAY_PORT = 3128
"""On Linux a command has a loopback of its own, where the library relays this port to a Unix socket."""
PROXY_SOCKET = "proxy"


class PortableNetwork:
    """On macOS the way is a port of the host's loopback, and on Linux a socket in the command's folder."""

    def __init__(
        self,
        commands: Commands,
        lineage: Lineage,
        environment: Mapping[str, str],
        on_connection: ConnectionCallback | None,
        folder: Path,
        platform: str,
    ) -> None:
        """Each command's folder is in `folder`, under its mark."""
        self._commands = commands
        self._lineage = lineage
        self._egress = Egress(environment, on_connection)
        self._folder = folder
        self._is_relayed = platform != "darwin"
        self._listeners: dict[str, socket.socket] = {}
        self._accepting: dict[str, asyncio.Task[None]] = {}
        self._ended: set[str] = set()

    def variables(self, mark: str, profile: SandboxProfile, environment: Mapping[str, str]) -> dict[str, str]:
        # On macOS the library's open network includes every Unix socket of the host's, so it is never used.
        if profile.network and self._is_relayed:
            return {}
        if self._is_relayed:
            (self._folder / mark).mkdir(parents=True)
            self._listeners[mark] = listen_at(self._folder / mark / PROXY_SOCKET)
        else:
            self._listeners[mark] = socket.create_server((LOOPBACK_ADDRESSES[0], 0))
        self._listeners[mark].setblocking(False)
        return proxy_variables(self.port_of(mark), environment)

    def port_of(self, mark: str) -> int:
        """The proxy's, as the command sees it. 0 for a command that has the host's network."""
        if mark not in self._listeners:
            return 0
        return RELAY_PORT if self._is_relayed else int(self._listeners[mark].getsockname()[1])

    async def begin(self, mark: str, profile: SandboxProfile, logins: Logins, *, is_traced: bool) -> None:
        self._egress.begin(mark, profile, logins)
        if mark in self._listeners:
            serving = self._egress.accept_clients(self._listeners[mark], partial(self._origin_of, mark))
            self._accepting[mark] = asyncio.create_task(serving)
        # A command's background jobs may go on using the proxy.
        for ended in [each for each in self._ended if not self._commands.may_have_process(each)]:
            await self._stop_listening(ended)

    def end(self, mark: str) -> set[Denial]:
        self._ended.add(mark)
        return self._egress.end(mark)

    def host_ports(self) -> set[int]:
        if sys.platform == "linux":
            return listening_ports("self")
        # Only root may list the whole machine's sockets on macOS.
        others = [process for process in psutil.process_iter() if not self._commands.owns(process)]
        ports = {each.laddr.port for process in others for each in _tcp_of(process) if each.status == "LISTEN"}
        return ports - set(map(self.port_of, list(self._listeners)))

    async def publish(self, port: int) -> int:
        raise OSError("the portable sandbox opens no port. A server that was given the network is on the host's own")

    async def close(self) -> None:
        for mark in list(self._listeners):
            await self._stop_listening(mark)
        await self._egress.close()

    async def _stop_listening(self, mark: str) -> None:
        self._ended.discard(mark)
        if accepting := self._accepting.pop(mark, None):
            accepting.cancel()
            await asyncio.wait([accepting])
        if listener := self._listeners.pop(mark, None):
            listener.close()

    def _origin_of(self, mark: str, client: socket.socket) -> Origin | None:
        if self._is_relayed:
            pids = clients_of_relay(peer_of(client))
        else:
            ends = client.getpeername(), client.getsockname()
            members = self._commands.processes(mark)
            pids = [each.pid for each in members if any((link.laddr, link.raddr) == ends for link in _tcp_of(each))]
        origin = self._lineage.shared_origin(pids)
        return origin if origin and origin.mark == mark else None


def _tcp_of(process: psutil.Process) -> list["psutil._ntuples.pconn"]:
    with suppress(*UNREADABLE):
        return process.net_connections("tcp")
    return []
