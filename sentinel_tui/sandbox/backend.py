"""What the sandbox needs of the mechanism that enforces it, and what each mechanism declares that it can keep."""

from collections.abc import Callable, Collection, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Literal, NamedTuple, Protocol

from sentinel_tui.repo.paths import Locations
from sentinel_tui.sandbox.backend_names import BackendName
from sentinel_tui.sandbox.denial import Denial
from sentinel_tui.sandbox.lineage import Lineage
from sentinel_tui.sandbox.mount_table import MountTable
from sentinel_tui.sandbox.network.connection import ConnectionCallback, Server
from sentinel_tui.sandbox.profile import SandboxProfile
from sentinel_tui.sandbox.seal_settings import SealSettings
from sentinel_tui.sandbox.walls import Wall
from sentinel_tui.sandbox.write_rules import WriteRules

if TYPE_CHECKING:
    from sentinel_tui.sandbox.network.uv_logins import Logins
    from sentinel_tui.sandbox.sealed_temp import SealedTemp
    from sentinel_tui.sandbox.tracer.client import TracedStart, Tracer

Feature = Literal["private_loopback", "private_processes", "cache_layers", "write_tracing"]
"""The first two are the session's: its commands reach one another's servers and processes, and not the host's."""


class Launch(NamedTuple):
    """One command, with all that has been decided about it."""

    mark: str
    command: str
    cwd: str
    profile: SandboxProfile
    mounts: MountTable
    kept: Collection[str]
    """The names of the person's variables that it may see."""
    added: Mapping[str, str]
    limits: str
    """Shell text that sets its resource limits, and ends in a semicolon."""
    traced: "TracedStart | None"


class Surroundings(NamedTuple):
    """What a back end is made from."""

    locations: Locations
    environment: Mapping[str, str]
    folder: Path
    """The session's own."""
    find: Callable[[str], str | None]
    """Finds a program that no command could have written."""
    tracer: "Tracer"
    """Not started yet, and never without the feature."""
    on_connection: ConnectionCallback | None
    on_servers: Callable[[frozenset[Server]], None] | None


class Network(Protocol):
    """Lives on the event loop, apart from `variables` and `host_ports`."""

    def variables(self, mark: str, profile: SandboxProfile, environment: Mapping[str, str]) -> dict[str, str]:
        """What sends the command to the proxy, or nothing if it does not use one. `begin` or `end` must follow."""

    async def begin(self, mark: str, profile: SandboxProfile, logins: "Logins", *, is_traced: bool) -> None: ...

    def end(self, mark: str) -> set[Denial]:
        """Returns the denials that need no card, since the session was asked while the command ran."""

    def host_ports(self) -> set[int]:
        """The ports that the host listens on and the session does not."""

    async def publish(self, port: int) -> int:
        """Opens a server's port on the host's loopback until it stops. Returns the host's port, or raises OSError."""

    async def close(self) -> None: ...


class Seal(Protocol):
    """All that a session keeps for its sealed commands. Used on the sandbox's worker thread alone."""

    variables: dict[str, str]
    temp: "SealedTemp"

    def begin_use(self) -> None:
        """Call it before each command but the self-test's. An idle session must leave the cache layer to others."""

    def table(self) -> MountTable:
        """What every sealed command starts from."""

    def start(self, mounts: MountTable, cwd: str) -> str:
        """Call it with the command's finished table. Returns the shell text that sets its hard limits."""

    def restrict(self, rules: WriteRules, mounts: MountTable) -> None:
        """For a traced command."""

    def limits_passed(self, output: str, running: Collection[str]) -> list[str]:
        """Why the command that has just ended, or a background job, was stopped."""

    def take_notes(self) -> list[str]: ...

    def tidy(self) -> None:
        """Only for when nothing runs."""

    def close(self) -> None: ...


class Backend(Protocol):
    """Confines the commands of one session. Making one raises NoSandbox if this machine cannot have it."""

    name: BackendName
    walls: frozenset[Wall]
    """Those that it means to keep on this machine. Only trying one shows that it holds."""
    features: frozenset[Feature]
    """Those that it offers. Cache layers and write tracing may still fail to start."""
    covers_files: bool
    """Whether it can show one file in place of another. If not, a covered file is only hidden."""
    lineage: Lineage
    network: Network

    def seal(self, settings: SealSettings, folder: Path, layer: Path) -> Seal:
        """`folder` ends with the session, and `layer` is the repository's."""

    def host_sockets(self) -> Collection[str]:
        """The Unix sockets that must be hidden one by one."""

    def inside(self, path: Path, name: str) -> str:
        """Where a command will find something of the session's folder, once its table shares that."""

    def launcher(self, launch: Launch) -> tuple[Sequence[str], str]:
        """Returns the arguments that run it, and the text for another shell, which also follows the final `cd`."""

    def in_known_words(self, output: str, mounts: MountTable) -> str:
        """A command's output, with what it said about refusals put as `diagnosis` expects."""

    def release(self, mark: str) -> None:
        """The command has ended, though it may have left processes."""

    def revive(self) -> None:
        """Starts again whatever has died since the last command."""

    def end_processes(self) -> None:
        """Returns once all inside have ended. Any thread may call it."""

    def is_empty(self) -> bool:
        """Whether no command has a process. False when that cannot be told."""

    def has_process(self, mark: str) -> bool:
        """Whether any process of that command still runs."""

    def close(self) -> None:
        """Returns once every process inside has ended."""
