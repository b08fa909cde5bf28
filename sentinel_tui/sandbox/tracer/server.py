"""The tracer's process. It ends when its input closes.

One thread makes the calls of all the session's commands, so none of them can move a file between a ruling and the
write that was ruled on.
"""

import os
import resource
import select
import signal
import socket
import sys
import time
from contextlib import suppress
from multiprocessing.connection import Connection

from sentinel_tui.sandbox.tracer import kernel
from sentinel_tui.sandbox.tracer.attach import SOCKET
from sentinel_tui.sandbox.tracer.listener import Listener
from sentinel_tui.sandbox.tracer.messages import (
    Answer,
    Connecting,
    Done,
    Flush,
    Gone,
    Installing,
    ListStarts,
    Report,
    Request,
    Reveal,
    SettleConnect,
    SettleInstall,
    Waiting,
    Watch,
)
from sentinel_tui.sandbox.tracer.opening import INTERRUPT
from sentinel_tui.sandbox.tracer.recording import Recording, SharedFiles
from sentinel_tui.sandbox.tracer.traced_command import TracedCommand

ATTEND_SECONDS = 0.01
LATE_START_SECONDS = 10
"""An agent may report a background command as done before its shell has started it."""
_INPUT = 0


class Server:
    def __init__(self, line: Connection) -> None:
        self._line = line
        self._shared = SharedFiles(self._hide)
        self._recordings: dict[str, Recording] = {}
        """Until the command has both ended and been flushed."""
        self._unstarted: set[str] = set()
        self._flushed: set[str] = set()
        self._deadlines: dict[str, float] = {}
        self._commands: dict[str, TracedCommand] = {}
        self._marks: dict[int, str] = {}
        """By listener."""
        self._socket = socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM | socket.SOCK_NONBLOCK)
        with suppress(FileNotFoundError):
            os.unlink(SOCKET)
        self._socket.bind(f"/proc/{os.getpid()}/cwd/{SOCKET}")
        self._poll = select.poll()
        # Events come in this order, so a close is seen before the call that follows it.
        watches = (self._shared.open.descriptor, self._shared.secrets.descriptor)
        for descriptor in (*watches, self._socket.fileno(), line.fileno(), _INPUT):
            self._poll.register(descriptor, select.POLLIN)

    def serve(self) -> None:
        self._send(Done())
        attend_at = 0.0
        with suppress(EOFError, ConnectionError):
            while True:
                needs_attention = self._needs_attention()
                if needs_attention and time.monotonic() >= attend_at:
                    self._attend()
                    attend_at = time.monotonic() + ATTEND_SECONDS
                for descriptor, events in self._poll.poll(ATTEND_SECONDS * 1000 if needs_attention else None):
                    self._take_event(descriptor, events)
        for mark in [*self._commands, *self._unstarted]:
            self._end(mark)

    def _take_event(self, descriptor: int, events: int) -> None:
        if descriptor in self._marks:
            mark = self._marks[descriptor]
            if events & select.POLLIN:
                self._commands[mark].take_call()
            elif events & select.POLLHUP:
                self._end(mark)
        elif descriptor == self._shared.open.descriptor:
            self._shared.open.read()
        elif descriptor == self._shared.secrets.descriptor:
            self._shared.secrets.read()
        elif descriptor == self._socket.fileno():
            self._take_listener()
        elif descriptor == self._line.fileno():
            self._send(self._reply(self._line.recv()))
        elif descriptor == _INPUT:
            raise EOFError

    def _reply(self, request: Request) -> Done:
        match request:
            case Watch(mark, rules, folder):
                try:
                    self._recordings[mark] = Recording(rules, folder, self._shared)
                except OSError as error:
                    return Done(str(error))
                self._unstarted.add(mark)
                self._shared.secrets.watch(rules.root)
            case Reveal(mark, path) if mark in self._recordings:
                self._recordings[mark].reveal(path)
            case Answer(mark, answer) if mark in self._commands:
                self._commands[mark].answer(answer)
            case SettleConnect(mark, call, outcome) if mark in self._commands:
                self._commands[mark].settle_connect(call, outcome)
            case SettleInstall(mark, thread, is_allowed) if mark in self._commands:
                self._commands[mark].settle_install(thread, is_allowed=is_allowed)
            case ListStarts(mark, thread) if mark in self._commands:
                return Done(starts=self._commands[mark].starts_of(thread))
            case Flush(mark) if mark in self._recordings:
                return self._flush(mark)
        return Done()

    def _flush(self, mark: str) -> Done:
        recording = self._recordings[mark]
        self._flushed.add(mark)
        recording.note_ended()
        self._shared.open.read()
        self._attend()
        if mark in self._unstarted:
            self._deadlines[mark] = time.monotonic() + LATE_START_SECONDS
        elif mark not in self._commands or not self._commands[mark].listener.has_processes():
            self._end(mark)
        return Done(denials=recording.take_denials(), new_repositories=recording.new_repositories)

    def _take_listener(self) -> None:
        """A listener that is not expected is closed, and so the writes behind it fail."""
        name, descriptors, _, _ = socket.recv_fds(self._socket, 256, 1)
        mark = name.decode(errors="replace")
        for descriptor in descriptors:
            if mark not in self._unstarted:
                os.close(descriptor)
                continue
            self._unstarted.remove(mark)
            self._deadlines.pop(mark, None)
            self._commands[mark] = TracedCommand(
                self._recordings[mark],
                Listener(descriptor),
                on_connect=lambda held: self._send(Connecting(mark, held)),
                on_install=lambda thread: self._send(Installing(mark, thread)),
                on_waiting=lambda wait: self._send(Waiting(mark, wait.path, wait.size)),
            )
            self._marks[descriptor] = mark
            self._poll.register(descriptor, select.POLLIN)

    def _hide(self, secret: str) -> None:
        for command in self._commands.values():
            command.hide(secret)

    def _needs_attention(self) -> bool:
        if self._deadlines or self._shared.open.doubtful or self._shared.secrets.unlisted:
            return True
        return any(command.needs_attention for command in self._commands.values())

    def _attend(self) -> None:
        self._shared.open.look_again()
        self._shared.secrets.list_some()
        for command in self._commands.values():
            command.attend()
        for mark, deadline in list(self._deadlines.items()):
            if time.monotonic() > deadline:
                self._end(mark)

    def _end(self, mark: str) -> None:
        command = self._commands.pop(mark, None)
        if command:
            del self._marks[command.listener.descriptor]
            self._poll.unregister(command.listener.descriptor)
            command.end(has_processes=command.listener.has_processes())
        elif mark in self._unstarted:
            self._unstarted.remove(mark)
            self._deadlines.pop(mark, None)
            self._recordings[mark].end(has_processes=False)
        self._send(Gone(mark))
        if mark in self._flushed:
            self._flushed.remove(mark)
            del self._recordings[mark]
        if not self._commands:
            # No process is left that could still reach a removed file.
            self._shared.saved_links.clear()

    def _send(self, report: Report) -> None:
        with suppress(ConnectionError):
            self._line.send(report)


def main() -> None:
    line = Connection(int(sys.argv[1]))
    # The kernel sends SIGIO when someone opens a file in the instant that the tracer has a lease on it.
    signal.signal(signal.SIGIO, signal.SIG_IGN)
    signal.signal(INTERRUPT, lambda number, frame: None)
    most = resource.getrlimit(resource.RLIMIT_NOFILE)[1]
    resource.setrlimit(resource.RLIMIT_NOFILE, (most, most))
    try:
        kernel.drop_capabilities()
        server = Server(line)
    except OSError as error:
        line.send(Done(f"the tracer cannot start ({error})"))
        return
    server.serve()


if __name__ == "__main__":
    main()
