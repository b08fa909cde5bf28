"""A session's side of its tracer process."""

import errno
import os
import py_compile
import subprocess
import sys
import threading
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from multiprocessing.connection import Connection, Pipe
from pathlib import Path
from queue import SimpleQueue
from typing import Any, NamedTuple

from sentinel_tui.repo.write_log import LOG, Ended, encode
from sentinel_tui.sandbox.denial import Denial
from sentinel_tui.sandbox.processes import Start
from sentinel_tui.sandbox.tracer import attach
from sentinel_tui.sandbox.tracer.filter import MACHINES, PausedReads, build_filter, build_late_filter, call_numbers
from sentinel_tui.sandbox.tracer.messages import (
    Answer,
    Connecting,
    ConnectOutcome,
    Done,
    Flush,
    Gone,
    HeldConnect,
    Installing,
    LimitAnswer,
    ListStarts,
    Report,
    Request,
    Reveal,
    SettleConnect,
    SettleInstall,
    Waiting,
    Watch,
)
from sentinel_tui.sandbox.write_rules import WriteRules

_SCRIPT = "attach.pyc"
"""Compiled once, since each command waits for it."""
_FILTERS: dict[PausedReads, str] = {"none": "writes.bpf", "nonblocking": "nonblocking.bpf", "all": "reads.bpf"}
"""The script's filters, by the reads that they pause."""
_LATE_FILTER = "late.bpf"
_ERRORS = "tracer.errors"
_STOPPED = "the tracer has stopped"
_WHY_NO_LISTENER: dict[int | None, str] = {
    errno.EBUSY: "another program, such as a container's host, already listens to this one's system calls",
    errno.EINVAL: "that needs Linux 5.19 or later",
}


class WaitingWrite(NamedTuple):
    """A write that would take a command past its `max_saved_bytes`. It waits for `Tracer.answer`."""

    mark: str
    path: str
    size: int
    """The bytes that the command would have had saved, with this file."""


class TracedStart(NamedTuple):
    """The two ways to start one command under the tracer."""

    folder: Path
    mark: str
    pauses_reads: PausedReads

    @property
    def late_filter(self) -> Path:
        """bubblewrap must load this, or the command could write unseen."""
        return self.folder / _LATE_FILTER

    def prefix(self) -> list[str]:
        """Goes before the command's arguments, so that it is traced whoever runs it."""
        script = [os.path.realpath(sys.executable), "-I", "-S", str(self.folder / _SCRIPT)]
        return [*script, self.mark, str(call_numbers()["seccomp"]), _FILTERS[self.pauses_reads]]

    def popen(self, argv: Sequence[str], **options: Any) -> subprocess.Popen[bytes]:
        """Runs arguments that begin with `prefix`. A thread does the prefix's work, which saves starting Python."""

        def start() -> subprocess.Popen[bytes]:
            program = build_filter(pauses_reads=self.pauses_reads)
            attach.attach(str(self.folder), self.mark, call_numbers()["seccomp"], program)
            return subprocess.Popen(argv[len(self.prefix()) :], **options)

        with ThreadPoolExecutor(max_workers=1) as thread:
            return thread.submit(start).result()


class Tracer:
    """Its methods block, and any thread may call them. The callbacks come on a thread of its own."""

    def __init__(self, folder: Path, *, on_death: Callable[[], None]) -> None:
        """`folder` is the session's own, and hidden from commands. `on_death` must end all traced commands."""
        self.on_waiting: Callable[[WaitingWrite], None] | None = None
        """Must return at once, and see that `answer` is called later. Without it, such writes are refused."""
        self.on_connect: Callable[[str, HeldConnect], None] | None = None
        """Takes a mark. It must be set, return at once, and see that `settle_connect` is called later."""
        self.on_install: Callable[[str, int], None] | None = None
        """Takes a mark and a thread. It must be set for `holds_installs`, and see that `settle_install` is called."""
        self._folder = folder
        self._on_death = on_death
        self._new_repositories: set[str] = set()
        self._lock = threading.RLock()
        self._replies: SimpleQueue[Done] = SimpleQueue()
        self._line: Connection | None = None
        self._reader: threading.Thread | None = None
        self._process: subprocess.Popen[bytes] | None = None
        self._logs: dict[str, Path] = {}

    def start(self) -> str:
        """Starts the process unless it is running. Returns '', or why writes cannot be traced here."""
        with self._lock:
            if self._process and self._process.poll() is None:
                return ""
            self.close()
            why = _why_impossible() or self._start_process()
            if why:
                self.close()
            return why

    def watch(self, mark: str, rules: WriteRules, folder: Path) -> TracedStart:
        """Gets ready for one command, whose log and saved files go into `folder`. Raises OSError if it cannot."""
        error = self._ask(Watch(mark, rules, str(folder))).error
        if error:
            raise OSError(f"writes cannot be traced: {error}")
        self._logs[mark] = folder / LOG
        return TracedStart(self._folder, mark, _paused_reads(rules))

    def flush(self, mark: str) -> list[Denial]:
        """Brings a command's log up to date. Returns what it was refused since the last call."""
        done = self._ask(Flush(mark))
        self._new_repositories |= done.new_repositories
        return done.denials

    def take_new_repositories(self) -> set[str]:
        """The git folders that the commands flushed since the last call have made."""
        made, self._new_repositories = self._new_repositories, set()
        return made

    def answer(self, mark: str, answer: LimitAnswer) -> None:
        """Settles the command's waiting writes, and all its later ones past the limit."""
        self._ask(Answer(mark, answer))

    def settle_connect(self, mark: str, call: int, outcome: ConnectOutcome) -> None:
        self._ask(SettleConnect(mark, call, outcome))

    def settle_install(self, mark: str, thread: int, is_allowed: bool) -> None:
        self._ask(SettleInstall(mark, thread, is_allowed))

    def reveal(self, mark: str, path: str) -> None:
        """The command has been granted this secret, so a later version of the file is not hidden from it."""
        self._ask(Reveal(mark, path))

    def starts_of(self, mark: str, thread: int) -> list[Start] | None:
        """Each `execve` from the command's shell down to this thread. None for a command that is not traced."""
        return self._ask(ListStarts(mark, thread)).starts

    def close(self) -> None:
        """End the commands first: without a tracer, their writes fail."""
        with self._lock:
            if self._process and self._process.stdin:
                self._process.stdin.close()
            if self._reader:
                self._reader.join()
            if self._line:
                self._line.close()
            self._process = self._reader = self._line = None

    def _start_process(self) -> str:
        # The script runs outside the sandbox, so it is kept where no command can change it.
        py_compile.compile(attach.__file__, str(self._folder / _SCRIPT), doraise=True)
        for pauses_reads, name in _FILTERS.items():
            (self._folder / name).write_bytes(build_filter(pauses_reads=pauses_reads))
        (self._folder / _LATE_FILTER).write_bytes(build_late_filter())
        self._line, far_end = Pipe()
        self._replies = SimpleQueue()
        environment = {name: value for name, value in os.environ.items() if name == "LD_LIBRARY_PATH"}
        environment["PYTHONPATH"] = os.pathsep.join(filter(os.path.isabs, [str(Path(__file__).parents[3]), *sys.path]))
        with far_end, (self._folder / _ERRORS).open("ab") as errors:
            self._process = subprocess.Popen(
                [sys.executable, "-P", "-S", "-Xutf8", "-m", f"{__package__}.server", str(far_end.fileno())],
                stdin=subprocess.PIPE,
                stdout=errors,
                stderr=errors,
                pass_fds=[far_end.fileno()],
                cwd=self._folder,
                env=environment,
                start_new_session=True,
            )
        self._reader = threading.Thread(target=self._read, args=(self._line, self._process), name="tracer", daemon=True)
        self._reader.start()
        error = self._replies.get().error
        if error == _STOPPED:
            said = (self._folder / _ERRORS).read_text(errors="replace").strip().rpartition("\n")[2]
            return f"{error} ({said or 'it gave no reason'})"
        return error

    def _ask(self, request: Request) -> Done:
        with self._lock:
            if self._line is None:
                return Done(_STOPPED)
            with suppress(OSError):
                self._line.send(request)
            reply = self._replies.get()
            if reply.error == _STOPPED:
                self.close()
            return reply

    def _read(self, line: Connection, process: subprocess.Popen[bytes]) -> None:
        try:
            with suppress(EOFError, OSError):
                while True:
                    self._take(line.recv())
        finally:
            self._replies.put(Done(_STOPPED))
        if process.wait():
            self._on_death()
            self._end_logs()
        self._logs.clear()

    def _take(self, report: Report) -> None:
        match report:
            case Done():
                self._replies.put(report)
            case Connecting() if self.on_connect:
                self.on_connect(report.mark, report.held)
            case Installing() if self.on_install:
                self.on_install(report.mark, report.thread)
            case Gone():
                self._logs.pop(report.mark, None)
            case Waiting() if self.on_waiting:
                self.on_waiting(WaitingWrite(report.mark, report.path, report.size))
            case Waiting():
                # This thread reads the replies, so it cannot wait for one.
                threading.Thread(target=self.answer, args=(report.mark, "refuse"), daemon=True).start()

    def _end_logs(self) -> None:
        for log in list(self._logs.values()):
            with suppress(OSError), log.open("ab") as file:
                file.write(encode(Ended()))


def _paused_reads(rules: WriteRules) -> PausedReads:
    if rules.checks_reads:
        return "all"
    # `grep -r` and tar open files so, and would fail at the lease on a cover. Few other programs do.
    if rules.covered:
        return "nonblocking"
    return "none"


def _why_impossible() -> str:
    if sys.platform != "linux" or os.uname().machine not in MACHINES or sys.maxsize < 1 << 32:
        return "that needs Linux on x86-64 or arm64"
    program = build_filter(pauses_reads="none")
    try:
        # The filter goes with the thread.
        with ThreadPoolExecutor(max_workers=1) as thread:
            os.close(thread.submit(attach.install_filter, call_numbers()["seccomp"], program).result())
    except OSError as error:
        return _WHY_NO_LISTENER.get(error.errno, f"the kernel refuses a seccomp listener ({error.strerror})")
    return ""
