"""Every connection out of the session's network: finds whose it is, awaits the session's answer, and dials."""

import asyncio
import os
import socket
from collections.abc import Awaitable, Callable, Collection, Mapping
from contextlib import ExitStack, closing, suppress
from functools import partial

from sentinel_tui.sandbox.lineage import Lineage, Origin
from sentinel_tui.sandbox.namespaces import Namespaces
from sentinel_tui.sandbox.network.addresses import Refused, checked_addresses, is_local
from sentinel_tui.sandbox.network.connection import (
    LOCALHOST,
    LOOPBACK_ADDRESSES,
    Connection,
    ConnectionAnswer,
    ConnectionCallback,
    normal_host,
)
from sentinel_tui.sandbox.network.proxy import Route, Target, serve_client
from sentinel_tui.sandbox.network.streams import DIAL_SECONDS, Stream, Tasks, dial, family_of, join
from sentinel_tui.sandbox.network.upstream import upstream_for
from sentinel_tui.sandbox.processes import process_of
from sentinel_tui.sandbox.sockets import clients_of, listening_ports
from sentinel_tui.sandbox.tracer.kernel import copy_descriptor
from sentinel_tui.sandbox.tracer.messages import ConnectOutcome, HeldConnect

MAX_CLIENTS = 256
"""Each costs Sentinel two descriptors. More wait for their turn."""
RETRY_SECONDS = 0.1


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
        namespaces: Namespaces,
        lineage: Lineage,
        environment: Mapping[str, str],
        decide: ConnectionCallback | None,
    ) -> None:
        self._namespaces = namespaces
        self._lineage = lineage
        self._environment = environment
        self._decide = decide
        self._tasks = Tasks()
        self._slots = asyncio.Semaphore(MAX_CLIENTS)
        self._listeners: dict[int, socket.socket] = {}
        """By the session's init process, which is a new one after the tracer has died."""
        self._unserved: list[socket.socket] = []
        self._granted_ports: dict[str, Collection[int]] = {}
        self._asked_ports: dict[str, set[int]] = {}
        self._endings: dict[str, asyncio.Event] = {}

    def proxy_port(self) -> int | None:
        """Opens the proxy's port if need be, on any thread. `begin` must follow. None if nobody would decide."""
        if self._decide is None:
            return None
        pid = self._namespaces.pid
        if pid not in self._listeners:
            self._listeners[pid] = self._listen(LOOPBACK_ADDRESSES[0])
            self._unserved.append(self._listeners[pid])
        port: int = self._listeners[pid].getsockname()[1]
        return port

    def begin(self, mark: str, granted_ports: Collection[int]) -> None:
        """`granted_ports` are those of the host's loopback that the command's verdict gave it."""
        self._granted_ports[mark] = granted_ports
        self._asked_ports[mark] = set()
        self._endings[mark] = asyncio.Event()
        while self._unserved:
            self._tasks.start(self._accept_clients(self._unserved.pop()))

    def end(self, mark: str) -> set[int]:
        """Withdraws the command's questions. Returns the host's ports that the session was asked about."""
        self._granted_ports.pop(mark, None)
        if mark in self._endings:
            self._endings.pop(mark).set()
        return self._asked_ports.pop(mark, set())

    def take_held(self, held: HeldConnect, settle: Callable[[ConnectOutcome], Awaitable[None]]) -> None:
        """Takes a `connect` to a port that only the host serves."""
        self._tasks.start(self._serve_held(held, settle))

    async def close(self) -> None:
        await self._tasks.close()
        for listener in self._listeners.values():
            listener.close()

    def _listen(self, address: str) -> socket.socket:
        listener = self._namespaces.socket(family_of(address))
        listener.setblocking(False)
        listener.bind((address, 0))
        listener.listen(socket.SOMAXCONN)
        return listener

    async def _ask(self, origin: Origin | None, host: str, port: int, gone: asyncio.Event) -> ConnectionAnswer:
        """Returns a yes, or raises Refused."""
        if origin is None:
            raise Refused("It could not tell which command made it.")
        if host == LOCALHOST and port in self._granted_ports.get(origin.mark, ()):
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

    # Clients of the proxy.

    async def _accept_clients(self, listener: socket.socket) -> None:
        while True:
            await self._slots.acquire()
            try:
                client, peer = await asyncio.get_running_loop().sock_accept(listener)
            except OSError:
                self._slots.release()
                await asyncio.sleep(RETRY_SECONDS)
            else:
                self._tasks.start(self._serve_client(client, peer))

    async def _serve_client(self, client: socket.socket, peer: tuple[str, int]) -> None:
        loop, reader = asyncio.get_running_loop(), _ClientReader()
        try:
            find_origin = partial(self._origin_of_client, peer, client.getsockname())
            transport, protocol = await loop.connect_accepted_socket(
                lambda: asyncio.StreamReaderProtocol(reader), client
            )
            stream = Stream(reader, asyncio.StreamWriter(transport, protocol, reader, loop))
            await serve_client(stream, partial(self._reach, find_origin, reader.gone))
        finally:
            self._slots.release()

    def _origin_of_client(self, peer: tuple[str, int], proxy: tuple[str, int]) -> Origin | None:
        return self._lineage.shared_origin(clients_of(self._namespaces.pid, peer, proxy))

    async def _reach(self, find_origin: Callable[[], Origin | None], gone: asyncio.Event, target: Target) -> Route:
        host, port = target.host, target.port
        if host == LOCALHOST and port in listening_ports(self._namespaces.pid):
            return Route(await dial(LOOPBACK_ADDRESSES, port, self._namespaces.socket))
        answer = await self._ask(await asyncio.to_thread(find_origin), host, port, gone)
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

    # Calls that the tracer holds.

    async def _serve_held(self, held: HeldConnect, settle: Callable[[ConnectOutcome], Awaitable[None]]) -> None:
        with ExitStack() as streams:
            try:
                ends = await self._connect_held(held, streams)
            except (Refused, OSError):
                await settle("refused")
                return
            await settle("connected" if ends else "unchanged")
            if ends:
                await join(*ends)

    async def _connect_held(self, held: HeldConnect, streams: ExitStack) -> tuple[Stream, Stream] | None:
        """The two streams to join. None for a socket that is not TCP."""
        loop, gone = asyncio.get_running_loop(), asyncio.Event()
        pid = process_of(held.thread).pid
        with ExitStack() as stack:
            theirs = stack.enter_context(_copy_socket(pid, held.descriptor))
            if theirs.type != socket.SOCK_STREAM or theirs.family not in (socket.AF_INET, socket.AF_INET6):
                return None
            process = os.pidfd_open(pid)
            stack.callback(os.close, process)
            loop.add_reader(process, gone.set)
            stack.callback(loop.remove_reader, process)
            host = normal_host(held.address)
            await self._ask(await asyncio.to_thread(self._lineage.origin_of, held.thread), host, held.port, gone)
            far = await dial(await checked_addresses(host, held.port, ()), held.port)
            streams.callback(far.close)
            near = await asyncio.wait_for(self._accept_from(theirs, held.address), DIAL_SECONDS)
            streams.callback(near.close)
            return near, far

    async def _accept_from(self, theirs: socket.socket, address: str) -> Stream:
        """Connects the process's own socket to a port that lasts only for this, so the port it named stays free."""
        with closing(self._listen(address)) as listener:
            if theirs.family != listener.family:
                address = f"::ffff:{address}"
            with suppress(BlockingIOError):
                await asyncio.to_thread(theirs.connect, (address, listener.getsockname()[1]))
            their_address, their_port = theirs.getsockname()[:2]
            while True:
                accepted, peer = await asyncio.get_running_loop().sock_accept(listener)
                if peer[:2] == (their_address.removeprefix("::ffff:"), their_port):
                    return Stream(*await asyncio.open_connection(sock=accepted))
                accepted.close()


def _copy_socket(pid: int, descriptor: int) -> socket.socket:
    """The copy shares its flags with the process, so it must never be made blocking or non-blocking."""
    copy = copy_descriptor(pid, descriptor)
    try:
        return socket.socket(fileno=copy)
    except OSError:
        os.close(copy)
        raise
