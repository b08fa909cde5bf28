"""Serves a `connect` that the tracer holds, to a port that only the host listens on."""

import asyncio
import os
import socket
from collections.abc import Awaitable, Callable
from contextlib import ExitStack, closing, suppress

from sentinel_tui.sandbox.lineage import Lineage
from sentinel_tui.sandbox.namespaces import Namespaces
from sentinel_tui.sandbox.network.addresses import Refused, checked_addresses
from sentinel_tui.sandbox.network.connection import normal_host
from sentinel_tui.sandbox.network.egress import Egress
from sentinel_tui.sandbox.network.streams import DIAL_SECONDS, Stream, dial, family_of, join
from sentinel_tui.sandbox.processes import process_of
from sentinel_tui.sandbox.tracer.kernel import copy_descriptor
from sentinel_tui.sandbox.tracer.messages import ConnectOutcome, HeldConnect


def listen_inside(namespaces: Namespaces, address: str) -> socket.socket:
    """On a free port of the session's loopback."""
    listener = namespaces.socket(family_of(address))
    listener.setblocking(False)
    listener.bind((address, 0))
    listener.listen(socket.SOMAXCONN)
    return listener


class HeldConnects:
    """Lives on the event loop."""

    def __init__(self, namespaces: Namespaces, lineage: Lineage, egress: Egress) -> None:
        self._namespaces = namespaces
        self._lineage = lineage
        self._egress = egress

    async def serve(self, held: HeldConnect, settle: Callable[[ConnectOutcome], Awaitable[None]]) -> None:
        with ExitStack() as streams:
            try:
                ends = await self._connect(held, streams)
            except (Refused, OSError):
                await settle("refused")
                return
            await settle("connected" if ends else "unchanged")
            if ends:
                await join(*ends)

    async def _connect(self, held: HeldConnect, streams: ExitStack) -> tuple[Stream, Stream] | None:
        """The two streams to join. None where the process connects by itself."""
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
            origin = await asyncio.to_thread(self._lineage.origin_of, held.thread)
            await self._egress.ask(origin, host, held.port, gone, is_always_asked=held.is_on_host)
            if held.is_on_host:
                return None
            far = await dial(await checked_addresses(host, held.port, ()), held.port)
            streams.callback(far.close)
            near = await asyncio.wait_for(self._accept_from(theirs, held.address), DIAL_SECONDS)
            streams.callback(near.close)
            return near, far

    async def _accept_from(self, theirs: socket.socket, address: str) -> Stream:
        """Connects the process's own socket to a port that lasts only for this, so the port it named stays free."""
        with closing(listen_inside(self._namespaces, address)) as listener:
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
