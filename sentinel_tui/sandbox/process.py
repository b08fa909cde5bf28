"""Runs one command in a session of its own, with bounded output and a time limit."""

import asyncio
import codecs
import os
import subprocess
import threading
from collections.abc import Callable, Mapping, Sequence
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import IO

from msgspec import Struct

from sentinel_tui.clipping import Clipped
from sentinel_tui.repo.process_marks import record_marks

READ_BYTES = 1 << 20
REPORT_SECONDS = 0.03
LATE_OUTPUT_SECONDS = 0.2
Popen = Callable[..., subprocess.Popen[bytes]]


class Ran(Struct, frozen=True):
    output: str
    """Standard output and error together, cut in the middle when long."""
    exit_code: int | None
    """None when it timed out. Death by a signal is 128 plus its number, as in a shell."""
    errors: str = ""
    """Standard error, where it was kept apart."""


async def run(
    argv: Sequence[str],
    *,
    cwd: Path,
    environment: Mapping[str, str],
    timeout: float,
    on_output: Callable[[str], None],
    keep: int = 30_000,
    redact: Callable[[str, bool], str] = lambda piece, is_last: piece,
    popen: Popen = subprocess.Popen,
    is_paused: Callable[[], bool] = lambda: False,
    on_late_output: Callable[[bytes], None] = lambda data: None,
    stdin: IO[bytes] | None = None,
    redact_errors: Callable[[str, bool], str] | None = None,
) -> Ran:
    """A time-out or a cancellation ends all that the command started. Otherwise its background children live on.

    `on_output` gets the output as it comes, in batches that are cut like the result, to `keep` characters.
    `redact` gets each piece before any cut, and whether it is the last.
    With `redact_errors`, standard error is kept apart, and goes through that instead.
    While `is_paused`, the time limit does not run.
    `on_late_output` gets, on another thread and unredacted, what its children print after it has returned.
    Raises OSError when the command cannot start, and ValueError when it holds a null byte.
    """
    reading, writing = os.pipe()
    output = _Output(reading, keep, on_output, redact)
    errors = None
    try:
        # `subprocess.DEVNULL` is opened for writing, which would wait for the tracer.
        with open(writing, "wb") as sink, open(os.devnull, "rb") as nothing, ExitStack() as opened:
            error_sink = sink
            if redact_errors:
                reading, writing = os.pipe()
                errors = _Output(reading, keep, on_output, redact_errors)
                error_sink = opened.enter_context(open(writing, "wb"))
            process = popen(
                argv,
                cwd=cwd,
                env=environment,
                stdin=stdin or nothing,
                stdout=sink,
                stderr=error_sink,
                start_new_session=True,
            )
        record_marks(process.pid, environment)
        code = None
        try:
            if await output.follow(exit_of(process), timeout, is_paused):
                # A helper such as `>(tee log)` may write just after the command ends.
                await output.follow(output.ended, LATE_OUTPUT_SECONDS)
                if process.returncode >= 0:
                    code = process.returncode
                else:
                    code = 128 - process.returncode
        finally:
            if code is None:
                await asyncio.shield(asyncio.to_thread(_end, process))
        return Ran(output.finish(), code, errors.finish() if errors else "")
    finally:
        output.release(on_late_output)
        if errors:
            errors.release(on_late_output)


def exit_of(process: subprocess.Popen[bytes]) -> asyncio.Future[None]:
    """Done as soon as the process has ended. It has a thread of its own, since a command may run for hours."""
    loop = asyncio.get_running_loop()
    exited: asyncio.Future[None] = loop.create_future()

    def wait() -> None:
        process.wait()
        with suppress(RuntimeError):  # The loop has closed.
            loop.call_soon_threadsafe(exited.set_result, None)

    threading.Thread(target=wait, name="command", daemon=True).start()
    return exited


def _end(process: subprocess.Popen[bytes]) -> None:
    from sentinel_tui.repo.process_tree import end_family  # psutil would hold up the first frame.

    # The session, not the group: `timeout` and job control move their children to groups of their own.
    end_family(lambda other: os.getsid(other.pid) == process.pid, os.getsid(0))


class _Output:
    """Owns the reading end of a command's pipe."""

    def __init__(
        self, pipe: int, keep: int, on_output: Callable[[str], None], redact: Callable[[str, bool], str]
    ) -> None:
        self._pipe = pipe
        self._keep = keep
        self._on_output = on_output
        self._redact = redact
        self._decoder = codecs.getincrementaldecoder("utf-8")("replace")
        self._whole = Clipped(keep)
        self._unreported = Clipped(keep)
        self._loop = asyncio.get_running_loop()
        self.ended: asyncio.Future[None] = self._loop.create_future()
        os.set_blocking(pipe, False)
        self._loop.add_reader(pipe, self._read)

    async def follow(
        self, done: asyncio.Future[None], seconds: float, is_paused: Callable[[], bool] = lambda: False
    ) -> bool:
        """Reports output until `done`, or returns False when the time is up."""
        deadline = self._loop.time() + seconds
        while not done.done():
            if self._loop.time() >= deadline:
                return False
            before = self._loop.time()
            await asyncio.wait([done], timeout=REPORT_SECONDS)
            if is_paused():
                deadline += self._loop.time() - before
            self._report()
        return True

    def finish(self) -> str:
        self._read()
        self._add(self._redact("", True))
        self._report()
        return str(self._whole)

    def release(self, on_late_output: Callable[[bytes], None]) -> None:
        self._loop.remove_reader(self._pipe)
        if self.ended.done():
            os.close(self._pipe)
        else:
            # Closing the pipe would kill a background server at its next log line.
            threading.Thread(target=self._drain, args=(on_late_output,), daemon=True).start()

    def _read(self) -> None:
        with suppress(BlockingIOError):
            data = os.read(self._pipe, READ_BYTES)
            self._add(self._redact(self._decoder.decode(data, final=not data), False))
            if not data and not self.ended.done():
                self.ended.set_result(None)
                self._loop.remove_reader(self._pipe)

    def _add(self, text: str) -> None:
        self._whole.add(text)
        self._unreported.add(text)

    def _report(self) -> None:
        text = str(self._unreported)
        if text:
            self._unreported = Clipped(self._keep)
            self._on_output(text)

    def _drain(self, on_late_output: Callable[[bytes], None]) -> None:
        os.set_blocking(self._pipe, True)
        while data := os.read(self._pipe, READ_BYTES):
            on_late_output(data)
        os.close(self._pipe)
