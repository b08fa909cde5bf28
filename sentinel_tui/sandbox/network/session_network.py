"""The parts of one session's network, told together when a command begins and ends."""

import asyncio
import socket
from collections.abc import Callable, Mapping
from contextlib import suppress

from sentinel_tui.sandbox.denial import Denial
from sentinel_tui.sandbox.lineage import Lineage, Origin
from sentinel_tui.sandbox.namespaces import Namespaces
from sentinel_tui.sandbox.network.connection import LOOPBACK_ADDRESSES, ConnectionCallback, Server
from sentinel_tui.sandbox.network.egress import Egress
from sentinel_tui.sandbox.network.held_connects import HeldConnects, listen_inside
from sentinel_tui.sandbox.network.port_forward import PortForwards
from sentinel_tui.sandbox.network.servers import Servers
from sentinel_tui.sandbox.network.streams import Stream, Tasks, dial
from sentinel_tui.sandbox.network.uv_logins import Logins
from sentinel_tui.sandbox.network.variables import proxy_variables
from sentinel_tui.sandbox.profile import SandboxProfile
from sentinel_tui.sandbox.sockets import clients_of, listening_ports
from sentinel_tui.sandbox.tracer.client import Tracer
from sentinel_tui.sandbox.tracer.messages import ConnectOutcome, HeldConnect


class SessionNetwork:
    """For a session with a loopback of its own."""

    def __init__(
        self,
        namespaces: Namespaces,
        lineage: Lineage,
        tracer: Tracer,
        environment: Mapping[str, str],
        on_connection: ConnectionCallback | None,
        on_servers: Callable[[frozenset[Server]], None] | None,
    ) -> None:
        self._namespaces = namespaces
        self._lineage = lineage
        self._has_proxy = on_connection is not None
        self._servers = Servers(namespaces, on_servers)
        self._egress = Egress(environment, on_connection, self._own_server)
        self._held = HeldConnects(namespaces, lineage, self._egress)
        self._forwards = PortForwards(namespaces)
        self._tasks = Tasks()
        self._listeners: dict[int, socket.socket] = {}
        """The proxy's, by the session's init process, which is a new one after the tracer has died."""
        self._unserved: list[socket.socket] = []
        self._tracer = tracer
        self._loop: asyncio.AbstractEventLoop | None = None
        self._tracer.on_connect = self._on_connect

    def variables(self, mark: str, profile: SandboxProfile, environment: Mapping[str, str]) -> dict[str, str]:
        if profile.network or not self._has_proxy:
            return {}
        pid = self._namespaces.pid
        if pid not in self._listeners:
            self._listeners[pid] = listen_inside(self._namespaces, LOOPBACK_ADDRESSES[0])
            self._unserved.append(self._listeners[pid])
        return proxy_variables(self._listeners[pid].getsockname()[1], environment)

    async def begin(self, mark: str, profile: SandboxProfile, logins: Logins, *, is_traced: bool) -> None:
        self._loop = asyncio.get_running_loop()
        self._egress.begin(mark, profile, logins)
        while self._unserved:
            self._tasks.start(self._egress.accept_clients(self._unserved.pop(), self._origin_of))
        self._servers.begin(mark)
        if profile.network or not is_traced:
            await self._forwards.open(mark, profile.host_ports, from_host=profile.network)

    def end(self, mark: str) -> set[Denial]:
        self._forwards.close(mark)
        self._servers.end(mark)
        return self._egress.end(mark)

    def host_ports(self) -> set[int]:
        return listening_ports("self") - listening_ports(self._namespaces.pid)

    async def publish(self, port: int) -> int:
        return await self._servers.publish(port)

    async def close(self) -> None:
        self._loop = None
        self._forwards.close_all()
        await self._servers.close()
        await self._tasks.close()
        await self._egress.close()
        for listener in self._listeners.values():
            listener.close()

    def _origin_of(self, client: socket.socket) -> Origin | None:
        return self._lineage.shared_origin(clients_of(self._namespaces.pid, client.getpeername(), client.getsockname()))

    async def _own_server(self, port: int) -> Stream | None:
        if port not in listening_ports(self._namespaces.pid):
            return None
        return await dial(LOOPBACK_ADDRESSES, port, self._namespaces.socket)

    def _on_connect(self, mark: str, held: HeldConnect) -> None:
        """Runs on the tracer's thread."""

        async def settle(outcome: ConnectOutcome) -> None:
            await asyncio.to_thread(self._tracer.settle_connect, mark, held.call, outcome)

        loop = self._loop
        if loop:
            with suppress(RuntimeError):  # The loop has closed.
                loop.call_soon_threadsafe(lambda: self._tasks.start(self._held.serve(held, settle)))
