"""The parts of one session's network, told together when a command begins and ends."""

import asyncio
from collections.abc import Callable, Mapping
from contextlib import suppress

from sentinel_tui.sandbox.denial import Denial
from sentinel_tui.sandbox.lineage import Lineage
from sentinel_tui.sandbox.namespaces import Namespaces
from sentinel_tui.sandbox.network.connection import ConnectionCallback, Server
from sentinel_tui.sandbox.network.egress import Egress
from sentinel_tui.sandbox.network.port_forward import PortForwards
from sentinel_tui.sandbox.network.servers import Servers
from sentinel_tui.sandbox.network.variables import proxy_variables
from sentinel_tui.sandbox.profile import SandboxProfile
from sentinel_tui.sandbox.tracer.client import Tracer
from sentinel_tui.sandbox.tracer.messages import ConnectOutcome, HeldConnect


class SessionNetwork:
    """Lives on the event loop, apart from `variables`."""

    def __init__(
        self,
        namespaces: Namespaces,
        lineage: Lineage,
        tracer: Tracer,
        environment: Mapping[str, str],
        on_connection: ConnectionCallback | None,
        on_servers: Callable[[frozenset[Server]], None] | None,
    ) -> None:
        self.servers = Servers(namespaces, on_servers)
        self._egress = Egress(namespaces, lineage, environment, on_connection)
        self._forwards = PortForwards(namespaces)
        self._tracer = tracer
        self._loop: asyncio.AbstractEventLoop | None = None
        tracer.on_connect = self._on_connect

    def variables(self, environment: Mapping[str, str]) -> dict[str, str]:
        """What to add to the environment of a command that lacks the whole network. `begin` must follow."""
        port = self._egress.proxy_port()
        if port is None:
            return {}
        return proxy_variables(port, environment)

    async def begin(self, mark: str, profile: SandboxProfile, *, is_traced: bool) -> None:
        self._loop = asyncio.get_running_loop()
        self._egress.begin(mark, profile.host_ports)
        self.servers.begin(mark)
        if profile.network or not is_traced:
            await self._forwards.open(mark, profile.host_ports, from_host=profile.network)

    def end(self, mark: str) -> set[Denial]:
        """Returns the denials that need no card, since the session was asked while the command ran."""
        self._forwards.close(mark)
        self.servers.end(mark)
        return {Denial("port", str(port)) for port in self._egress.end(mark)}

    async def close(self) -> None:
        self._loop = None
        self._forwards.close_all()
        await self.servers.close()
        await self._egress.close()

    def _on_connect(self, mark: str, held: HeldConnect) -> None:
        """Runs on the tracer's thread."""

        async def settle(outcome: ConnectOutcome) -> None:
            await asyncio.to_thread(self._tracer.settle_connect, mark, held.call, outcome)

        loop = self._loop
        if loop:
            with suppress(RuntimeError):  # The loop has closed.
                loop.call_soon_threadsafe(self._egress.take_held, held, settle)
