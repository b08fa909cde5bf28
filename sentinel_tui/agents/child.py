"""An agent's own process, speaking one JSON object a line on its standard input and output."""

import asyncio
import json
import os
from collections import deque
from collections.abc import AsyncIterator, Iterable, Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any
from uuid import uuid4

from sentinel_tui.agents.protocol import AgentError, ConversationError
from sentinel_tui.agents.turn_errors import CARRY_ON, exited
from sentinel_tui.clipping import start_of
from sentinel_tui.repo.environment import AGENT_MARK
from sentinel_tui.repo.process_marks import MARKS_FOLDER, record_marks
from sentinel_tui.repo.process_tree import end_family, marks_of

Message = dict[str, Any]

MAX_LINE = 256 * 1024 * 1024
EXIT_SECONDS = 2


def with_error_lines(cause: str, lines: Iterable[str]) -> str:
    """Why a program ended and the last that it printed, on one short line."""
    words = f"{cause}: {' '.join(lines)}".split()
    return start_of(" ".join(words).rstrip(":"), 600)


def marked(environment: Mapping[str, str]) -> dict[str, str]:
    """The environment for one run of an agent's program."""
    return {**environment, AGENT_MARK: uuid4().hex}


def kill_marked(environment: Mapping[str, str]) -> None:
    """Kills the processes that have the mark of this environment, as commands that outlive a crashed agent do."""
    mark, folder = environment[AGENT_MARK], environment.get(MARKS_FOLDER, "")
    # No grace: an agent that is being ended is no longer supervised.
    end_family(lambda process: marks_of(process, folder).get(AGENT_MARK) == mark, os.getsid(0), grace_seconds=0)


def exit_cause(code: int) -> str:
    """A process's return code, in words."""
    if code < 0:
        return f"signal {-code}"
    return f"exit status {code}"


class Child:
    """A running agent process. It and its descendants carry a mark in their environment."""

    def __init__(self, title: str, process: asyncio.subprocess.Process, environment: Mapping[str, str]) -> None:
        assert process.stdin and process.stdout and process.stderr
        self.title = title
        self.process = process
        self.stdin, self.stdout = process.stdin, process.stdout
        self._environment = environment
        self._error_lines: deque[str] = deque(maxlen=5)
        self._listener = asyncio.create_task(self._listen(process.stderr))

    @classmethod
    async def start(cls, title: str, command: Sequence[str], cwd: Path, environment: Mapping[str, str]) -> "Child":
        environment, pipe = marked(environment), asyncio.subprocess.PIPE
        try:
            process = await asyncio.create_subprocess_exec(
                *command,
                cwd=cwd,
                env=environment,
                stdin=pipe,
                stdout=pipe,
                stderr=pipe,
                limit=MAX_LINE,
                # Ctrl+C in the terminal is for Sentinel, which then stops the agent in good order.
                start_new_session=True,
            )
        except OSError as error:
            raise AgentError(f"Cannot start {title} ({command[0]}): {error.strerror}.") from error
        record_marks(process.pid, environment)
        return cls(title, process, environment)

    def send(self, message: Message) -> None:
        """Does nothing if the process has ended: `messages` reports that."""
        if not self.stdin.is_closing():
            self.stdin.write(json.dumps(message).encode() + b"\n")

    async def messages(self) -> AsyncIterator[Message]:
        """Raises AgentError once the process has ended."""
        while line := await self._next_line():
            try:
                message = json.loads(line)
            except ValueError:
                message = None
            if isinstance(message, dict):
                yield message
            else:
                self._keep_error_line(line)
        raise await self.ended()

    async def ended(self) -> AgentError:
        """The fault that says why the process ended. Call it once its output has closed."""
        with suppress(TimeoutError):
            async with asyncio.timeout(EXIT_SECONDS):
                await self.process.wait()
                await asyncio.shield(self._listener)
        cause = "it closed its output"
        if self.process.returncode is not None:
            cause = exit_cause(self.process.returncode)
        return exited(self.title, with_error_lines(cause, self._error_lines))

    def kill(self) -> None:
        with suppress(ProcessLookupError):
            self.process.kill()

    async def close(self) -> None:
        """Lets it write out its conversation, then ends it and all that it started."""
        self.stdin.close()
        try:
            with suppress(TimeoutError):
                await asyncio.wait_for(self.process.wait(), EXIT_SECONDS)
        finally:
            await asyncio.to_thread(kill_marked, self._environment)
            # A launcher may have cleared its environment, mark and all.
            self.kill()
            self._listener.cancel()

    async def _next_line(self) -> bytes:
        try:
            return await self.stdout.readline()
        except ValueError:
            raise ConversationError(
                f"{self.title} sent a message longer than {MAX_LINE >> 20} MiB.", CARRY_ON
            ) from None

    async def _listen(self, stderr: asyncio.StreamReader) -> None:
        while chunk := await stderr.read(65_536):
            for line in filter(bytes.strip, chunk.splitlines()):
                self._keep_error_line(line)

    def _keep_error_line(self, line: bytes) -> None:
        self._error_lines.append(start_of(line.decode(errors="replace"), 300))
