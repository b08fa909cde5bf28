"""Tells when a file that a command has open for writing is closed for the last time, and if another had it open too.

The tracer makes each of a command's opens, and the kernel reports one close for each. Any further close is another's.
"""

import os
import struct
import time
from contextlib import suppress
from typing import Protocol

from sentinel_tui.sandbox.tracer import kernel

DOUBT_SECONDS = 2
"""On a busy machine, a process may have to wait for a processor in the middle of closing a file."""
_CLOSE_WRITE, _OVERFLOW = 0x8, 0x4000
_EVENT = struct.Struct("iIII")
"""A watch on a file gives events with no name after them."""


class Waiter(Protocol):
    def on_closed(self, path: str) -> None:
        """It must `forget` its watch."""

    def on_shared(self, path: str) -> None:
        """All of the commands' opens have been closed, and yet the file is open."""


class OpenFiles:
    """One for all commands, since a user may have only a few inotify descriptors and closing one is slow."""

    def __init__(self) -> None:
        self.descriptor = kernel.checked(kernel.libc.inotify_init1(os.O_NONBLOCK | os.O_CLOEXEC))
        self.doubtful: dict[int, float] = {}
        """Until when to look at each again. The kernel reports a close before it stops counting that writer."""
        self._waiters: dict[int, set[tuple[str, Waiter]]] = {}
        self._unclosed: dict[int, int] = {}
        """Opens less closes, for the files that have been watched since they were opened."""
        self._unreported: set[int] = set()
        """The watches with a close that has been counted, but not yet passed on."""

    def watch(self, reach: str, path: str, waiter: Waiter, *, is_just_opened: bool) -> int:
        """Returns the watch's number, or -1 if the user has run out of watches."""
        number: int = kernel.libc.inotify_add_watch(self.descriptor, os.fsencode(reach), _CLOSE_WRITE)
        if number >= 0:
            if is_just_opened and (number in self._unclosed or number not in self._waiters):
                self._unclosed[number] = self._unclosed.get(number, 0) + 1
            self._waiters.setdefault(number, set()).add((path, waiter))
        return number

    def forget(self, number: int, path: str, waiter: Waiter) -> None:
        waiters = self._waiters.get(number)
        if waiters is None:
            return
        waiters.discard((path, waiter))
        if not waiters:
            del self._waiters[number]
            self._unclosed.pop(number, None)
            kernel.libc.inotify_rm_watch(self.descriptor, number)

    def was_closed_by_another(self, number: int) -> bool:
        if number in self._unclosed:
            self._count_closes()
        return self._unclosed.get(number, 0) < 0

    def read(self) -> None:
        """Calls the waiters of the files that have been closed."""
        self._count_closes()
        self._report_closes()

    def look_again(self) -> None:
        for number in list(self.doubtful):
            if self._report_if_closed(number) or time.monotonic() > self.doubtful[number]:
                del self.doubtful[number]
        self._report_closes()

    def _report_closes(self) -> None:
        while self._unreported:
            number = self._unreported.pop()
            if self._report_if_closed(number):
                self.doubtful.pop(number, None)
            elif self._unclosed.get(number, 1) <= 0:
                for path, waiter in self._waiters[number]:
                    waiter.on_shared(path)

    def _count_closes(self) -> None:
        """Each watch that had one is now doubtful."""
        closed: set[int] = set()
        with suppress(BlockingIOError):
            for number, mask, _, _ in _EVENT.iter_unpack(os.read(self.descriptor, 1 << 18)):
                if mask & _OVERFLOW:
                    closed.update(self._waiters)
                elif mask & _CLOSE_WRITE:
                    closed.add(number)
                    if number in self._unclosed:
                        self._unclosed[number] -= 1
        self.doubtful.update(dict.fromkeys(closed, time.monotonic() + DOUBT_SECONDS))
        self._unreported |= closed

    def _report_if_closed(self, number: int) -> bool:
        for path, waiter in list(self._waiters.get(number, ())):
            if not kernel.has_writers(path):
                waiter.on_closed(path)
        return number not in self._waiters
