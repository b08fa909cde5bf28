"""The thread that made a paused call: its memory, descriptors and settings."""

import errno
import os
import sys
from contextlib import suppress

from sentinel_tui.sandbox.tracer import kernel
from sentinel_tui.sandbox.tracer.listener import Listener, PausedCall

PATH_MAX = 4096
_PAGE = 4096
_STATUS_BYTES = 1 << 14


def as_int(argument: int) -> int:
    """The C `int` in a 64-bit register."""
    argument &= 0xFFFFFFFF
    if argument >> 31:
        return argument - (1 << 32)
    return argument


class StatusFile:
    """Keeps the last caller's /proc/PID/status open, since one thread mostly makes many calls in a row.

    Each read gives the present values. Once that thread has gone a read fails, though another may have its id.
    """

    def __init__(self) -> None:
        self._thread = 0
        self._descriptor = -1

    def read(self, thread: int) -> bytes:
        if thread == self._thread:
            with suppress(ProcessLookupError):
                return os.pread(self._descriptor, _STATUS_BYTES, 0)
        descriptor = os.open(f"/proc/{thread}/status", os.O_RDONLY)
        if self._thread:
            os.close(self._descriptor)
        self._thread, self._descriptor = thread, descriptor
        return os.pread(descriptor, _STATUS_BYTES, 0)


_status_file = StatusFile()


class Caller:
    """Lives for one try at one call. It owns the descriptors that are opened for that, until `close`."""

    def __init__(self, listener: Listener, call: PausedCall) -> None:
        self.listener = listener
        self.call = call
        self._held: list[int] = []
        self._status = b""
        self._pages: dict[int, bytes] = {}
        """The memory that was read for this call, by address. A program's arguments mostly share a page or two."""

    def hold(self, descriptor: int) -> int:
        self._held.append(descriptor)
        return descriptor

    def close(self) -> None:
        for descriptor in self._held:
            os.close(descriptor)

    def confirm(self) -> None:
        """Raises unless all that was read so far came from the caller, and not from a later owner of its id."""
        if not self.listener.is_waiting(self.call):
            raise kernel.failure(errno.ESRCH)

    def read(self, address: int, size: int) -> bytes:
        data = kernel.read_memory(self.call.thread, address, size)
        if len(data) < size:
            raise kernel.failure(errno.EFAULT)
        return data

    def text(self, address: int) -> str:
        data = self._rest_of_page(address)
        if b"\0" not in data and len(data) < PATH_MAX:
            data += self.read(address + len(data), PATH_MAX - len(data))
        end = data.find(0)
        if end < 0:
            raise kernel.failure(errno.ENAMETOOLONG)
        return os.fsdecode(data[:end])

    def pointer(self, address: int) -> int:
        """A 64-bit one."""
        data = self._rest_of_page(address)
        if len(data) < 8:
            data = self.read(address, 8)
        return int.from_bytes(data[:8], sys.byteorder)

    def _rest_of_page(self, address: int) -> bytes:
        offset = address % _PAGE
        start = address - offset
        if start not in self._pages:
            self._pages[start] = kernel.read_memory(self.call.thread, start, _PAGE)
        return self._pages[start][offset:]

    def descriptor(self, number: int) -> int:
        """What the caller's descriptor holds, or its working folder for AT_FDCWD."""
        name = "cwd" if number == kernel.AT_FDCWD else f"fd/{number}"
        try:
            return self.hold(os.open(f"/proc/{self.call.thread}/{name}", os.O_PATH))
        except FileNotFoundError:
            raise kernel.failure(errno.EBADF) from None
        except PermissionError:
            # A process that forbids core dumps also closes its `fd` folder.
            return self.hold(kernel.copy_descriptor(int(self.status("Tgid")[0]), number))

    def status(self, field: str) -> list[bytes]:
        """The words of one line of /proc/PID/status."""
        if not self._status:
            self._status = _status_file.read(self.call.thread)
        start = self._status.index(f"\n{field}:".encode()) + len(field) + 2
        return self._status[start : self._status.index(b"\n", start)].split()

    def adopt_umask(self) -> None:
        """The kernel applies it, since a folder's default ACL overrides it."""
        os.umask(int(self.status("Umask")[0], 8))

    def is_launcher(self) -> bool:
        """Whether it is outside the session's process namespace, which no process of a command can leave."""
        with open("/proc/self/status", "rb") as file:
            own = next(line for line in file if line.startswith(b"NSpid:")).split()[1:]
        return len(self.status("NSpid")) == len(own)

    def has_signal(self) -> bool:
        """Whether a signal waits that would have interrupted the call."""
        pending = int(self.status("SigPnd")[0], 16)
        if self.status("Tgid") == self.status("Pid"):
            pending |= int(self.status("ShdPnd")[0], 16)
        return bool(pending & ~int(self.status("SigBlk")[0], 16))

    def terminal(self) -> int:
        """The device number of its controlling terminal, or 0."""
        with open(f"/proc/{self.call.thread}/stat", "rb") as file:
            return int(file.read().rpartition(b")")[2].split()[4])
