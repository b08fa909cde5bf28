"""Opens a file on a command's behalf, and hands over the descriptor."""

import ctypes
import errno
import fcntl
import os
import signal
import stat
import threading
from contextlib import suppress

from sentinel_tui.sandbox.sweepers import open_placeholder, sweeper_name
from sentinel_tui.sandbox.tracer import kernel
from sentinel_tui.sandbox.tracer.caller import Caller
from sentinel_tui.sandbox.tracer.filter import WRITE_FLAGS
from sentinel_tui.sandbox.tracer.recording import Change, Recording
from sentinel_tui.sandbox.tracer.resolution import Place, Resolver
from sentinel_tui.sandbox.tracer.saving import TryAgain

INTERRUPT = signal.SIGUSR1
_RESTART = 512
"""ERESTARTSYS. The kernel makes the call again or fails it with EINTR, as the signal's handler has asked."""
_OWN_TERMINAL = os.makedev(5, 0)
_PSEUDO_TERMINAL_MAJOR = 136
_EXCLUSIVE = os.O_CREAT | os.O_EXCL
_WRITING = os.O_WRONLY | os.O_RDWR


class FifoOpening:
    """Opening a FIFO waits for its other end, so a thread does it."""

    def __init__(self, caller: Caller, place: Place, flags: int) -> None:
        self._listener, self._call = caller.listener, caller.call
        self._flags = flags
        self._handle = os.open(place.reach, os.O_PATH | (os.O_NOFOLLOW if place.name else 0))
        if not stat.S_ISFIFO(os.fstat(self._handle).st_mode):
            os.close(self._handle)
            raise TryAgain
        self._thread = threading.Thread(target=self._open, daemon=True)
        self._thread.start()

    def is_over(self) -> bool:
        """Also interrupts the wait if the caller has gone or has been sent a signal."""
        caller = Caller(self._listener, self._call)
        with suppress(OSError):
            if self._thread.is_alive() and (not self._listener.is_waiting(self._call) or caller.has_signal()):
                signal.pthread_kill(self._thread.ident or 0, INTERRUPT)
        caller.close()
        return not self._thread.is_alive()

    def stop(self) -> None:
        """For when the command has gone."""
        while not self.is_over():
            self._thread.join(0.001)

    def _open(self) -> None:
        # `os.open` would go on waiting after a signal.
        reach = os.fsencode(kernel.by_descriptor(self._handle))
        descriptor = kernel.libc.open(reach, self._flags & ~(os.O_NOFOLLOW | os.O_CREAT))
        error = ctypes.get_errno()
        os.close(self._handle)
        if descriptor < 0:
            self._listener.fail(self._call, _RESTART if error == errno.EINTR else error)
            return
        try:
            self._listener.hand_over(self._call, descriptor, self._flags)
        except OSError as refused:
            self._listener.fail(self._call, refused.errno or errno.EIO)


class Opening:
    """One paused `open`."""

    def __init__(self, caller: Caller, resolver: Resolver, recording: Recording, flags: int, mode: int) -> None:
        self._caller = caller
        self._resolver = resolver
        self._recording = recording
        self._flags = flags
        self._mode = mode & 0o7777

    def make(self, start: int, path: str) -> FifoOpening | None:
        """Answers the call, or leaves that to the result."""
        flags = self._flags
        place = self._find(start, path)
        self._caller.confirm()
        if self._is_sweeping_past(place):
            self._caller.listener.hand_over(self._caller.call, open_placeholder(), flags)
            return None
        self._recording.check_read(place.path)
        kind = stat.S_IFMT(place.status.st_mode) if place.status else stat.S_IFREG
        if kind == stat.S_IFIFO and not flags & os.O_NONBLOCK:
            return FifoOpening(self._caller, place, flags)
        if self._may_only_look(place) and self._recording.limit_to_reading(place, self._caller.call.thread):
            flags = self._flags = flags & ~(_WRITING | os.O_TRUNC | os.O_CREAT)
        changes = []
        if place.status is None:
            changes = [Change(place.path, "create", None)]
        elif kind == stat.S_IFREG and flags & (_WRITING | os.O_TRUNC):
            changes = self._recording.changes_to(place)
        logged = self._recording.begin(changes, place, self._caller.call.thread)
        try:
            descriptor = self._open(place)
        except BaseException:
            self._recording.finish(logged)
            raise
        if flags & _WRITING:
            self._recording.keep_open(logged, descriptor)
        else:
            self._recording.finish(logged)
        self._caller.listener.hand_over(self._caller.call, descriptor, flags)
        return None

    def _may_only_look(self, place: Place) -> bool:
        """Programs ask for write access to a file that they may only check, or only lock."""
        if place.status is None or not stat.S_ISREG(place.status.st_mode) or not self._flags & _WRITING:
            return False
        if not place.status.st_size and place.path.endswith(".lock"):
            return True
        return bool(self._flags & os.O_RDWR) and not self._flags & (os.O_TRUNC | os.O_APPEND)

    def _is_sweeping_past(self, place: Place) -> bool:
        """Whether a tool that sweeps the tree is reading a hidden `.env` file. git would record the placeholder."""
        if place.path not in self._recording.covered or self._flags & WRITE_FLAGS:
            return False
        return sweeper_name(self._caller.call.thread, place.path) not in ("", "git")

    def _find(self, start: int, path: str) -> Place:
        flags = self._flags
        if flags & os.O_CREAT and path.endswith("/") and self._resolver.entry(start, path).is_entry:
            raise kernel.failure(errno.EISDIR)
        is_exclusive = flags & _EXCLUSIVE == _EXCLUSIVE
        place = self._resolver.file(start, path, follow=not (flags & os.O_NOFOLLOW or is_exclusive))
        if place.status is None:
            if not flags & os.O_CREAT:
                raise kernel.failure(errno.ENOENT)
        elif is_exclusive:
            raise kernel.failure(errno.EEXIST)
        elif stat.S_ISCHR(place.status.st_mode) and place.status.st_rdev == _OWN_TERMINAL:
            return self._terminal()
        elif not os.major(place.status.st_dev) and not place.status.st_size and stat.S_ISREG(place.status.st_mode):
            self._resolver.check_proc(place.descriptor, place.path)
        return place

    def _terminal(self) -> Place:
        """/dev/tty stands for the terminal of whoever opens it."""
        device = self._caller.terminal()
        if os.major(device) != _PSEUDO_TERMINAL_MAJOR:
            raise kernel.failure(errno.ENXIO)
        place = self._resolver.file(kernel.AT_FDCWD, f"/dev/pts/{os.minor(device)}", follow=False)
        if place.status is None:
            raise kernel.failure(errno.ENXIO)
        return place

    def _open(self, place: Place) -> int:
        """It never waits: a device or a lease could hold up every command."""
        flags = self._flags | os.O_NOCTTY
        if place.status is None or flags & os.O_TMPFILE == os.O_TMPFILE:
            self._caller.adopt_umask()
        if place.status is None:
            flags |= os.O_EXCL  # A new file is no device, and has no lease.
        else:
            flags |= os.O_NONBLOCK
        try:
            if place.name:
                descriptor = os.open(place.name, flags | os.O_NOFOLLOW, self._mode, dir_fd=place.descriptor)
            else:
                descriptor = os.open(place.reach, flags & ~os.O_NOFOLLOW, self._mode)
        except FileExistsError:
            raise TryAgain from None
        except BlockingIOError:
            if self._flags & os.O_NONBLOCK:
                raise
            raise TryAgain from None
        if place.status and not self._flags & os.O_NONBLOCK:
            fcntl.fcntl(descriptor, fcntl.F_SETFL, self._flags)
        return descriptor
