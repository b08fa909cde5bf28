"""One command in the tracer's process: its listener, and the calls that are not answered yet."""

import errno
import os
import time
import traceback
from collections.abc import Callable
from contextlib import suppress

from sentinel_tui.sandbox.launcher import START_SIGNAL
from sentinel_tui.sandbox.processes import Start
from sentinel_tui.sandbox.tracer.caller import Caller
from sentinel_tui.sandbox.tracer.calls import HANDLERS, Calls
from sentinel_tui.sandbox.tracer.filter import WRITE_FLAGS
from sentinel_tui.sandbox.tracer.late_secrets import hide_in
from sentinel_tui.sandbox.tracer.listener import Listener, PausedCall
from sentinel_tui.sandbox.tracer.messages import ConnectOutcome, HeldConnect, LimitAnswer
from sentinel_tui.sandbox.tracer.opening import FifoOpening
from sentinel_tui.sandbox.tracer.process_calls import ProcessCalls
from sentinel_tui.sandbox.tracer.recording import Change, Recording, UnsettledInstall
from sentinel_tui.sandbox.tracer.resolution import Root
from sentinel_tui.sandbox.tracer.saving import OverLimit, TryAgain

GIVE_UP_SECONDS = 60
"""Longer than the kernel lets a lease hold up an `open`."""
BIND_SECONDS = 0.02
_PATH_ARGUMENT = {"open": 0, "openat": 1}


class TracedCommand:
    """Until the launcher's start signal, only Sentinel's own set-up runs, and its calls are let through."""

    def __init__(
        self,
        recording: Recording,
        listener: Listener,
        on_connect: Callable[[HeldConnect], None],
        on_install: Callable[[int], None],
        on_waiting: Callable[[OverLimit], None],
    ) -> None:
        self.recording = recording
        recording.know_starts(self.starts_of)
        self.listener = listener
        self._on_waiting = on_waiting
        self._on_connect = on_connect
        self._on_install = on_install
        self._installing: dict[int, PausedCall] = {}
        """By thread, the call that waits for `settle_install`."""
        self._root: Root | None = None
        self._process_calls: ProcessCalls | None = None
        self._over_limit: list[PausedCall] = []
        self._to_retry: list[tuple[PausedCall, float]] = []
        self._fifos: list[FifoOpening] = []
        self._binding: list[tuple[list[Change], float]] = []

    @property
    def needs_attention(self) -> bool:
        return bool(self._to_retry or self._fifos or self._binding)

    def take_call(self) -> None:
        call = self.listener.receive()
        if call:
            self._try(call)

    def answer(self, answer: LimitAnswer) -> None:
        self.recording.saver.answer = answer
        waiting, self._over_limit = self._over_limit, []
        for call in waiting:
            self._try(call)

    def settle_connect(self, call: int, outcome: ConnectOutcome) -> None:
        if self._process_calls:
            self._process_calls.settle(call, outcome)

    def settle_install(self, thread: int, *, is_allowed: bool) -> None:
        call = self._installing.pop(thread, None)
        if call:
            self.recording.may_install[thread] = is_allowed
            self._try(call)

    def starts_of(self, thread: int) -> list[Start]:
        if self._process_calls:
            return self._process_calls.starts_of(thread)
        return []

    def hide(self, secret: str) -> None:
        """For one that appeared or changed after the command's mounts were planned."""
        if self._root is None:
            return
        target = os.path.realpath(secret)
        with suppress(OSError):
            is_seen = os.path.samestat(os.stat(target), os.stat(target[1:], dir_fd=self._root.descriptor))
            if is_seen and self.recording.withhold(secret, target):
                hide_in(self._root.mount_namespace, target)

    def attend(self) -> None:
        """Looks at what waits for something outside the tracer."""
        self._fifos = [fifo for fifo in self._fifos if not fifo.is_over()]
        self._finish_binding(time.monotonic() - BIND_SECONDS)
        retries, self._to_retry = self._to_retry, []
        for call, since in retries:
            self._try(call, since)

    def end(self, *, has_processes: bool) -> None:
        self._finish_binding(time.monotonic())
        self.recording.end(has_processes=has_processes)
        if has_processes:
            return
        for fifo in self._fifos:
            fifo.stop()
        self.listener.close()
        if self._root:
            self._root.close()

    def _finish_binding(self, before: float) -> None:
        while self._binding and self._binding[0][1] <= before:
            self.recording.finish(self._binding.pop(0)[0])

    def _try(self, call: PausedCall, since: float | None = None) -> None:
        caller = Caller(self.listener, call)
        try:
            if self._root:
                self._make(caller, self._root)
            else:
                self._pass_set_up(caller)
        except OverLimit as wait:
            if not self._over_limit:
                self._on_waiting(wait)
            self._over_limit.append(call)
        except UnsettledInstall:
            self._installing[call.thread] = call
            self._on_install(call.thread)
        except TryAgain:
            if since and time.monotonic() > since + GIVE_UP_SECONDS:
                self.listener.fail(call, errno.EBUSY)
            else:
                self._to_retry.append((call, since or time.monotonic()))
        except OSError as error:
            self._fail(caller, error.errno or errno.EIO)
        except Exception:
            traceback.print_exc()
            self.listener.fail(call, errno.EIO)
        finally:
            caller.close()

    def _make(self, caller: Caller, root: Root) -> None:
        if caller.call.name.startswith("execve"):
            # It becomes another program, under the id of its process's first thread.
            self.recording.may_install.clear()
        if self._process_calls and self._process_calls.take(caller):
            return
        calls = Calls(caller, root, self.recording)
        HANDLERS[caller.call.name](calls, caller.call.arguments)
        if calls.fifo:
            self._fifos.append(calls.fifo)
        if calls.unfinished:
            self._binding.append((calls.unfinished, time.monotonic()))

    def _pass_set_up(self, caller: Caller) -> None:
        call = caller.call
        index = _PATH_ARGUMENT.get(call.name)
        is_redirection = index is not None and call.arguments[index + 1] & os.O_APPEND
        if index is not None and is_redirection and caller.text(call.arguments[index]) == START_SIGNAL:
            self._root = Root(call.thread)
            self._process_calls = ProcessCalls(
                self.listener, self._root, call.thread, self._on_connect, guards_loopback=self.recording.guards_loopback
            )
            self.recording.note_started(call.thread)
        self.listener.let_through(call)

    def _fail(self, caller: Caller, error: int) -> None:
        """The launcher reads its own files once the command has ended, and those lie outside the command's root."""
        call = caller.call
        index = _PATH_ARGUMENT.get(call.name)
        try:
            is_exempt = index is not None and not call.arguments[index + 1] & WRITE_FLAGS and caller.is_launcher()
        except OSError:
            is_exempt = False
        if is_exempt:
            self.listener.let_through(call)
        else:
            self.listener.fail(call, error)
