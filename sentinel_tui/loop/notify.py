"""Runs the `notify` command of config.toml, with an event as JSON on its standard input."""

import asyncio
import json
import os
import signal
import sys
from collections.abc import Callable
from contextlib import suppress
from subprocess import DEVNULL, PIPE

import msgspec

from sentinel_tui.journal.events import LoopEnded, Parked
from sentinel_tui.repo.environment import without_provider_keys
from sentinel_tui.repo.paths import within_any
from sentinel_tui.workspace.workspace import Workspace

TIME_LIMIT = 10
ORDER_SECONDS = 1
"""How long one run waits for the run before it, so that a quick command gets the events in order."""


class Notifier:
    """Runs the command beside the loop. It runs outside the sandbox, so nothing of the tree is within its reach."""

    def __init__(
        self,
        command: str | list[str],
        *,
        workspace: Workspace,
        session: str,
        redact: Callable[[str], str],
        warn: Callable[[str], None],
    ) -> None:
        """A string is run by the shell. `warn` hears of the first failure, if the run is still going then."""
        if isinstance(command, str):
            command = ["/bin/sh", "-c", command]
        self._words = [os.path.expanduser(command[0]), *command[1:]]
        self._workspace = workspace
        self._session = session
        self._redact = redact
        self._warn = warn
        self._runs: list[asyncio.Task[None]] = []
        self._has_failed = False
        self.has_ended = False

    def send(self, event: Parked | LoopEnded) -> None:
        """Returns at once."""
        fields = json.loads(self._redact(json.dumps(msgspec.to_builtins(event), ensure_ascii=False)))
        line = json.dumps({"session": self._session, "root": str(self._workspace.root), **fields})
        if isinstance(event, LoopEnded):
            self.has_ended = True
        self._runs = [run for run in self._runs if not run.done()]
        self._runs.append(asyncio.create_task(self._deliver(f"{line}\n", earlier=list(self._runs))))

    async def close(self) -> None:
        """Waits for the runs that are under way."""
        await asyncio.gather(*self._runs)

    async def _deliver(self, line: str, earlier: list[asyncio.Task[None]]) -> None:
        if earlier:
            await asyncio.wait(earlier, timeout=ORDER_SECONDS)
        problem = await self._run(line)
        if not problem or self._has_failed:
            return
        self._has_failed = True
        warning = f"The notify command in config.toml {problem}."
        if self.has_ended:
            # The summary stays the last thing on standard output.
            with suppress(OSError):
                print(f"warning: {warning}", file=sys.stderr)
        else:
            self._warn(warning)

    async def _run(self, line: str) -> str:
        """Gives what went wrong, or ''."""
        try:
            process = await asyncio.create_subprocess_exec(
                *self._words,
                cwd=self._workspace.config,
                env=self._environment(),
                stdin=PIPE,
                stdout=DEVNULL,
                stderr=DEVNULL,
                start_new_session=True,
            )
        except (OSError, ValueError) as error:
            return f"could not start: {error}"
        try:
            await asyncio.wait_for(process.communicate(line.encode()), TIME_LIMIT)
        except TimeoutError:
            with suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL)
            await process.wait()
            return f"was stopped after {TIME_LIMIT} seconds"
        if process.returncode:
            return f"failed with exit code {process.returncode}"
        return ""

    def _environment(self) -> dict[str, str]:
        """An agent may have written a program into a folder of the tree that is on PATH, such as `.venv/bin`."""
        environment = without_provider_keys(self._workspace.environment)
        folders = environment.get("PATH", os.defpath).split(os.pathsep)
        trees = (str(self._workspace.root), str(self._workspace.repository))
        outside = [each for each in folders if not within_any(os.path.realpath(each), trees)]
        return {**environment, "PATH": os.pathsep.join(outside)}
