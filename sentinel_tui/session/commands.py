"""Where a session's commands run: in its sandbox if it has one, and always so that they end with the session."""

import asyncio
import subprocess
from collections.abc import Callable, Mapping
from functools import cached_property

from sentinel_tui.agents.bash import find_bash
from sentinel_tui.policy.levels import AskLevel, level_in_force
from sentinel_tui.repo.environment import COMMAND_MARK, without_provider_keys
from sentinel_tui.repo.paths import Locations
from sentinel_tui.sandbox import process
from sentinel_tui.sandbox.backend_names import BackendName
from sentinel_tui.sandbox.reaper import Reaper
from sentinel_tui.session.step import Step
from sentinel_tui.workspace.config import Config
from sentinel_tui.workspace.sandbox_loader import build_sandbox
from sentinel_tui.workspace.workspace import Workspace

JOB_LOOKS, JOB_LOOK_SECONDS = 10, 0.03


class CommandRunner:
    """Owns the sandbox and the reaper."""

    def __init__(
        self,
        workspace: Workspace,
        locations: Locations,
        config: Config,
        *,
        heartbeat: str,
        why_no_sandbox: str,
        wanted_level: AskLevel | None,
        backend: BackendName | None,
    ) -> None:
        """With `why_no_sandbox`, none is tried. The reaper records in `heartbeat` until when commands lived."""
        self._workspace = workspace
        self._heartbeat = heartbeat
        self._wanted_level = wanted_level
        self._wants_sandbox = not why_no_sandbox
        self._has_sandbox = False
        self._expects_commands = False
        self._has_tried = asyncio.Event()
        self.reaper = Reaper(workspace.state)
        self.sandbox = build_sandbox(workspace, locations, backend, config)
        self.why_no_sandbox = why_no_sandbox
        """Why commands run uncontained, or ''. It is final once `open` has returned."""

    @cached_property
    def environment(self) -> Mapping[str, str]:
        """For all that the session starts. It marks processes for the reaper, which its first use starts."""
        environment = {**self._workspace.environment, **self.reaper.start(self._heartbeat)}
        if self.why_no_sandbox and "SENTINEL_PORT" in environment:
            # With no sandbox, all worktrees share the machine's ports.
            environment["PORT"] = environment["SENTINEL_PORT"]
        return environment

    async def open(self) -> None:
        try:
            environment = self.environment
            if self._wants_sandbox:
                self.why_no_sandbox = await self.sandbox.open(environment)
                self._has_sandbox = not self.why_no_sandbox
                if self._expects_commands:
                    self.expect_commands()
        finally:
            self._has_tried.set()

    def expect_commands(self) -> None:
        """Gets the seal ready while the model thinks. An idle session does not, as it would take the cache layer."""
        self._expects_commands = True
        if self._has_sandbox and self.level == "irreversible":
            self.sandbox.prepare_seal()

    async def has_sandbox(self) -> bool:
        """Waits until that is known."""
        await self._has_tried.wait()
        return self._has_sandbox

    @property
    def level(self) -> AskLevel:
        """The level in force. It is final once `open` has returned."""
        return level_in_force(self._wanted_level, can_hold=self._has_sandbox and not self.sandbox.why_asks_more)

    async def has_unchecked_job(self, step: Step) -> bool:
        """Whether an untraced command, which may have run unasked, has left a process that is not about to end."""
        if not step.sandboxed or self.sandbox.is_tracing or self.level != "irreversible":
            return False
        for _ in range(JOB_LOOKS):
            if not await asyncio.to_thread(self.sandbox.has_process, step.mark):
                return False
            await asyncio.sleep(JOB_LOOK_SECONDS)
        return True

    async def end_job(self, step: Step) -> None:
        from sentinel_tui.sandbox.command_processes import CommandProcesses  # psutil would hold up the first frame.

        await asyncio.to_thread(CommandProcesses(step.mark, self.reaper, is_contained=True).end)

    def host_ports(self) -> frozenset[int]:
        return frozenset(self.sandbox.host_ports())

    async def run(
        self, step: Step, *, timeout: float, on_output: Callable[[str], None], redact: Callable[[str, bool], str]
    ) -> process.Ran:
        popen: process.Popen = subprocess.Popen
        if step.sandboxed:
            argv, environment, popen = step.sandboxed.argv, step.sandboxed.environment, step.sandboxed.popen
        else:
            # With -p, bash reads no start-up file and takes no functions or options from the environment.
            argv = [find_bash(self.environment), "-p", "-c", step.command]
            environment = {**without_provider_keys(self.environment, step.verdict.secrets), COMMAND_MARK: step.mark}
        return await process.run(
            argv,
            cwd=step.cwd,
            environment=environment,
            timeout=timeout,
            on_output=on_output,
            redact=redact,
            popen=popen,
            is_paused=lambda: step.open_cards > 0,
            on_late_output=step.keep_late_output,
        )

    async def close(self) -> None:
        await self.sandbox.close()
        await asyncio.to_thread(self.reaper.close)
