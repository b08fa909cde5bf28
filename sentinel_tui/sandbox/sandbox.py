"""A session's sandbox: opens it if this machine can have one, and says why not otherwise."""

import asyncio
import os
import subprocess
import sys
from collections.abc import Callable, Iterable, Mapping
from contextlib import ExitStack, closing
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

from sentinel_tui.repo.git import GitError
from sentinel_tui.repo.paths import Locations, upwards, within
from sentinel_tui.sandbox.advice import why_bubblewrap_failed
from sentinel_tui.sandbox.backend import Backend, Surroundings
from sentinel_tui.sandbox.backend_names import BackendName
from sentinel_tui.sandbox.command import SandboxedCommand, SandboxResult
from sentinel_tui.sandbox.git_support import GitSupport
from sentinel_tui.sandbox.held_installs import InstallCallback
from sentinel_tui.sandbox.mount_plan import MountPlanner
from sentinel_tui.sandbox.namespaces import TIMEOUT_SECONDS, NoSandbox, find_program
from sentinel_tui.sandbox.network.connection import Connection, ConnectionAnswer, ConnectionCallback, Server
from sentinel_tui.sandbox.path_index import GatePredicate, SensitivePathIndex, list_folder
from sentinel_tui.sandbox.profile import SandboxProfile
from sentinel_tui.sandbox.seal_settings import SealSettings
from sentinel_tui.sandbox.tracer.messages import LimitAnswer
from sentinel_tui.sandbox.walls import Walls
from sentinel_tui.sandbox.write_rules import MAX_SAVED_BYTES

if TYPE_CHECKING:
    from sentinel_tui.sandbox.open_sandbox import OpenSandbox
    from sentinel_tui.sandbox.tracer.client import Tracer, WaitingWrite

WITHOUT_TRACING = "So what no checkpoint holds is read-only, and a change of doubtful author is never undone unasked."


class Sandbox:
    """Making one touches nothing. While it is not open, `enter` raises NoSandbox and the rest find nothing."""

    def __init__(
        self,
        locations: Locations,
        *,
        state_folder: Path,
        tree_id: str,
        is_gated: GatePredicate,
        seal_settings: Callable[[], SealSettings],
        backend: BackendName | None = None,
    ) -> None:
        """All trees share `state_folder`, and `tree_id` names this one's files there. With no `backend`, the best
        that works here is taken.
        """
        self.root = locations.root
        self._locations = locations
        self._state_folder = state_folder
        self._tree_id = tree_id
        self._is_gated = is_gated
        self._seal_settings = seal_settings
        self._opened: OpenSandbox | None = None
        self._changed: set[str] = set()
        self._test_mark = ""
        self._wanted_backend = backend
        self.why_no_bubblewrap = ""
        """Why that back end was tried and passed over, or ''."""
        self.why_untraced = ""
        """Why the open sandbox cannot trace writes, or ''."""
        self.walls = Walls.untried("was not tried")
        """What the self-test found, when the sandbox was last opened."""
        self.why_asks_more = ""
        """Why no command may run in the open sandbox unasked, or ''."""
        self.holds_env_files = False
        """Set it before `open`, if the caller watches each command's `env_covers`."""
        self.on_waiting_write: Callable[[WaitingWrite], None] | None = None
        """Set it before `open`. It is called on another thread, once a command, and `answer_write` must follow."""
        self.on_install: InstallCallback | None = None
        """Set it before `open`. It decides who may write a dependency folder, in a command with `installers`."""
        self.on_connection: ConnectionCallback | None = None
        """Set it before `open`. It decides each connection out of the sandbox. Without it, all are refused."""
        self.on_servers: Callable[[frozenset[Server]], None] | None = None
        """Set it before `open`. It is called on the event loop with all the servers inside, whenever they change."""

    @property
    def backend(self) -> Backend | None:
        """What enforces the open sandbox, with the walls and features that it declares."""
        return self._opened.backend if self._opened else None

    @property
    def has_overlays(self) -> bool:
        """Whether unapproved code that cannot be sealed gets overlays on the tool caches."""
        return self._opened is not None and self._opened.has_overlays

    @property
    def can_seal(self) -> bool:
        return self._opened is not None and "home" in self.walls.held

    @property
    def is_tracing(self) -> bool:
        """Whether a command that is given a trace folder gets a write log there."""
        return self._opened is not None and self._opened.is_tracing

    async def open(self, environment: Mapping[str, str]) -> str:
        """Returns '' once the self-test has passed, or else why there is no sandbox and how to get one."""
        self.why_no_bubblewrap = ""
        if self._wanted_backend:
            return await self._open(self._wanted_backend, environment)
        if sys.platform != "linux":
            return await self._open("portable", environment)
        self.why_no_bubblewrap = await self._open("bubblewrap", environment)
        if self.why_no_bubblewrap and await self._open("portable", environment):
            return self.why_no_bubblewrap  # Its fix gives the better sandbox.
        return ""

    async def _open(self, name: BackendName, environment: Mapping[str, str]) -> str:
        await self.close()
        self.walls, self.why_asks_more = Walls.untried("was not tried"), ""
        try:
            self._opened = opened = await asyncio.to_thread(self._build, name, environment)
            opened.broker.on_connection = self.on_connection
            opened.holds_env_files = self.holds_env_files
            # Tracing is tried first, since without it each secret of a large tree costs a mount.
            self.why_untraced = await self._start_tracing(opened)
            if self.why_untraced:
                failure = await self._test(opened, None)
                if failure and sys.platform != "linux":
                    raise NoSandbox(f"Seatbelt did not run a command: {failure.strip() or 'it gave no reason'}")
                if failure:
                    raise NoSandbox(why_bubblewrap_failed(failure))
            opened.is_testing = False
            if not self.walls.make_a_sandbox:
                raise NoSandbox(self.walls.describe())
            if self.walls.failures:
                self.why_asks_more = self.walls.describe()
            elif self.why_untraced:
                self.why_asks_more = await asyncio.to_thread(opened.why_too_many_mounts)
        except (NoSandbox, GitError, OSError, subprocess.TimeoutExpired) as error:
            await self.close()
            if isinstance(error, NoSandbox):
                return str(error)
            return f"The sandbox could not be set up: {error}."
        return ""

    async def enter(
        self,
        command: str,
        cwd: Path,
        profile: SandboxProfile,
        trace_folder: Path | None = None,
        room: int = MAX_SAVED_BYTES,
    ) -> SandboxedCommand:
        """Prepares a command for the caller to run. `leave` must follow. `room` is the bytes left for saved files."""
        if self._opened is None:
            raise NoSandbox("The sandbox is not open.")
        return await self._opened.enter(command, cwd, profile, self._take_changed(), trace_folder, room)

    def prepare_seal(self) -> None:
        """Returns at once. It makes the first sealed command start sooner."""
        if self._opened:
            self._opened.prepare_seal()

    async def wait_for_start(self, sandboxed: SandboxedCommand) -> None:
        """For a command that an agent's shell runs in the background. `leave` takes away what it needs to start."""
        if self._opened:
            await self._opened.wait_for_start(sandboxed.mark)

    async def leave(self, sandboxed: SandboxedCommand, output: str, *, ok: bool) -> SandboxResult:
        """Cleans up after a command, and works out from its output what it was denied."""
        if self._opened is None:
            return SandboxResult()
        return await self._opened.leave(sandboxed.mark, output, ok=ok)

    async def answer_write(self, mark: str, answer: LimitAnswer) -> None:
        """Settles a command's writes past its limit on saved bytes."""
        if self._opened:
            await asyncio.to_thread(self._opened.tracer.answer, mark, answer)

    async def inspect_new_repositories(self) -> list[str]:
        """Call it after a contained command's checkpoint. Returns warnings."""
        if self._opened is None:
            return []
        return await self._opened.inspect_new_repositories(self._take_changed())

    async def publish_port(self, port: int) -> int:
        """Opens a server's port on the host's loopback until it stops. Returns the host's port, or raises OSError."""
        if self._opened is None:
            raise OSError("the sandbox is not open")
        return await self._opened.network.publish(port)

    def is_empty(self) -> bool:
        """Whether no command has left a process running inside."""
        return self._opened is None or self._opened.backend.is_empty()

    def has_process(self, mark: str) -> bool:
        """Whether any process of that command still runs. It blocks briefly."""
        return self._opened is not None and self._opened.backend.has_process(mark)

    def host_ports(self) -> set[int]:
        """The ports that the host listens on and the session does not."""
        if self._opened is None:
            return set()
        return self._opened.network.host_ports()

    def share_temp_files(self, paths: Iterable[str]) -> None:
        """Call it before a write outside the sandbox. Sealed commands may change what that leaves in a temp folder."""
        locations = self._locations
        for path in map(os.path.realpath, paths):
            is_temp = locations.is_inside(path) and not within(path, self.root)
            if self._opened and is_temp and not os.path.isdir(path):
                new = [each for each in upwards(path) if not os.path.lexists(each)]
                highest = new[-1] if new else path
                folder = os.path.dirname(highest)
                # An agent makes an empty scratch folder for itself, inside a private one.
                if folder not in locations.temp and os.access(folder, os.R_OK) and not list_folder(folder):
                    highest = folder
                self._opened.written_by_tools.append(highest)

    def note_changed(self, paths: Iterable[str]) -> None:
        """Keeps the index of secrets and protected files current. The paths are relative to the root."""
        self._changed.update(f"{self.root}/{path}" for path in paths)

    async def close(self) -> None:
        opened, self._opened = self._opened, None
        if opened:
            await opened.close()

    async def _decide_connection(self, connection: Connection) -> ConnectionAnswer:
        """Nobody is asked about the self-test's own."""
        if self.on_connection is None or connection.mark == self._test_mark:
            return ConnectionAnswer(is_allowed=False, reason="Nobody can be asked.")
        return await self.on_connection(connection)

    def _take_changed(self) -> set[str]:
        changed, self._changed = self._changed, set()
        return changed

    def _build(self, name: BackendName, environment: Mapping[str, str]) -> "OpenSandbox":
        # Here, in a thread, so that the agent need not wait for these to be imported.
        from sentinel_tui.sandbox.open_sandbox import OpenSandbox
        from sentinel_tui.sandbox.session_tmp import SessionTmp

        locations = self._locations
        writable = (locations.root, *locations.temp, f"{locations.home}/.cache")

        def is_trusted(path: str) -> bool:
            return not any(within(path, top) for top in writable)

        def make_backend(tracer: "Tracer") -> Backend:
            find = partial(find_program, search_path=environment.get("PATH", ""), is_trusted=is_trusted)
            decide = self._decide_connection if self.on_connection else None
            return backend_class(name)(
                Surroundings(locations, environment, session_tmp.folder, find, tracer, decide, self.on_servers)
            )

        with ExitStack() as on_failure:
            session_tmp = SessionTmp(self._state_folder)
            on_failure.callback(session_tmp.close)
            record = self._state_folder / f"{self._tree_id}.marked"
            layer = self._state_folder.with_name("cache-layers") / self._tree_id
            git = GitSupport(locations.root, locations.home, environment, record)
            planner = MountPlanner(
                locations=locations,
                environment=environment,
                git=git,
                path_index=SensitivePathIndex(locations, self._is_gated),
                folder=session_tmp.folder,
            )
            opened = OpenSandbox(
                locations=locations,
                environment=environment,
                make_backend=make_backend,
                session_tmp=session_tmp,
                git=git,
                planner=planner,
                make_seal=lambda backend: backend.seal(self._seal_settings(), session_tmp.folder / "seal", layer),
            )
            on_failure.pop_all()
        return opened

    async def _start_tracing(self, opened: "OpenSandbox") -> str:
        """Returns '' once a traced command has run, or else why none can."""
        if "write_tracing" not in opened.backend.features:
            return f"The {opened.backend.name} sandbox cannot trace writes."
        opened.tracer.on_waiting = self.on_waiting_write
        opened.installs.serve(self.on_install)
        why = await asyncio.to_thread(opened.tracer.start)
        if why:
            return f"Writes cannot be traced: {why}."
        opened.is_tracing = True
        failure = await self._test(opened, opened.session_tmp.folder / "probe")
        if not failure:
            return ""
        opened.is_tracing = False
        await asyncio.to_thread(opened.tracer.close)
        said = failure.strip().rpartition("\n")[2]
        return f"Writes cannot be traced ({said}). That needs to read a command's memory, which Yama may forbid."

    async def _test(self, opened: "OpenSandbox", trace_folder: Path | None) -> str:
        """Runs the self-test sealed, or failing that with overlays or without. Returns why it cannot run, or ''."""
        from sentinel_tui.sandbox.self_test import SelfTest

        failure, may_overlay = "", "cache_layers" in opened.backend.features
        for is_sealed, has_overlays in dict.fromkeys([(True, False), (False, may_overlay), (False, False)]):
            opened.has_overlays = has_overlays
            with closing(await asyncio.to_thread(SelfTest, self._locations)) as test:
                test.profile.is_sealed = is_sealed
                try:
                    ran = await self._run(test.command, test.profile, trace_folder)
                except OSError as error:
                    failure = f"{error}\n"
                    continue
                if not ran.returncode:
                    self.walls = test.walls(ran.stdout, opened.backend.walls)
                    return ""
                failure = ran.stderr + "\n"
        return failure

    async def _run(
        self, command: str, profile: SandboxProfile, trace_folder: Path | None
    ) -> subprocess.CompletedProcess[str]:
        sandboxed = await self.enter(command, Path(self.root), profile, trace_folder)
        self._test_mark = sandboxed.mark
        try:
            return await asyncio.to_thread(
                subprocess.run,
                sandboxed.argv,
                env=sandboxed.environment,
                input="",
                capture_output=True,
                errors="replace",
                timeout=TIMEOUT_SECONDS,
            )
        finally:
            await self.leave(sandboxed, "", ok=True)


def backend_class(name: BackendName) -> Callable[[Surroundings], Backend]:
    if name == "portable":
        from sentinel_tui.sandbox.portable.backend import Portable

        return Portable
    from sentinel_tui.sandbox.bubblewrap import Bubblewrap

    return Bubblewrap
