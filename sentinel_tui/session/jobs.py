"""The commands that go on in the background after their call: which still run, their logs, and stopping one."""

import asyncio
import os
import stat
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from time import monotonic
from typing import TYPE_CHECKING

from sentinel_tui.clipping import start_of
from sentinel_tui.errors import SessionError
from sentinel_tui.journal.bus import EventBus
from sentinel_tui.journal.events import Backgrounded
from sentinel_tui.policy.calls import MAIN
from sentinel_tui.session.commands import CommandRunner
from sentinel_tui.session.step import MAX_LATE_OUTPUT, Step

if TYPE_CHECKING:
    from sentinel_tui.sandbox.command_processes import CommandProcesses

LOOK_SECONDS = 1.0
MAX_ENDED = 10
MAX_QUOTED = 500


@dataclass(eq=False)
class Job:
    """What one command has left running."""

    step: Step
    first_output: str
    """What it printed before its call ended."""
    processes: "CommandProcesses"
    began: float = field(default_factory=monotonic)
    is_running: bool = True


class Jobs:
    """Lives on the event loop, and emits Backgrounded for each job that it finds and again once that has ended."""

    def __init__(self, bus: EventBus, commands: CommandRunner, running: Mapping[str, Step]) -> None:
        self._bus = bus
        self._commands = commands
        self._running = running
        self.all: list[Job] = []
        """Oldest first, with the last few that have ended."""
        self._candidates: list[Job] = []
        self._reported: dict[str, Backgrounded] = {}
        """The last event of each call that runs in the background, whether this class or the agent emitted it."""
        self._watcher: asyncio.Task[None] | None = None
        self._is_closed = False

    def follow(self, step: Step, output: str) -> None:
        """Call it when a command's call has ended. What ends within a second, unreported, is never listed."""
        if self._is_closed or any(job.step is step for job in (*self.all, *self._candidates)):
            return
        if step.sandboxed and self._commands.sandbox.is_empty() and step.call.id not in self._reported:
            return
        from sentinel_tui.sandbox.command_processes import CommandProcesses  # psutil would hold up the first frame.

        backend = self._commands.sandbox.backend
        is_marked = bool(step.sandboxed and backend and "private_processes" in backend.features)
        processes = CommandProcesses(step.mark, self._commands.reaper, is_contained=is_marked)
        first_output = _whole_lines(output.encode(errors="replace")[-MAX_LATE_OUTPUT:])
        self._candidates.append(Job(step, first_output, processes))
        if self._watcher is None or self._watcher.done():
            self._watcher = asyncio.create_task(self._watch())

    async def stop(self, job: Job, tell_agent: Callable[[list[str]], None]) -> None:
        """Ends all its processes. Raises SessionError if any survives."""
        if not job.processes.can_be_found:
            raise SessionError("With no sandbox, Sentinel cannot find its processes. Ask the agent to stop it.")
        # First, since the end of a task can wake its agent.
        tell_agent([_stop_note(job.step)])
        await asyncio.to_thread(job.processes.end)
        await self._look(job)
        if job.is_running:
            raise SessionError("Some of its processes did not stop.")

    async def keep_time_limit(self, call_id: str, seconds: float) -> None:
        """Ends a contained command after `seconds`, apart from the time for which its cards are open."""
        from sentinel_tui.sandbox.command_processes import CommandProcesses

        left = seconds
        while (step := self._running.get(call_id)) and left > 0:
            await asyncio.sleep(min(left, LOOK_SECONDS))
            if not step.open_cards:
                left -= LOOK_SECONDS
        if step:
            step.notes.append(f"The command timed out after {seconds:g} seconds, and was ended.")
            processes = CommandProcesses(step.mark, self._commands.reaper, is_contained=True)
            # It may not have started yet.
            while call_id in self._running:
                await asyncio.to_thread(processes.end)
                await asyncio.sleep(LOOK_SECONDS)

    def log_of(self, job: Job) -> str:
        """The end of its output, with secrets blanked. Blocks."""
        text = _tail(job.processes.log_file, os.O_NOFOLLOW) or _tail(job.processes.output_file())
        if not text:
            text = job.first_output + _whole_lines(job.step.late_output)
        return self._bus.journal.redacted(text)

    def close(self) -> None:
        self._is_closed = True
        if self._watcher:
            self._watcher.cancel()

    def report(self, event: Backgrounded) -> None:
        """Both the agent and a look may find that a job has ended. Only the first to do so is heard."""
        if not event.ended:
            self._reported[event.call] = event
            if event.call in self._running:  # An agent may keep the call open for as long as its command runs.
                self.follow(self._running[event.call], "")
        elif self._reported.pop(event.call, None) is None:
            return
        self._bus.emit(event)

    async def _watch(self) -> None:
        while self._candidates or any(job.is_running for job in self.all):
            candidates = list(self._candidates)
            await asyncio.sleep(LOOK_SECONDS)
            for job in [*self.all, *candidates]:
                if job.is_running:
                    await self._look(job)
            del self._candidates[: len(candidates)]
            self.all += [job for job in candidates if job.is_running or job.processes.log_file]
            ended = [job for job in self.all if not job.is_running]
            self.all = [job for job in self.all if job not in ended[:-MAX_ENDED]]

    async def _look(self, job: Job) -> None:
        call, processes = job.step.call.id, job.processes
        if was_reported := call in self._reported:
            processes.log_file = self._reported[call].log_file or processes.log_file
        job.is_running = await asyncio.to_thread(processes.are_running)
        is_reported = call in self._reported
        if not processes.can_be_found:
            job.is_running = is_reported
        # If the agent has reported the end meanwhile, that is newer than this look.
        if job.is_running != is_reported and is_reported == was_reported:
            self.report(Backgrounded(call, processes.log_file, ended=not job.is_running))


def _stop_note(step: Step) -> str:
    """A sub-agent's command is not quoted, since its words would reach the main agent as Sentinel's."""
    if step.call.principal == MAIN:
        which = f"this background command: {start_of(step.command, MAX_QUOTED)!a}"
    else:
        which = "a sub-agent's background command"
    return f"The user stopped {which}. Start it again only if asked."


def _tail(path: str, flags: int = 0) -> str:
    """'' for anything but a plain file. A command may have put a pipe there, whose data is not Sentinel's to take."""
    with suppress(OSError):
        if stat.S_ISREG(os.stat(path).st_mode):
            with open(os.open(path, os.O_RDONLY | os.O_NONBLOCK | flags), "rb") as file:
                file.seek(max(os.fstat(file.fileno()).st_size - MAX_LATE_OUTPUT, 0))
                return _whole_lines(file.read(MAX_LATE_OUTPUT))
    return ""


def _whole_lines(tail: bytes) -> str:
    """A line whose start was cut off is dropped, since the cut could hide a secret from the redactor."""
    if len(tail) >= MAX_LATE_OUTPUT:
        tail = tail.partition(b"\n")[2]
    return tail.decode(errors="replace")
