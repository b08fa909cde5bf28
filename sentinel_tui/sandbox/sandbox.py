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
from sentinel_tui.policy.sandbox_access import Room
from sentinel_tui.repo.classify import SELF_IGNORING
from sentinel_tui.repo.environment import COMMAND_MARK, without_secrets
from sentinel_tui.repo.git import GitError, git_folders
from sentinel_tui.repo.paths import Places, within
from sentinel_tui.sandbox.denial import Blocked
from sentinel_tui.sandbox.diagnosis import Confinement, diagnose, losses_prevented
from sentinel_tui.sandbox.git_support import GitWork, exclusions
from sentinel_tui.sandbox.gitdirs import disarm
from sentinel_tui.sandbox.launcher import write_launcher
from sentinel_tui.sandbox.mount_plan import Mason
from sentinel_tui.sandbox.mount_table import Option, Walls
from sentinel_tui.sandbox.namespaces import PATIENCE_SECONDS, Enclosure, NoSandbox, explain, find_program
from sentinel_tui.sandbox.placeholders import Placeholders
from sentinel_tui.sandbox.port_forward import Bridges
from sentinel_tui.sandbox.session_tmp import Scratch
from sentinel_tui.sandbox.sockets import HostSockets, listening_ports
from sentinel_tui.session.write_set import NAMES_GIT
from sentinel_tui.workspace.workspace import Workspace

SWEEP_SECONDS = 0.05
QUIET_SWEEPS = 20
"""So many in a row must find the sandbox empty, since one look can miss a process that forks and exits."""


class Cell(Struct):
    argv: list[str]
    environment: Mapping[str, str]
    shell_text: str
    """The same, for an agent that runs commands in a shell of its own. A `cd` inside carries over to that shell."""
    mark: str
    walls: Walls


class Aftermath(Struct):
    blocked: list[Blocked] = []
    warnings: list[str] = []
    """For the person: what the command left behind that had to be taken away."""


class Containment:
    def __init__(self, workspace: Workspace, places: Places) -> None:
        self._workspace = workspace
        self._places = places
        self.root = places.root
        self._scratch: Scratch | None = None
        self.has_overlays = False
        """Whether unapproved code gets tool caches of its own. That takes bubblewrap 0.11 and Linux 5.11."""
        self._enclosure: Enclosure | None = None
        self._sweeper: asyncio.Task[None] | None = None
        self._running: dict[str, tuple[str, Room, Confinement]] = {}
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
            if await self._probe(Room(is_strict=True)):
                self.has_overlays = False
                if failure := await self._probe(Room()):
                    raise explain(failure)
        except (NoSandbox, GitError, OSError, subprocess.TimeoutExpired) as error:
            await self.close()
            return str(error) if isinstance(error, NoSandbox) else f"The sandbox could not be set up: {error}."
        return ""

    async def enter(self, command: str, cwd: Path, room: Room) -> Cell:
        if (enclosure := self._enclosure) is None or (scratch := self._scratch) is None:
            raise NoSandbox("The sandbox is not open.")
        enclosure.revive()
        mark = uuid4().hex
        changed, self._changed = self._changed, set()
        self._mason.survey.refresh(changed)
        self._repositories = set(self._mason.survey.all("repositories"))
        walls = self._mason.walls(command, room, mark, self._sockets.paths(enclosure.pid))
        scratch.is_stale |= room.network
        if room.is_strict and self.has_overlays:
            walls.overlays = scratch.overlays(self._mason.caches(), is_idle=not self._running and enclosure.is_empty())
        entrance = enclosure.entrance(walls, str(cwd), network=room.network)
        if room.writes_git or NAMES_GIT.search(command):
            entrance += self._keep_secrets_from_git(walls, mark, scratch.folder)
        kept = without_secrets(self._environment, room.revealed, network=room.network)
        added = {COMMAND_MARK: mark, **(_without_tracking(kept) if room.writes_git else {})}
        shell = enclosure.shell(network=room.network)
        argv, text = write_launcher(scratch.folder / mark, entrance, shell, command, kept, added)
        dropped = self._environment.keys() - kept.keys()
        held = Confinement(walls, str(cwd), self._places.home, room.network, room.host_ports, dropped)
        self._running[mark] = command, room, held
        if self._sweeper is None or self._sweeper.done():
            self._sweeper = asyncio.create_task(self._keep_sweeping(enclosure))
        await self._bridges.open(mark, room.host_ports, from_host=room.network)
        return Cell(argv, {**kept, **added}, text, mark, walls)

    async def leave(self, cell: Cell, output: str, *, ok: bool) -> Aftermath:
        if self._enclosure is None or self._scratch is None or cell.mark not in self._running:
            return Aftermath()
        command, room, held = self._running.pop(cell.mark)
        warnings, self._warnings = [*self._warnings, *self._mason.guard.sweep()], []
        blocked = losses_prevented(output, held) if ok else diagnose(output, held, self._enclosure.pid)
        warnings += self._mason.finish(cell.mark)
        self._release(cell.mark)
        if room.writes_git:
            self._git.keep_upstream(command, output, self._scratch.folder)
        return Aftermath(blocked, warnings)

    def is_empty(self) -> bool:
        return self._enclosure is None or self._enclosure.is_empty()

    def host_ports(self) -> set[int]:
        """Those that the host serves and the session does not."""
        return listening_ports("self") - listening_ports(self._enclosure.pid) if self._enclosure else set()

    def inspect_new_repositories(self) -> list[str]:
        """Call it after a contained command's checkpoint. Returns warnings."""
        if self._enclosure is None:
            return []
        survey = self._mason.survey
        changed, self._changed = self._changed, set()
        survey.refresh(changed)
        new = set(survey.all("repositories")) - self._repositories
        self._repositories |= new
        return [warning for entry in sorted(new) for warning in disarm(entry, self._places.root)]

    def noticed(self, checkpoint: Checkpoint) -> None:
        """Keeps the survey of the tree's secrets and protected files current."""
        self._changed.update(f"{self._places.root}/{change.path}" for change in checkpoint.changes)

    async def close(self) -> None:
        if self._sweeper:
            self._sweeper.cancel()
            self._sweeper = None
        enclosure, self._enclosure = self._enclosure, None
        if enclosure:
            await asyncio.to_thread(enclosure.close)
            self._mason.guard.sweep(is_idle=not self._running)
            for mark in self._running:
                self._mason.finish(mark)
            for mark in (*self._running, ""):
                self._release(mark)
            self._running.clear()
        scratch, self._scratch = self._scratch, None
        if scratch:
            await asyncio.to_thread(scratch.close)

    def _build(self) -> None:
        places, environment = self._places, self._environment

        def find(name: str) -> str | None:
            writable = (places.root, *places.temp, f"{places.home}/.cache")
            return find_program(
                name, environment.get("PATH", ""), lambda path: not any(within(path, top) for top in writable)
            )

        enclosure = Enclosure(find)
        try:
            self._scratch = Scratch(self._workspace.state / "sandbox")
            record = self._scratch.folder.with_name(f"{self._workspace.history_folder.name}.marked")
            self._git = GitWork(places.root, places.home, environment, record)
            self._mason = Mason(places, environment, self._git, Placeholders(self.on_placeholder))
            self._sockets = HostSockets()
            self._bridges = Bridges(enclosure)
        except BaseException:
            enclosure.close()
            raise
        self._enclosure = enclosure

    async def _probe(self, room: Room) -> str:
        """Returns what went wrong."""
        cell = await self.enter("true", self._workspace.root, room)
        ran = await asyncio.to_thread(
            subprocess.run, cell.argv, env=cell.environment, input=b"", capture_output=True, timeout=PATIENCE_SECONDS
        )
        await self.leave(cell, "", ok=True)
        return ran.stderr.decode(errors="replace") + "\n" if ran.returncode else ""

    async def _keep_sweeping(self, enclosure: Enclosure) -> None:
        """A command's background children outlive it, so this ends only once they have ended too."""
        quiet = 0
        while quiet < QUIET_SWEEPS:
            await asyncio.sleep(SWEEP_SECONDS)
            quiet = quiet + 1 if not self._running and enclosure.is_empty() else 0
            self._warnings += self._mason.guard.sweep(is_idle=not self._running)

    def _release(self, mark: str) -> None:
        self._bridges.close(mark)
        self._git.unmark(mark)
        for folder in self._mason.placeholders.release(mark):
            # These tools write the file only into a folder that they made themselves.
            if os.path.basename(folder) in SELF_IGNORING:
                with suppress(OSError), open(f"{folder}/.gitignore", "x") as file:
                    file.write("*\n")

    def _keep_secrets_from_git(self, walls: Walls, mark: str, scratch: Path) -> list[Option]:
        survey, options = self._mason.survey, []
        masked = [path for path in survey.all("secrets") if walls.access(path) == "hidden"]
        self._git.mark(masked, mark)
        for number, entry in enumerate(survey.all("repositories")):
            top = os.path.dirname(entry)
            inside = [path for path in masked if within(path, top)]
            for folder in git_folders(entry)[-1:] if inside else ():
                if os.path.realpath(file := f"{folder}/info/exclude") == file and walls.access(file) != "hidden":
                    self._mason.placeholders.make(file, mark, is_file=True)
                    with suppress(OSError):
                        if os.path.isfile(file):
                            (copy := scratch / f"{mark}.{number}").write_bytes(exclusions(file, top, inside))
                            options.append(Option(["--ro-bind", str(copy), file]))
        return options


def _without_tracking(environment: Mapping[str, str]) -> dict[str, str]:
    """A checkout fails when it cannot record an upstream, so Sentinel records that afterwards."""
    count = environment.get("GIT_CONFIG_COUNT", "")
    at = int(count) if count.isdecimal() else 0
    return {
        "GIT_CONFIG_COUNT": str(at + 1),
        f"GIT_CONFIG_KEY_{at}": "branch.autoSetupMerge",
        f"GIT_CONFIG_VALUE_{at}": "false",
    }
