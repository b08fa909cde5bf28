"""Opens and joins TCP streams."""

import asyncio
import socket
from collections.abc import Callable, Coroutine, Iterable
from contextlib import closing, suppress
from typing import Any, NamedTuple

CHUNK = 1 << 16
DIAL_SECONDS = 15


class Stream(NamedTuple):
    reader: asyncio.StreamReader
    writer: asyncio.StreamWriter

    async def send(self, data: bytes) -> None:
        self.writer.write(data)
        await self.writer.drain()

    def close(self) -> None:
        self.writer.close()


class Tasks:
    """Tasks that end with their owner."""

    def __init__(self) -> None:
        self._tasks: set[asyncio.Task[None]] = set()

    def start(self, work: Coroutine[Any, Any, None]) -> None:
        task = asyncio.create_task(work)
        self._tasks.add(task)
        task.add_done_callback(self._tasks.discard)

    async def close(self) -> None:
        for task in self._tasks:
            task.cancel()
        await asyncio.gather(*self._tasks, return_exceptions=True)


def family_of(address: str) -> socket.AddressFamily:
    return socket.AF_INET6 if ":" in address else socket.AF_INET


async def dial(
    addresses: Iterable[str], port: int, new_socket: Callable[[socket.AddressFamily], socket.socket] = socket.socket
) -> Stream:
    """Connects to the first address that answers, on the side that `new_socket` makes sockets for."""
    failure: OSError = ConnectionRefusedError()
    for address in addresses:
        try:
            return await _dial_one(new_socket(family_of(address)), address, port)
        except OSError as error:
            failure = error
    raise failure


async def _dial_one(far: socket.socket, address: str, port: int) -> Stream:
    try:
        far.setblocking(False)
        await asyncio.wait_for(asyncio.get_running_loop().sock_connect(far, (address, port)), DIAL_SECONDS)
        return Stream(*await asyncio.open_connection(sock=far))
    except BaseException:
        far.close()
        raise


async def join(near: Stream, far: Stream) -> None:
    """Copies both ways until both have ended, and closes them."""
    with closing(near), closing(far):
        await asyncio.gather(_copy(near, far), _copy(far, near))


async def _copy(source: Stream, target: Stream) -> None:
    with suppress(OSError):
        while data := await source.reader.read(CHUNK):
            await target.send(data)
        if target.writer.can_write_eof() and not target.writer.is_closing():
            target.writer.write_eof()
            return
    target.close()
