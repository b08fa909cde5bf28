"""A sandbox whose back end has started: prepares each command, and cleans up after it.

Planning mounts, backing up git folders and cleaning up all block, and all share the same state. So they run on one
worker thread, in the order asked. Only the network lives on the event loop.
"""

import asyncio
import subprocess
from collections.abc import Callable, Collection, Mapping
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path
from typing import NamedTuple, TypeVar
from uuid import uuid4

from sentinel_tui.repo.git import git_folders
from sentinel_tui.repo.paths import Locations
from sentinel_tui.sandbox import hidden_history
from sentinel_tui.sandbox.backend import Backend, Launch, Seal
from sentinel_tui.sandbox.broker.server import Broker, runs_git
from sentinel_tui.sandbox.command import SandboxedCommand, SandboxResult
from sentinel_tui.sandbox.command_variables import CommandVariables
from sentinel_tui.sandbox.copies import left_out_of_copies
from sentinel_tui.sandbox.diagnosis import Confinement, diagnose, kept_apart, losses_prevented, reads_prevented
from sentinel_tui.sandbox.env_covers import EnvCover, cover_env_files
from sentinel_tui.sandbox.git_exclusions import GitExclusions
from sentinel_tui.sandbox.git_support import NAMES_GIT, GitSupport
from sentinel_tui.sandbox.gitdirs import disarm, with_submodules
from sentinel_tui.sandbox.held_installs import HeldInstalls
from sentinel_tui.sandbox.launcher import has_started
from sentinel_tui.sandbox.mount_plan import MountPlanner
from sentinel_tui.sandbox.mount_table import MountTable
from sentinel_tui.sandbox.network.connection import LOCALHOST
from sentinel_tui.sandbox.network.uv_logins import Logins, UvLogins
from sentinel_tui.sandbox.network.variables import preload_file, preload_variable
from sentinel_tui.sandbox.paused_git import Line, disarm_paused, risky_lines
from sentinel_tui.sandbox.profile import SandboxProfile
from sentinel_tui.sandbox.session_tmp import SessionTmp
from sentinel_tui.sandbox.traced_denials import worth_reporting
from sentinel_tui.sandbox.tracer.client import TracedStart, Tracer
from sentinel_tui.sandbox.untraced_temp import UntracedTemp
from sentinel_tui.sandbox.write_rules import MAX_SAVED_BYTES, WriteRules

SWEEP_SECONDS = 0.05
START_POLLS = 500
START_POLL_SECONDS = 0.02
QUIET_SWEEPS = 20
"""So many in a row must find the sandbox empty, since one look can miss a process that forks and exits."""
TRACER_DIED = "The write tracer stopped, so all running commands were ended. What they had written can be undone."
T = TypeVar("T")


class _Running(NamedTuple):
    """A command between `enter` and `leave`."""

    command: str
    profile: SandboxProfile
    confinement: Confinement
    rules: WriteRules | None
    """None for a command that is not traced."""
    hidden_in_history: list[str]
    logins: Logins


class OpenSandbox:
    """Owns the back end and the temporary folder, until `close`."""

    def __init__(
        self,
        locations: Locations,
        environment: Mapping[str, str],
        make_backend: Callable[[Tracer], Backend],
        session_tmp: SessionTmp,
        git: GitSupport,
        planner: MountPlanner,
        make_seal: Callable[[Backend], Seal],
    ) -> None:
        self.has_overlays = True
        """Whether unapproved code gets tool caches of its own. That takes bubblewrap 0.11 and Linux 5.11."""
        self.is_tracing = False
        self.is_testing = True
        """Until the self-test is over."""
        self.holds_env_files = False
        self.tracer = Tracer(session_tmp.folder, on_death=self._on_tracer_death)
        self.backend = make_backend(self.tracer)
        self.lineage, self.network = self.backend.lineage, self.backend.network
        self.broker = Broker(
            locations=locations,
            environment=environment,
            folder=session_tmp.folder,
            inside=self.backend.inside(session_tmp.folder / "broker", "git-broker"),
            git=git,
            lineage=self.lineage,
        )
        self._locations = locations
        self._environment = environment
        self.session_tmp = session_tmp
        self._git = git
        self._planner = planner
        self._make_seal = make_seal
        self._seal: Seal | None = None
        self._has_prepared_seal = False
        self._untraced_temp = UntracedTemp(locations.temp)
        self.written_by_tools: list[str] = []
        """The paths that the agent's file tools have written since the last sealed command."""
        self._history = hidden_history.HiddenHistory(locations, environment, session_tmp.folder)
        self._exclusions = GitExclusions(git, planner, session_tmp.folder)
        self._uv_logins = UvLogins(locations, environment, session_tmp.folder)
        self.installs = HeldInstalls(self.tracer, self.lineage)
        self._worker = ThreadPoolExecutor(max_workers=1, thread_name_prefix="sandbox")
        self._sweeper: asyncio.Task[None] | None = None
        self._is_closed = False
        self._running: dict[str, _Running] = {}
        self._env_covers: dict[str, list[EnvCover]] = {}
        self._repositories: set[str] = set()
        self._paused: dict[str, set[Line]] = {}
        """For each sealed command, what a paused rebase of the person's would already have run before it."""
        self._warnings: list[str] = []

    async def enter(
        self,
        command: str,
        cwd: Path,
        profile: SandboxProfile,
        changed: Collection[str],
        trace_folder: Path | None,
        room: int,
    ) -> SandboxedCommand:
        """Prepares a command. `changed` are the absolute paths that have changed since the last call."""
        mark = uuid4().hex
        try:
            sandboxed = await self._in_worker(
                partial(self._prepare, mark, command, cwd, profile, changed, trace_folder, room)
            )
            self.broker.listen()
            if not self._is_closed and (self._sweeper is None or self._sweeper.done()):
                self._sweeper = asyncio.create_task(self._keep_sweeping())
            running = self._running.get(mark)  # It is gone if the sandbox has closed meanwhile.
            if running:
                await self.network.begin(mark, profile, running.logins, is_traced=running.rules is not None)
        except BaseException:
            # The caller never learns the mark, so it cannot call `leave`.
            self.network.end(mark)
            if not self._is_closed:
                self._worker.submit(self._release, mark)
            raise
        return sandboxed

    def prepare_seal(self) -> None:
        """Starts what the first sealed command would wait for. If it fails, that command tries again and says why."""
        if not self._has_prepared_seal:
            self._has_prepared_seal = True
            self._worker.submit(lambda: self._ready_seal().table())

    def why_too_many_mounts(self) -> str:
        return self._planner.untraced.why_too_many()

    async def wait_for_start(self, mark: str) -> None:
        """Returns once another program's shell has started the command, or has had time enough to."""
        for _ in range(START_POLLS):
            if has_started(self.session_tmp.folder / mark):
                return
            await asyncio.sleep(START_POLL_SECONDS)

    async def leave(self, mark: str, output: str, *, ok: bool) -> SandboxResult:
        """Cleans up after a command, and works out what it was denied."""
        answered = self.network.end(mark)
        result = await self._in_worker(partial(self._finish, mark, output, ok=ok))
        result.blocked = [denial for denial in result.blocked if denial not in answered]
        return result

    async def inspect_new_repositories(self, changed: Collection[str]) -> list[str]:
        """Sets aside the hooks and unsafe settings of repositories that a command made. Returns warnings."""
        return await self._in_worker(partial(self._disarm_new_repositories, changed))

    async def close(self) -> None:
        """Ends every process inside, and cleans up after the commands that were still running."""
        self._is_closed = True
        if self._sweeper:
            self._sweeper.cancel()
        try:
            await self.network.close()
            await self._in_worker(self._shut_down)
        finally:
            await self.broker.close()
            self._worker.shutdown(wait=False)

    async def _in_worker(self, work: Callable[[], T]) -> T:
        """The work is done even if the caller is cancelled, so that no clean-up is skipped."""
        return await asyncio.shield(asyncio.wrap_future(self._worker.submit(work)))

    async def _keep_sweeping(self) -> None:
        """A command's background children outlive it, so this ends only once they have ended too."""
        quiet = 0
        while quiet < QUIET_SWEEPS:
            await asyncio.sleep(SWEEP_SECONDS)
            if await self._in_worker(self._sweep):
                quiet += 1
            else:
                quiet = 0

    def _on_tracer_death(self) -> None:
        """Runs on the tracer's thread."""
        self._warnings.append(TRACER_DIED)
        self.backend.end_processes()

    # All that follows runs on the worker thread.

    def _is_idle(self) -> bool:
        return not self._running and self.backend.is_empty()

    def _sweep(self) -> bool:
        """Returns whether nothing was running in the sandbox."""
        was_idle = self._is_idle()
        self._warnings.extend(self._planner.guard.sweep(is_idle=not self._running))
        return was_idle

    def _prepare(
        self,
        mark: str,
        command: str,
        cwd: Path,
        profile: SandboxProfile,
        changed: Collection[str],
        trace_folder: Path | None,
        room: int,
    ) -> SandboxedCommand:
        is_traced = self.is_tracing and trace_folder is not None
        self._refresh(changed)
        seal = self._ready_seal() if profile.is_sealed else None
        mounts = self._planner.mounts(
            command,
            profile,
            mark,
            self.backend.host_sockets(),
            is_traced=is_traced,
            sealed=self._sealed_table(seal, mark, is_traced=is_traced) if seal else None,
            log=trace_folder,
        )
        hidden_in_history = self._history.hide(mounts, profile, self._repositories)
        covers = self._cover_env_files(mark, profile, mounts)
        self.session_tmp.is_stale |= profile.network
        if profile.is_strict and not seal:
            mounts.overlays = self.session_tmp.overlays(
                self._planner.caches(), is_idle=self._is_idle(), can_overlay=self.has_overlays
            )
        self.lineage.begin(mark, profile.programs, lambda path: mounts.access(path) == "read")
        excludes_file = self._exclude_secrets(mark, command, profile, mounts)
        variables = CommandVariables(self._environment, profile, mark)
        limits = ""
        if seal:
            limits = seal.start(mounts, str(cwd))
            variables.add_seal(seal.variables)
            self._paused[mark] = risky_lines(self._git_folders())
        logins = self._connect_proxy(mark, profile, str(cwd), mounts, variables)
        variables.add_git_settings(
            is_traced=is_traced, hides_history=bool(hidden_in_history), excludes_file=excludes_file
        )
        self._connect_broker(mark, profile, mounts, variables)
        traced: TracedStart | None = None
        rules: WriteRules | None = None
        if is_traced and trace_folder:
            rules = self._write_rules(profile, mounts, covers, seal, room)
            traced = self.tracer.watch(mark, rules, trace_folder)
        argv, shell_text = self.backend.launcher(
            Launch(mark, command, str(cwd), profile, mounts, variables.kept, variables.added, limits, traced)
        )
        confinement = Confinement(
            mounts=mounts,
            cwd=str(cwd),
            home=self._locations.home,
            network=profile.network,
            ports=profile.host_ports,
            dropped=self._environment.keys() - variables.kept.keys(),
        )
        self._running[mark] = _Running(command, profile, confinement, rules, hidden_in_history, logins)
        return SandboxedCommand(
            argv=list(argv),
            environment=variables.merged(),
            shell_text=shell_text,
            mark=mark,
            mounts=mounts,
            popen=traced.popen if traced else subprocess.Popen,
            env_covers=covers,
        )

    def _refresh(self, changed: Collection[str]) -> None:
        """Takes in what has changed since the last command, and restarts what has died."""
        self._planner.path_index.refresh(changed)
        self._planner.worktrees.refresh(changed)
        # A tracer that has died takes the namespaces with it, so it is started again first.
        if self.is_tracing and (why := self.tracer.start()):
            raise OSError(f"writes cannot be traced: {why}")
        self.backend.revive()
        self._repositories = set(self._planner.path_index.all("repositories"))

    def _cover_env_files(self, mark: str, profile: SandboxProfile, mounts: MountTable) -> list[EnvCover]:
        covers = self._env_covers[mark] = []
        if self.holds_env_files and self.backend.covers_files:
            covers += cover_env_files(mounts, profile, self._locations.root, self.session_tmp.folder, mark)
        for cover in covers:
            cover.on_reveal = partial(self.tracer.reveal, mark, cover.path)
        return covers

    def _exclude_secrets(self, mark: str, command: str, profile: SandboxProfile, mounts: MountTable) -> str:
        """Returns the file for `core.excludesFile`, or '' if the command needs none."""
        self._repositories -= profile.removed_git_folders
        removes_git = f"{self._locations.root}/.git" in profile.removed_git_folders
        needs_file = profile.writes_git and profile.makes_repository
        if not removes_git and (profile.may_write_git or NAMES_GIT.search(command)):
            self._exclusions.mark_tracked(mounts, profile, mark)
            if self.backend.covers_files:
                self._exclusions.cover_exclude_files(mounts, profile, mark)
            else:
                needs_file = True
        if not needs_file:
            return ""
        return self._share(mounts, self._exclusions.excludes_file(mounts, profile, mark), "git-exclusions")

    def _connect_proxy(
        self, mark: str, profile: SandboxProfile, cwd: str, mounts: MountTable, variables: CommandVariables
    ) -> Logins:
        added = self.network.variables(mark, profile, variables.merged())
        if not added:
            return Logins()
        logins = self._uv_logins.for_command(profile, cwd)
        if logins.tls:
            added["SSL_CERT_FILE"] = self._share(mounts, logins.tls.bundle, ".trusted.crt")
        if profile.proxies_loopback or any(each.host == LOCALHOST for each in logins.indexes):
            added |= {"no_proxy": "", "NO_PROXY": ""}
        preload = self._share(mounts, preload_file(self.session_tmp.folder), ".proxy.cjs")
        variables.added.update(added | preload_variable(preload, variables.merged()))
        return logins

    def _connect_broker(
        self, mark: str, profile: SandboxProfile, mounts: MountTable, variables: CommandVariables
    ) -> None:
        if runs_git(profile):
            variables.kept.pop("GIT_SSH_COMMAND", None)  # The broker runs it on the host.
            variables.added.update(self.broker.begin(mark, profile, mounts, variables.merged()))

    def _share(self, mounts: MountTable, path: Path, name: str) -> str:
        """Returns where the command finds a file of the session's folder."""
        inside = self.backend.inside(path, name)
        mounts.shared[inside] = str(path)
        return inside

    def _write_rules(
        self, profile: SandboxProfile, mounts: MountTable, covers: list[EnvCover], seal: Seal | None, room: int
    ) -> WriteRules:
        rules = self._planner.write_rules(profile, mounts)
        rules.covered = frozenset(cover.path for cover in covers)
        rules.max_saved_bytes = min(room, MAX_SAVED_BYTES)
        if seal:
            seal.restrict(rules, mounts)
        return rules

    def _ready_seal(self) -> Seal:
        if self._seal is None:
            self._seal = self._make_seal(self.backend)
        if not self.is_testing:
            self._seal.begin_use()
        while self.written_by_tools:
            self._seal.temp.share(self.written_by_tools.pop())
        return self._seal

    def _sealed_table(self, seal: Seal, mark: str, *, is_traced: bool) -> MountTable:
        if is_traced:
            return seal.table()
        if not self.is_testing:  # It makes no temp file, so what appears meanwhile is another program's.
            self._untraced_temp.begin(seal.temp.ownership, mark)
        return self._untraced_temp.guard(seal.temp.ownership, seal.table())

    def _finish(self, mark: str, output: str, *, ok: bool) -> SandboxResult:
        running = self._running.pop(mark, None)
        if running is None:
            return SandboxResult()
        output = self.backend.in_known_words(output, running.confinement.mounts)
        if not ok:
            blocked = diagnose(output, running.confinement, self.network.host_ports)
        elif not running.rules:
            blocked = losses_prevented(output, running.confinement) + reads_prevented(output, running.confinement)
        else:
            blocked = reads_prevented(output, running.confinement)
        if running.rules:
            blocked = worth_reporting(self.tracer.flush(mark), blocked, running.rules, output, ok=ok)
        blocked += hidden_history.denied_history(output, running.hidden_in_history)
        warnings, self._warnings = self._warnings, []
        warnings += self._planner.guard.sweep()
        notes = []
        if self._seal:
            stopped = self._seal.limits_passed("" if ok else output, self._running)
            warnings += stopped
            notes = stopped + self._seal.take_notes()
        if not blocked and not ok and "private_loopback" not in self.backend.features:
            notes += kept_apart(output)
        warnings += self._release(mark)
        if running.profile.writes_git and not running.rules:
            self._git.keep_upstream(running.command, output, self.session_tmp.folder)
        lacking = left_out_of_copies(running.profile, self._locations.root)
        lacking += self._exclusions.passed_over(running.command, running.confinement.mounts, running.profile)
        return SandboxResult(blocked, warnings + lacking, notes + lacking)

    def _release(self, mark: str) -> list[str]:
        """Takes away all that was set up for one command. Returns warnings."""
        self._running.pop(mark, None)
        for cover in self._env_covers.pop(mark, ()):
            cover.close()
        self.backend.release(mark)
        self.lineage.end(mark)
        self.broker.end(mark)
        self.tracer.flush(mark)
        warnings = self._planner.finish(mark)
        if mark in self._paused:
            warnings += disarm_paused(self._git_folders(), self._paused.pop(mark))
        self._git.unmark(mark)
        if self._seal:
            self._untraced_temp.claim_new(self._seal.temp.ownership, mark)
        if self._seal and self._is_idle():
            self._seal.tidy()
        return warnings

    def _git_folders(self) -> list[str]:
        """Those of the tree's repository, of nested ones and of their submodules."""
        tops = {
            *git_folders(f"{self._locations.root}/.git"),
            *(top for each in self._repositories for top in git_folders(each)),
        }
        return [folder for top in tops for folder in with_submodules(top)]

    def _shut_down(self) -> None:
        self.backend.close()
        self.tracer.close()
        self._planner.guard.sweep(is_idle=not self._running)
        for mark in list(self._running):
            self._release(mark)
        if self._seal:
            self._seal.close()
        self.session_tmp.close()

    def _disarm_new_repositories(self, changed: Collection[str]) -> list[str]:
        path_index = self._planner.path_index
        path_index.refresh({*changed, *self.tracer.take_new_repositories()})
        self._planner.worktrees.refresh(changed)
        new = set(path_index.all("repositories")) - self._repositories
        self._repositories |= new
        if not new:
            return []
        template = self._git.users_path("init.templateDir")
        return [warning for entry in sorted(new) for warning in disarm(entry, self._locations.root, template)]
