"""Tells when a file that a command has open for writing is closed for the last time."""

import os
import struct
import time
from collections.abc import Callable
from contextlib import suppress

from sentinel_tui.sandbox.tracer import kernel

DOUBT_SECONDS = 2
"""On a busy machine, a process may have to wait for a processor in the middle of closing a file."""
_CLOSE_WRITE, _OVERFLOW = 0x8, 0x4000
_EVENT = struct.Struct("iIII")
"""A watch on a file gives events with no name after them."""
Waiter = Callable[[str], None]


class OpenFiles:
    """One for all commands, since a user may have only a few inotify descriptors and closing one is slow."""

    def __init__(self) -> None:
        self.descriptor = kernel.checked(kernel.libc.inotify_init1(os.O_NONBLOCK | os.O_CLOEXEC))
        self.doubtful: dict[int, float] = {}
        """Until when to look at each again. The kernel reports a close before it stops counting that writer."""
        self._waiters: dict[int, set[tuple[str, Waiter]]] = {}

    def watch(self, reach: str, path: str, on_closed: Waiter) -> int:
        """Returns the watch's number, or -1 if the user has run out of watches."""
        number: int = kernel.libc.inotify_add_watch(self.descriptor, os.fsencode(reach), _CLOSE_WRITE)
        if number >= 0:
            self._waiters.setdefault(number, set()).add((path, on_closed))
        return number

    def forget(self, number: int, path: str, on_closed: Waiter) -> None:
        waiters = self._waiters.get(number)
        if waiters is None:
            return
        waiters.discard((path, on_closed))
        if not waiters:
            del self._waiters[number]
            kernel.libc.inotify_rm_watch(self.descriptor, number)

    def read(self) -> None:
        """Calls the waiters of the files that have been closed. Each must `forget` its watch."""
        deadline = time.monotonic() + DOUBT_SECONDS
        with suppress(BlockingIOError):
            for number, mask, _, _ in _EVENT.iter_unpack(os.read(self.descriptor, 1 << 18)):
                if mask & _OVERFLOW:
                    self.doubtful.update(dict.fromkeys(self._waiters, deadline))
                elif mask & _CLOSE_WRITE and not self._report_if_closed(number):
                    self.doubtful[number] = deadline

    def look_again(self) -> None:
        for number, deadline in list(self.doubtful.items()):
            if self._report_if_closed(number) or time.monotonic() > deadline:
                del self.doubtful[number]

    def _report_if_closed(self, number: int) -> bool:
        for path, on_closed in list(self._waiters.get(number, ())):
            if not kernel.has_writers(path):
                on_closed(path)
        return number not in self._waiters
