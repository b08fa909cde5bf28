"""The tools that only the main agent has: its to-do list, and commands that run in the background."""

import asyncio
import math
from itertools import count
from typing import Annotated

from msgspec import Meta, Struct

from sentinel_tui.agents.command_log import CommandLog
from sentinel_tui.agents.protocol import CommandResult, Host
from sentinel_tui.agents.toolbox.actions import Action, ToolResult
from sentinel_tui.agents.toolbox.tools import STRING, Name, Tool, field
from sentinel_tui.clipping import clipped
from sentinel_tui.policy.calls import Exec, Todo

FIRST_OUTPUT_SECONDS = 1.0
MAX_WAIT = 600
MAX_TODOS = 100


class TodoArguments(Struct, frozen=True):
    """The arguments of `todo`."""

    items: Annotated[tuple[Todo, ...], Meta(max_length=MAX_TODOS)]


class BackgroundArguments(Struct, frozen=True):
    """The arguments of `background`."""

    command: Name


class JobArguments(Struct, frozen=True):
    """The arguments of `job`."""

    number: int
    wait: Annotated[float, Meta(ge=0)] | None = None
    stop: bool | None = None


MainArguments = TodoArguments | BackgroundArguments | JobArguments

_TODO = {
    "type": "object",
    "properties": {"text": STRING, "status": {"type": "string", "enum": ["pending", "in_progress", "completed"]}},
    "required": ["text", "status"],
}
MAIN_TOOLS = {
    "todo": Tool(
        TodoArguments,
        "Show the user your whole to-do list, for a task of several steps. Send it again as each item changes.",
        {"items": {"type": "array", "items": _TODO}},
    ),
    "background": Tool(
        BackgroundArguments,
        "Start a command that keeps running, such as a server, as a numbered job. Do not add `&`.",
        {"command": STRING},
    ),
    "job": Tool(
        JobArguments,
        "Get a job's new output, or stop it.",
        {
            "number": {"type": "integer"},
            "wait": field("integer", "Most seconds to wait for its end"),
            "stop": {"type": "boolean"},
        },
    ),
}


class _Job:
    """One command in the background."""

    def __init__(self, host: Host, call_id: str) -> None:
        self.log = CommandLog()
        self.has_printed = asyncio.Event()
        self._unread = CommandLog()
        self.running: asyncio.Task[CommandResult] = asyncio.create_task(host.run_command(call_id, math.inf, self._add))

    async def stop(self) -> None:
        self.running.cancel()
        await asyncio.wait([self.running])

    def report(self, number: int) -> ToolResult:
        """The output since the last report, and how the job stands."""
        output, self._unread = self._unread.text, CommandLog()
        state, ok = "is running", True
        if self.running.cancelled():
            state = "was stopped"
        elif self.running.done():
            code = self.running.result().exit_code
            state, ok = f"ended with exit code {code}", code == 0
        return ToolResult(f"{output.rstrip()}\n[Job {number} {state}.]".lstrip("\n"), ok)

    def _add(self, text: str) -> None:
        self.log.add(text)
        self._unread.add(text)
        self.has_printed.set()


class MainTools:
    """Plans those tools' calls. Its jobs outlive turns and interrupts."""

    def __init__(self, host: Host) -> None:
        self._host = host
        self._jobs: dict[int, _Job] = {}
        self._numbers = count(1)

    def plan(self, arguments: MainArguments, max_chars: int) -> Action:
        match arguments:
            case TodoArguments(items):
                return Action(f"{len(items)} items", (), lambda _: self._list_todos(items))
            case BackgroundArguments(command):
                return Action(command, (Exec(command),), lambda call_id: self._start(call_id, max_chars))
            case JobArguments(number, _, stop):
                summary = f"stop job {number}" if stop else f"output of job {number}"
                return Action(summary, (), lambda _: self._look_at(arguments, max_chars))

    async def close(self) -> None:
        jobs, self._jobs = self._jobs.values(), {}
        await asyncio.gather(*(job.stop() for job in jobs))
        for job in jobs:
            job.log.close()

    async def _list_todos(self, items: tuple[Todo, ...]) -> ToolResult:
        self._host.note_todos(items)
        return ToolResult("The list is shown.")

    async def _start(self, call_id: str, max_chars: int) -> ToolResult:
        number = next(self._numbers)
        job = self._jobs[number] = _Job(self._host, call_id)
        # The call must stay open until the command is under way, which any output proves.
        signs = [asyncio.create_task(each) for each in (job.has_printed.wait(), self._host.wait_for_start(call_id))]
        try:
            await asyncio.wait([job.running, *signs], return_when=asyncio.FIRST_COMPLETED)
            await asyncio.wait([job.running], timeout=FIRST_OUTPUT_SECONDS)
        except asyncio.CancelledError:
            await job.stop()
            raise
        finally:
            for sign in signs:
                sign.cancel()
        if not job.running.done():
            self._host.note_background(call_id, job.log.open_file())
            job.running.add_done_callback(lambda _: self._host.note_background(call_id, ended=True))
        return self._report(number, max_chars)

    async def _look_at(self, arguments: JobArguments, max_chars: int) -> ToolResult:
        job = self._jobs.get(arguments.number)
        if job is None:
            raise ValueError("There is no such job. Jobs end when the agent is restarted.")
        if arguments.stop:
            await job.stop()
        elif arguments.wait:
            await asyncio.wait([job.running], timeout=min(arguments.wait, MAX_WAIT))
        return self._report(arguments.number, max_chars)

    def _report(self, number: int, max_chars: int) -> ToolResult:
        report = self._jobs[number].report(number)
        # Blanked first, since a secret that is cut in two is no longer found.
        return ToolResult(clipped(self._host.redact(report.output), max_chars), report.ok)
