"""Receives one command's paused calls from the kernel, and answers them."""

import fcntl
import os
import select
import struct
from contextlib import suppress
from typing import NamedTuple

from sentinel_tui.sandbox.tracer.filter import X86_32, call_names

_RECEIVE, _SEND, _IS_VALID, _ADD_DESCRIPTOR, _SET_FLAGS = 0xC0502100, 0xC0182101, 0x40082102, 0x40182103, 0x40082104
_CONTINUE = 1
_WAKE_ON_SAME_CPU = 1
_NOTIFICATION = struct.Struct("QI4xiI8x6Q")
_ANSWER = struct.Struct("QqiI")
_NEW_DESCRIPTOR = struct.Struct("QIIII")
_ID = struct.Struct("Q")


class PausedCall(NamedTuple):
    id: int
    thread: int
    name: str
    arguments: tuple[int, ...]


class Listener:
    """Answering a call whose process has been killed does nothing."""

    def __init__(self, descriptor: int) -> None:
        self.descriptor = descriptor
        with suppress(OSError):  # It only saves time, and came in Linux 6.6.
            fcntl.ioctl(descriptor, _SET_FLAGS, _WAKE_ON_SAME_CPU)

    def receive(self) -> PausedCall | None:
        """None if a signal has taken the call back."""
        buffer = bytearray(_NOTIFICATION.size)
        try:
            fcntl.ioctl(self.descriptor, _RECEIVE, buffer)
        except (FileNotFoundError, InterruptedError):
            return None
        fields = _NOTIFICATION.unpack(buffer)
        identifier, thread, number, architecture = fields[:4]
        arguments = fields[4:]
        if architecture == X86_32:
            arguments = tuple(argument & 0xFFFFFFFF for argument in arguments)
        return PausedCall(identifier, thread, call_names(architecture)[number], arguments)

    def has_processes(self) -> bool:
        poll = select.poll()
        poll.register(self.descriptor, select.POLLHUP)
        return not any(events & select.POLLHUP for _, events in poll.poll(0))

    def is_waiting(self, call: PausedCall) -> bool:
        """While it is, the thread's id has not passed to another process."""
        try:
            fcntl.ioctl(self.descriptor, _IS_VALID, _ID.pack(call.id))
        except OSError:
            return False
        return True

    def succeed(self, call: PausedCall, result: int = 0) -> None:
        self._send(_ANSWER.pack(call.id, result, 0, 0))

    def fail(self, call: PausedCall, error: int) -> None:
        self._send(_ANSWER.pack(call.id, 0, -error, 0))

    def let_through(self, call: PausedCall) -> None:
        """The kernel reads the call's path afresh, so another thread may have swapped it."""
        self._send(_ANSWER.pack(call.id, 0, 0, _CONTINUE))

    def hand_over(self, call: PausedCall, descriptor: int, flags: int) -> None:
        """Answers an `open` with the descriptor. It is closed here first, as a program that is open cannot be run.

        The kernel can add and answer in one request, but the `open` then returns 0 if the tracer is stopped meanwhile.
        """
        request = bytearray(_NEW_DESCRIPTOR.pack(call.id, 0, descriptor, 0, flags & os.O_CLOEXEC))
        try:
            number = fcntl.ioctl(self.descriptor, _ADD_DESCRIPTOR, request)
        finally:
            os.close(descriptor)
        self.succeed(call, number)

    def close(self) -> None:
        os.close(self.descriptor)

    def _send(self, answer: bytes) -> None:
        with suppress(FileNotFoundError):
            fcntl.ioctl(self.descriptor, _SEND, answer)
