"""Puts a command in the sandbox, with the room that the monitor gave it."""

import asyncio
import os
import subprocess
from collections.abc import Callable, Mapping
from contextlib import suppress
from pathlib import Path
from uuid import uuid4

from msgspec import Struct

from sentinel_tui.checkpoints.records import Checkpoint
from sentinel_tui.policy.sandbox_access import SandboxProfile
from sentinel_tui.repo.classify import SELF_IGNORING
from sentinel_tui.repo.environment import COMMAND_MARK, without_secrets
from sentinel_tui.repo.git import GitError, git_folders
from sentinel_tui.repo.paths import Locations, within
from sentinel_tui.sandbox.denial import Denial
from sentinel_tui.sandbox.diagnosis import Confinement, diagnose, losses_prevented
from sentinel_tui.sandbox.git_support import GitSupport, exclusions
from sentinel_tui.sandbox.gitdirs import disarm
from sentinel_tui.sandbox.launcher import write_launcher
from sentinel_tui.sandbox.mount_plan import MountPlanner
from sentinel_tui.sandbox.mount_table import MountTable, Option
from sentinel_tui.sandbox.namespaces import TIMEOUT_SECONDS, Namespaces, NoSandbox, explain, find_program
from sentinel_tui.sandbox.placeholders import Placeholders
from sentinel_tui.sandbox.port_forward import PortForwards
from sentinel_tui.sandbox.session_tmp import SessionTmp
from sentinel_tui.sandbox.sockets import HostSockets, listening_ports
from sentinel_tui.session.write_set import NAMES_GIT
from sentinel_tui.workspace.workspace import Workspace

SWEEP_SECONDS = 0.05
QUIET_SWEEPS = 20
"""So many in a row must find the sandbox empty, since one look can miss a process that forks and exits."""


class SandboxedCommand(Struct):
    argv: list[str]
    environment: Mapping[str, str]
    shell_text: str
    """The same, for an agent that runs commands in a shell of its own. A `cd` inside carries over to that shell."""
    mark: str
    mounts: MountTable


class SandboxResult(Struct):
    blocked: list[Denial] = []
    warnings: list[str] = []
    """For the person: what the command left behind that had to be taken away."""


class Sandbox:
    def __init__(self, workspace: Workspace, locations: Locations) -> None:
        self._workspace = workspace
        self._locations = locations
        self.root = locations.root
        self._session_tmp: SessionTmp | None = None
        self.has_overlays = False
        """Whether unapproved code gets tool caches of its own. That takes bubblewrap 0.11 and Linux 5.11."""
        self._namespaces: Namespaces | None = None
        self._sweeper: asyncio.Task[None] | None = None
        self._running: dict[str, tuple[str, SandboxProfile, Confinement]] = {}
        self._changed: set[str] = set()
        self._repositories: set[str] = set()
        self._warnings: list[str] = []
        self.on_placeholder: Callable[[str], None] = lambda path: None
        """Hears of each, so that something can take it away if Sentinel is killed."""

    async def open(self, environment: Mapping[str, str]) -> str:
        """Returns '' once the sandbox holds, or else why there is none and how to get one."""
        await self.close()
        self._environment = environment
        try:
            await asyncio.to_thread(self._build)
            self.has_overlays = True
            if await self._probe(SandboxProfile(is_strict=True)):
                self.has_overlays = False
                if failure := await self._probe(SandboxProfile()):
                    raise explain(failure)
        except (NoSandbox, GitError, OSError, subprocess.TimeoutExpired) as error:
            await self.close()
            if isinstance(error, NoSandbox):
                return str(error)
            return f"The sandbox could not be set up: {error}."
        return ""

    async def enter(self, command: str, cwd: Path, profile: SandboxProfile) -> SandboxedCommand:
        if (namespaces := self._namespaces) is None or (session_tmp := self._session_tmp) is None:
            raise NoSandbox("The sandbox is not open.")
        namespaces.revive()
        mark = uuid4().hex
        changed, self._changed = self._changed, set()
        self._mount_planner.path_index.refresh(changed)
        self._repositories = set(self._mount_planner.path_index.all("repositories"))
        mounts = self._mount_planner.mounts(command, profile, mark, self._sockets.paths(namespaces.pid))
        session_tmp.is_stale |= profile.network
        if profile.is_strict and self.has_overlays:
            mounts.overlays = session_tmp.overlays(
                self._mount_planner.caches(), is_idle=not self._running and namespaces.is_empty()
            )
        entrance = namespaces.entrance(mounts, str(cwd), network=profile.network)
        if profile.writes_git or NAMES_GIT.search(command):
            entrance += self._keep_secrets_from_git(mounts, mark, session_tmp.folder)
        kept = without_secrets(self._environment, profile.revealed, network=profile.network)
        added = {COMMAND_MARK: mark, **(_without_tracking(kept) if profile.writes_git else {})}
        shell = namespaces.shell(network=profile.network)
        argv, text = write_launcher(session_tmp.folder / mark, entrance, shell, command, kept, added)
        dropped = self._environment.keys() - kept.keys()
        held = Confinement(mounts, str(cwd), self._locations.home, profile.network, profile.host_ports, dropped)
        self._running[mark] = command, profile, held
        if self._sweeper is None or self._sweeper.done():
            self._sweeper = asyncio.create_task(self._keep_sweeping(namespaces))
        await self._port_forwards.open(mark, profile.host_ports, from_host=profile.network)
        return SandboxedCommand(argv, {**kept, **added}, text, mark, mounts)

    async def leave(self, sandboxed: SandboxedCommand, output: str, *, ok: bool) -> SandboxResult:
        if self._namespaces is None or self._session_tmp is None or sandboxed.mark not in self._running:
            return SandboxResult()
        command, profile, held = self._running.pop(sandboxed.mark)
        warnings, self._warnings = [*self._warnings, *self._mount_planner.guard.sweep()], []
        if ok:
            blocked = losses_prevented(output, held)
        else:
            blocked = diagnose(output, held, self._namespaces.pid)
        warnings += self._mount_planner.finish(sandboxed.mark)
        self._release(sandboxed.mark)
        if profile.writes_git:
            self._git.keep_upstream(command, output, self._session_tmp.folder)
        return SandboxResult(blocked, warnings)

    def is_empty(self) -> bool:
        return self._namespaces is None or self._namespaces.is_empty()

    def host_ports(self) -> set[int]:
        """Those that the host serves and the session does not."""
        if self._namespaces:
            return listening_ports("self") - listening_ports(self._namespaces.pid)
        return set()

    def inspect_new_repositories(self) -> list[str]:
        """Call it after a contained command's checkpoint. Returns warnings."""
        if self._namespaces is None:
            return []
        path_index = self._mount_planner.path_index
        changed, self._changed = self._changed, set()
        path_index.refresh(changed)
        new = set(path_index.all("repositories")) - self._repositories
        self._repositories |= new
        return [warning for entry in sorted(new) for warning in disarm(entry, self._locations.root)]

    def noticed(self, checkpoint: Checkpoint) -> None:
        """Keeps the survey of the tree's secrets and protected files current."""
        self._changed.update(f"{self._locations.root}/{change.path}" for change in checkpoint.changes)

    async def close(self) -> None:
        if self._sweeper:
            self._sweeper.cancel()
            self._sweeper = None
        namespaces, self._namespaces = self._namespaces, None
        if namespaces:
            await asyncio.to_thread(namespaces.close)
            self._mount_planner.guard.sweep(is_idle=not self._running)
            for mark in self._running:
                self._mount_planner.finish(mark)
            for mark in (*self._running, ""):
                self._release(mark)
            self._running.clear()
        session_tmp, self._session_tmp = self._session_tmp, None
        if session_tmp:
            await asyncio.to_thread(session_tmp.close)

    def _build(self) -> None:
        locations, environment = self._locations, self._environment

        def find(name: str) -> str | None:
            writable = (locations.root, *locations.temp, f"{locations.home}/.cache")
            return find_program(
                name, environment.get("PATH", ""), lambda path: not any(within(path, top) for top in writable)
            )

        namespaces = Namespaces(find)
        try:
            self._session_tmp = SessionTmp(self._workspace.state / "sandbox")
            record = self._session_tmp.folder.with_name(f"{self._workspace.history_folder.name}.marked")
            self._git = GitSupport(locations.root, locations.home, environment, record)
            self._mount_planner = MountPlanner(locations, environment, self._git, Placeholders(self.on_placeholder))
            self._sockets = HostSockets()
            self._port_forwards = PortForwards(namespaces)
        except BaseException:
            namespaces.close()
            raise
        self._namespaces = namespaces

    async def _probe(self, profile: SandboxProfile) -> str:
        """Returns what went wrong."""
        sandboxed = await self.enter("true", self._workspace.root, profile)
        ran = await asyncio.to_thread(
            subprocess.run,
            sandboxed.argv,
            env=sandboxed.environment,
            input=b"",
            capture_output=True,
            timeout=TIMEOUT_SECONDS,
        )
        await self.leave(sandboxed, "", ok=True)
        if not ran.returncode:
            return ""
        return ran.stderr.decode(errors="replace") + "\n"

    async def _keep_sweeping(self, namespaces: Namespaces) -> None:
        """A command's background children outlive it, so this ends only once they have ended too."""
        quiet = 0
        while quiet < QUIET_SWEEPS:
            await asyncio.sleep(SWEEP_SECONDS)
            quiet = quiet + 1 if not self._running and namespaces.is_empty() else 0
            self._warnings += self._mount_planner.guard.sweep(is_idle=not self._running)

    def _release(self, mark: str) -> None:
        self._port_forwards.close(mark)
        self._git.unmark(mark)
        for folder in self._mount_planner.placeholders.release(mark):
            # These tools write the file only into a folder that they made themselves.
            if os.path.basename(folder) in SELF_IGNORING:
                with suppress(OSError), open(f"{folder}/.gitignore", "x") as file:
                    file.write("*\n")

    def _keep_secrets_from_git(self, mounts: MountTable, mark: str, session_tmp: Path) -> list[Option]:
        path_index, options = self._mount_planner.path_index, []
        masked = [path for path in path_index.all("secrets") if mounts.access(path) == "hidden"]
        self._git.mark(masked, mark)
        for number, entry in enumerate(path_index.all("repositories")):
            top = os.path.dirname(entry)
            inside = [path for path in masked if within(path, top)]
            if inside:
                for folder in git_folders(entry)[-1:]:
                    if os.path.realpath(file := f"{folder}/info/exclude") == file and mounts.access(file) != "hidden":
                        self._mount_planner.placeholders.make(file, mark, is_file=True)
                        with suppress(OSError):
                            if os.path.isfile(file):
                                (copy := session_tmp / f"{mark}.{number}").write_bytes(exclusions(file, top, inside))
                                options.append(Option(["--ro-bind", str(copy), file]))
        return options


def _without_tracking(environment: Mapping[str, str]) -> dict[str, str]:
    """A checkout fails when it cannot record an upstream, so Sentinel records that afterwards."""
    count = environment.get("GIT_CONFIG_COUNT", "")
    at = 0
    if count.isdecimal():
        at = int(count)
    return {
        "GIT_CONFIG_COUNT": str(at + 1),
        f"GIT_CONFIG_KEY_{at}": "branch.autoSetupMerge",
        f"GIT_CONFIG_VALUE_{at}": "false",
    }
