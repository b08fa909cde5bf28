"""Runs the person's own git commands as one undoable step, with their hooks and filters sealed. It needs no session.

    async with ContainedGit(workspace, "Merge topic") as git:
        result = await git.run("merge", "--ff-only", commit)
        checkpoints = await git.finish(expected=commit)

Leaving the block without `finish`, also by an error or a cancellation, takes back all that the commands did.
"""

import asyncio
import os
import shlex
import subprocess
from collections.abc import Callable, Collection, Mapping, Sequence
from contextlib import AsyncExitStack
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Self, TypeVar
from uuid import uuid4

from msgspec import Struct

from sentinel_tui.checkpoints.git_review import reviews_of
from sentinel_tui.checkpoints.history import History
from sentinel_tui.checkpoints.leases import StepLease, WriteSet
from sentinel_tui.checkpoints.records import PERSONS_EDITS, Checkpoint, CheckpointMetadata, HistoryError
from sentinel_tui.errors import SessionError
from sentinel_tui.journal.redaction import Redactor
from sentinel_tui.policy.after_check import is_guarded
from sentinel_tui.policy.calls import PERSON
from sentinel_tui.policy.hook_check import overreach_of_hooks
from sentinel_tui.policy.hosts import for_host
from sentinel_tui.repo.environment import without_provider_keys
from sentinel_tui.repo.git import git_program
from sentinel_tui.repo.protection import Protection
from sentinel_tui.sandbox import process
from sentinel_tui.sandbox.denial import Denial
from sentinel_tui.sandbox.network.connection import Connection, ConnectionAnswer, host_target
from sentinel_tui.sandbox.profile import Program, SandboxProfile
from sentinel_tui.sandbox.reaper import Reaper
from sentinel_tui.workspace.policy_loader import monitor_for
from sentinel_tui.workspace.sandbox_loader import build_sandbox
from sentinel_tui.workspace.workspace import Workspace

Result = TypeVar("Result")
TIMEOUT_SECONDS = 1800
_REDIRECTING = ("GIT_DIR", "GIT_WORK_TREE", "GIT_COMMON_DIR", "GIT_INDEX_FILE", "GIT_OBJECT_DIRECTORY")
_NO_TERMINAL = {"GIT_EDITOR": "true", "GIT_PAGER": "cat", "GIT_TERMINAL_PROMPT": "0"}


class NeedsConsent(SessionError):
    """There is no sandbox, and nothing has run. Show the message, and after a yes set `may_run_uncontained`."""


class StepRefused(SessionError):
    """A hook did what it may not, so the step was taken back."""


class GitResult(Struct, frozen=True):
    """What one command did."""

    exit_code: int
    output: str
    """Git's and the hooks', with secrets blanked. It may hold terminal escapes."""
    blocked: tuple[Denial, ...] = ()

    @property
    def ok(self) -> bool:
        return self.exit_code == 0


class ContainedGit:
    """One step in the history of `workspace`. It raises SessionError or HistoryError."""

    def __init__(
        self,
        workspace: Workspace,
        label: str,
        *,
        may_run_uncontained: bool = False,
        readable: Collection[Path] = (),
        on_output: Callable[[str], None] = lambda text: None,
    ) -> None:
        """`label` names the checkpoint. `readable` are paths outside the tree that the commands need."""
        self._workspace = workspace
        self._label = label
        self._may_run_uncontained = may_run_uncontained
        self._readable = {str(path) for path in readable}
        self._on_output = on_output
        self._monitor = monitor_for(workspace)
        locations = self._monitor.locations
        self._history = History(
            workspace.root,
            workspace.history_folder,
            exclude=(workspace.state, workspace.config),
            guarded=partial(is_guarded, locations, Protection(locations)),
        )
        self._sandbox = build_sandbox(workspace, locations)
        self._sandbox.on_connection = self._decide_connection
        self._unallowed_hosts: dict[str, None] = {}
        self._reaper = Reaper(workspace.state)
        self._redactor = Redactor(workspace.environment, workspace.root)
        self._cleanup = AsyncExitStack()
        self._environment = {name: value for name, value in workspace.environment.items() if name not in _REDIRECTING}
        self._step = f"{PERSON}/{uuid4().hex}"
        self._is_contained = False
        self._is_finished = False
        self._trace_folder: Path | None = None
        self._latest: str | None = None
        self._made: list[Checkpoint] | None = None
        self.scratch = Path()
        """A folder that the commands can read and write, for as long as the block lasts."""
        self.warnings: list[str] = []

    async def __aenter__(self) -> Self:
        async with AsyncExitStack() as cleanup:
            self._workspace.prepare()
            cleanup.push_async_callback(asyncio.to_thread, self._history.close)
            cleanup.push_async_callback(self._end_processes)
            self._environment |= _NO_TERMINAL | self._reaper.start(str(self._history.leases.stem))
            why = await self._sandbox.open(self._environment)
            self._is_contained = not why
            if why and not self._may_run_uncontained:
                raise NeedsConsent(f"Git's hooks and filters would run uncontained, with all your access. {why}")
            folder = TemporaryDirectory(dir=self._workspace.temp_folders[0], ignore_cleanup_errors=True)
            self.scratch = Path(cleanup.enter_context(folder))
            await _to_the_end(self._begin)
            self._cleanup = cleanup.pop_all()
        return self

    async def __aexit__(self, *error: object) -> None:
        async with self._cleanup:
            if not self._is_finished:
                await self.take_back()

    async def run(self, *arguments: str, variables: Mapping[str, str] = {}) -> GitResult:
        """Runs git at the top of the tree, with the person's settings. `arguments` begin with the subcommand."""
        return await self.run_text(self.command(*arguments), arguments[:1], variables)

    def command(self, *arguments: str) -> str:
        """Shell text for `run_text`."""
        return shlex.join([git_program(self._environment.get("PATH", os.defpath)), *arguments])

    async def run_text(self, text: str, signing: Sequence[str] = (), variables: Mapping[str, str] = {}) -> GitResult:
        """Runs shell text made of `command`s. Only the subcommands in `signing` can use the person's key."""
        exports = "".join(f"export {name}={shlex.quote(value)}; " for name, value in variables.items())
        if not self._is_contained:
            return await self._start(["/bin/sh", "-c", exports + text], without_provider_keys(self._environment))
        profile = SandboxProfile(
            is_sealed=True,
            readable=self._readable,
            writable={str(self.scratch)},
            programs=tuple(Program(f"git {each}", ("git", each)) for each in signing),
            writes_git=True,
            guards_gates=True,
        )
        sandboxed = await self._sandbox.enter(exports + text, self._workspace.root, profile, self._trace_folder)
        result = GitResult(1, "")
        try:
            result = await self._start(sandboxed.argv, sandboxed.environment, sandboxed.popen)
        finally:
            left = await self._sandbox.leave(sandboxed, result.output, ok=result.ok)
        self.warnings += left.warnings
        hosts, self._unallowed_hosts = self._unallowed_hosts, {}
        output = result.output
        if not result.ok:
            for host in hosts:
                output += f"\nA hook wanted to reach {host}. To let it: sentinel ledger add --host {shlex.quote(host)}"
        return GitResult(result.exit_code, self._redactor.in_text(output), tuple(left.blocked))

    async def finish(self, expected: str = "") -> list[Checkpoint]:
        """Ends the step and judges it. `expected` is the id of the commit or tree that the person agreed to.

        A gated or protected file may become what it is there. Any other change to one raises StepRefused.
        """
        made = await self._end()
        root = self._workspace.root
        reasons = await _to_the_end(
            lambda: overreach_of_hooks(self._monitor, made, reviews_of(self._history, root, made), expected)
        )
        if reasons:
            await self.take_back()
            raise StepRefused(f"All was taken back, since a hook or filter went too far. {' '.join(reasons[:5])}")
        self._is_finished = True
        return made

    async def take_back(self) -> None:
        """Ends the step and undoes it."""
        self._is_finished = True
        ids = [each.id for each in await self._end()]

        def undo() -> None:
            plan = self._history.plan_undo(ids, CheckpointMetadata("undo", is_automatic=True))
            if plan.conflicts or not plan.is_empty:
                self._history.apply(plan)

        try:
            if ids:
                await _to_the_end(undo)
        except HistoryError as error:
            raise SessionError(f"Checkpoint {ids[-1][:7]} has to be undone, and that failed. {error}") from error

    async def _decide_connection(self, connection: Connection) -> ConnectionAnswer:
        """A hook gets the hosts that the ledger gives to every program."""
        hosts, target = self._monitor.host_rules(), host_target(connection.host, connection.port)
        if hosts.denial_of(connection.host, connection.port) or self._monitor.problems():
            return ConnectionAnswer(is_allowed=False, reason="A deny rule may cover it.")
        if hosts.why_held(for_host(target, "", ""), needs_port=connection.is_local):
            return ConnectionAnswer(is_allowed=True, local_addresses=hosts.local_addresses(connection.port, ""))
        self._unallowed_hosts[target] = None
        return ConnectionAnswer(is_allowed=False, reason="No rule allows it.")

    def _begin(self) -> None:
        self._history.take(PERSONS_EDITS, scan=True)
        is_traced = self._sandbox.is_tracing
        label = self._redactor.in_text(self._label)
        note = CheckpointMetadata("step", label, PERSON, step=self._step, is_wide=not is_traced)
        reach = WriteSet(is_anywhere=True, git="does", git_is_watched=True, doubts_remotes=True)
        self._latest = self._history.log(1)[-1].id
        lease = self._history.begin_step(StepLease(note, reach, trace=uuid4().hex if is_traced else ""))
        if is_traced:
            self._trace_folder = self._history.leases.trace_folder(lease)

    async def _end(self) -> list[Checkpoint]:
        """A hook's background job is ended first, so that nothing is written after the step is judged."""
        if self._made is None:
            await self._end_processes()
            await _to_the_end(lambda: self._history.end_step(self._step, scan=True))
            new = await _to_the_end(lambda: self._history.log(after=self._latest))
            self._made = [each for each in new if each.note.step == self._step]
        return self._made

    async def _end_processes(self) -> None:
        await self._sandbox.close()
        await asyncio.to_thread(self._reaper.close)

    async def _start(
        self, argv: Sequence[str], environment: Mapping[str, str], popen: process.Popen = subprocess.Popen
    ) -> GitResult:
        ran = await process.run(
            argv,
            cwd=self._workspace.root,
            environment=environment,
            timeout=TIMEOUT_SECONDS,
            on_output=lambda text: self._on_output(self._redactor.in_text(text)),
            popen=popen,
        )
        if ran.exit_code is None:
            raise SessionError(f"git and its hooks were stopped after {TIMEOUT_SECONDS // 60} minutes.")
        return GitResult(ran.exit_code, self._redactor.in_text(ran.output))


async def _to_the_end(job: Callable[[], Result]) -> Result:
    """Runs a job on another thread. A cancellation takes effect only once it is done."""
    running = asyncio.ensure_future(asyncio.to_thread(job))
    try:
        return await asyncio.shield(running)
    except asyncio.CancelledError:
        await asyncio.wait([running])
        raise
