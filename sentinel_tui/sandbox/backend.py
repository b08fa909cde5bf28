"""What the sandbox needs of the mechanism that enforces it, and what each mechanism declares that it can keep."""

from typing import Literal, Protocol

BackendName = Literal["bubblewrap", "portable"]
Wall = Literal["outside", "protected", "secret", "home", "socket", "port"]
"""What a command is refused: a write outside the tree, a write to a protected file, a read of a secret, a read of the
home folder while sealed, a connection to a Unix socket of the host's, and one to a port of the host's loopback."""
Feature = Literal["private_loopback", "private_processes", "cache_layers", "write_tracing"]


class Backend(Protocol):
    """Confines the commands of one session. Making one raises NoSandbox if this machine cannot have it."""

    name: BackendName
    walls: frozenset[Wall]
    """Those that it means to keep on this machine. Only trying one shows that it holds."""
    features: frozenset[Feature]
    """Those that it offers. Cache layers and write tracing may still fail to start."""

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
