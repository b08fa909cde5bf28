"""An agent's own process, on the person's terminal."""

import asyncio
import os
import signal
from collections.abc import Awaitable, Mapping, Sequence
from contextlib import suppress
from pathlib import Path

import psutil

from sentinel_tui.agents.child import EXIT_SECONDS, exit_cause, kill_marked, marked
from sentinel_tui.agents.protocol import AgentError


class LeftBeforeCheckIn(AgentError):
    """The program ended without a fault before it checked in, as when the person quits at its first question."""


class TerminalProgram:
    """It has Sentinel's standard streams and process group. `native/` sees to other signals and terminal modes."""

    def __init__(self, title: str, process: asyncio.subprocess.Process, environment: Mapping[str, str]) -> None:
        self.title = title
        self.process = process
        self._environment = environment

    @classmethod
    async def start(
        cls, title: str, command: Sequence[str], cwd: Path, environment: Mapping[str, str]
    ) -> "TerminalProgram":
        environment = marked(environment)
        try:
            process = await asyncio.create_subprocess_exec(*command, cwd=cwd, env=environment)
        except OSError as error:
            raise AgentError(f"Cannot start {title} ({command[0]}): {error.strerror}.") from error
        program = cls(title, process, environment)
        asyncio.get_running_loop().add_signal_handler(signal.SIGCHLD, program._follow_suspension)
        return program

    async def wait_for_check_in(self, check_in: Awaitable[object], seconds: float | None, advice: str) -> None:
        """Raises AgentError, with the program ended, unless `check_in` finishes first and in time.

        Give no time limit if the program may first ask the person something, such as to log in. No call may then be
        able to run before the check-in.
        """
        checked_in, exited = asyncio.ensure_future(check_in), asyncio.ensure_future(self.exited())
        try:
            done, _ = await asyncio.wait([checked_in, exited], timeout=seconds, return_when=asyncio.FIRST_COMPLETED)
        finally:
            checked_in.cancel()
            exited.cancel()
        if checked_in in done:
            checked_in.result()
            return
        await self.close()
        if exited not in done:
            raise AgentError(f"{self.title} did not check in with Sentinel, so it was ended.", advice)
        if code := exited.result():
            raise AgentError(f"{self.title} ended before it checked in with Sentinel ({exit_cause(code)}).")
        raise LeftBeforeCheckIn(f"{self.title} ended before it checked in with Sentinel.")

    async def exited(self) -> int:
        return await self.process.wait()

    def kill(self) -> None:
        with suppress(ProcessLookupError):
            self.process.kill()

    async def close(self) -> None:
        """Lets it save its conversation and leave the screen, then ends all that it started. Safe to call twice."""
        try:
            with suppress(ProcessLookupError, TimeoutError):
                self.process.terminate()
                await asyncio.wait_for(self.process.wait(), EXIT_SECONDS)
        finally:
            self.kill()
            await asyncio.to_thread(kill_marked, self._environment)

    def _follow_suspension(self) -> None:
        """On Ctrl+Z a program may stop itself alone. The shell takes the terminal back only if Sentinel stops too."""
        with suppress(psutil.Error):
            if self.process.returncode is None and psutil.Process(self.process.pid).status() == psutil.STATUS_STOPPED:
                os.killpg(0, signal.SIGTSTP)
                # Sentinel has been continued by now, or no shell is there and the signal was dropped.
                os.killpg(0, signal.SIGCONT)
