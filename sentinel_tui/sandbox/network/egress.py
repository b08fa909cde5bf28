"""Every connection out of the session's network: finds whose it is, awaits the session's answer, and dials."""

import asyncio
import socket
from collections.abc import Awaitable, Callable, Collection, Mapping
from contextlib import ExitStack, suppress
from functools import partial

from sentinel_tui.sandbox.denial import Denial
from sentinel_tui.sandbox.lineage import Origin
from sentinel_tui.sandbox.network.addresses import Refused, checked_addresses, is_local
from sentinel_tui.sandbox.network.connection import LOCALHOST, Connection, ConnectionAnswer, ConnectionCallback
from sentinel_tui.sandbox.network.proxy import Route, Target, serve_client
from sentinel_tui.sandbox.network.streams import Stream, Tasks, dial
from sentinel_tui.sandbox.network.upstream import upstream_for
from sentinel_tui.sandbox.network.uv_logins import Logins
from sentinel_tui.sandbox.profile import SandboxProfile

MAX_CLIENTS = 256
"""Each costs Sentinel two descriptors. More wait for their turn."""
RETRY_SECONDS = 0.1
FindOrigin = Callable[[socket.socket], Origin | None]
"""Says whose an accepted connection is. It runs on a thread."""


class _ClientReader(asyncio.StreamReader):
    """Tells when the client goes, without taking what it has sent."""

    def __init__(self) -> None:
        super().__init__()
        self.gone = asyncio.Event()

    def feed_eof(self) -> None:
        self.gone.set()
        super().feed_eof()

    def set_exception(self, exc: Exception) -> None:
        self.gone.set()
        super().set_exception(exc)


class Egress:
    """Lives on the event loop."""

    def __init__(
        self,
        environment: Mapping[str, str],
        decide: ConnectionCallback | None,
        own_server: Callable[[int], Awaitable[Stream | None]] | None = None,
    ) -> None:
        """`own_server` dials a port of the session's private loopback, if anything listens on it."""
        self._own_server = own_server
        self._environment = environment
        self._decide = decide
        self._tasks = Tasks()
        self._slots = asyncio.Semaphore(MAX_CLIENTS)
        self._granted_ports: dict[str, Collection[int]] = {}
        self._logins: dict[str, Logins] = {}
        self._unasked: set[str] = set()
        self._asked_ports: dict[str, set[int]] = {}
        self._endings: dict[str, asyncio.Event] = {}

    def begin(self, mark: str, profile: SandboxProfile, logins: Logins) -> None:
        self._logins[mark] = logins
        self._granted_ports[mark] = profile.host_ports
        if profile.network:
            self._unasked.add(mark)
        self._asked_ports[mark] = set()
        self._endings[mark] = asyncio.Event()

    def end(self, mark: str) -> set[Denial]:
        """Withdraws the command's questions. Returns the host's ports that the session was asked about."""
        self._granted_ports.pop(mark, None)
        self._logins.pop(mark, None)
        if mark in self._endings:
            self._endings.pop(mark).set()
        return {Denial("port", str(port)) for port in self._asked_ports.pop(mark, ())}

    async def close(self) -> None:
        await self._tasks.close()

    async def ask(
        self, origin: Origin | None, host: str, port: int, gone: asyncio.Event, *, is_always_asked: bool = False
    ) -> ConnectionAnswer:
        """Returns a yes, or raises Refused. `is_always_asked` holds even for a command with the network."""
        if origin is None:
            raise Refused("It could not tell which command made it.")
        if host == LOCALHOST and port in self._granted_ports.get(origin.mark, ()):
            return ConnectionAnswer(is_allowed=True)
        if origin.mark in self._unasked and not is_always_asked:
            return ConnectionAnswer(is_allowed=True)
        if self._decide is None:
            raise Refused("Nobody can be asked.")
        if host == LOCALHOST and origin.mark in self._asked_ports:
            self._asked_ports[origin.mark].add(port)
        connection = Connection(
            mark=origin.mark,
            program=origin.program,
            host=host,
            port=port,
            started_by=origin.started_by,
            process=origin.process,
            is_left_over=origin.is_left_over,
            is_local=is_local(host),
        )
        question = asyncio.ensure_future(self._decide(connection))
        withdrawals = [asyncio.create_task(event.wait()) for event in (gone, self._endings.get(origin.mark)) if event]
        try:
            done, _ = await asyncio.wait([question, *withdrawals], return_when=asyncio.FIRST_COMPLETED)
        finally:
            for task in (question, *withdrawals):
                task.cancel()
        if question not in done or question.cancelled():
            raise Refused("The question was withdrawn.")
        if question.exception():
            raise Refused("It could not be judged.")
        answer = question.result()
        if not answer.is_allowed:
            raise Refused(answer.reason)
        return answer

    async def accept_clients(self, listener: socket.socket, origin_of: FindOrigin) -> None:
        """Serves the proxy until it is cancelled."""
        while True:
            try:
                client, _ = await asyncio.get_running_loop().sock_accept(listener)
            except OSError:
                await asyncio.sleep(RETRY_SECONDS)
                continue
            # Only now, since an idle listener must hold no slot.
            with ExitStack() as if_cancelled:
                if_cancelled.enter_context(client)
                await self._slots.acquire()
                if_cancelled.pop_all()
            self._tasks.start(self._serve_client(client, origin_of))

    async def _serve_client(self, client: socket.socket, origin_of: FindOrigin) -> None:
        loop, reader = asyncio.get_running_loop(), _ClientReader()
        writers: list[asyncio.StreamWriter] = []
        try:
            find_origin = partial(origin_of, client)
            # Only a writer from this callback is the server's end to `start_tls`.
            protocol = asyncio.StreamReaderProtocol(reader, lambda _, writer: writers.append(writer))
            await loop.connect_accepted_socket(lambda: protocol, client)
            await serve_client(Stream(reader, writers[0]), partial(self._reach, find_origin, reader.gone))
        finally:
            self._slots.release()

    async def _reach(self, find_origin: Callable[[], Origin | None], gone: asyncio.Event, target: Target) -> Route:
        host, port = target.host, target.port
        if host == LOCALHOST and self._own_server and (own := await self._own_server(port)):
            return Route(own)
        origin = await asyncio.to_thread(find_origin)
        route = await self._route(target, await self.ask(origin, host, port, gone))
        # The git that uv starts counts as that program too.
        if origin and origin.program and origin.process == "uv" and origin.mark in self._logins:
            return route._replace(logins=self._logins[origin.mark].at(host, port, has_tls=target.is_tunnel))
        return route

    async def _route(self, target: Target, answer: ConnectionAnswer) -> Route:
        host, port = target.host, target.port
        upstream = None
        if not is_local(host):
            upstream = upstream_for(self._environment, "https" if target.is_tunnel else "http", host, port)
        if upstream is None:
            return Route(await dial(await checked_addresses(host, port, answer.local_addresses), port))
        # Behind a proxy, many names can be looked up only by that proxy.
        with suppress(socket.gaierror):
            addresses = await checked_addresses(host, port, answer.local_addresses)
            if all(map(is_local, addresses)):
                return Route(await dial(addresses, port))
        if upstream.speaks_http and not target.is_tunnel:
            return Route(await upstream.open(), through=upstream)
        return Route(await upstream.tunnel(host, port))
