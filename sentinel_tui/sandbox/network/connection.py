"""What the sandbox's network asks of the session, and tells it. These are plain values, and cheap to import."""

from collections.abc import Awaitable, Callable

from msgspec import Struct

from sentinel_tui.sandbox.profile import Program

LOCALHOST = "localhost"
LOOPBACK_ADDRESSES = ("127.0.0.1", "::1")
LOOPBACK_HOSTS = (LOCALHOST, *LOOPBACK_ADDRESSES)


class Connection(Struct, frozen=True):
    """A connection that a contained process wants. It is held, and nothing has been looked up or sent."""

    mark: str
    program: Program | None
    """The program of the command's text that connects. None for code that it started, and for a left-over job."""
    host: str
    """A valid name or address, as `normal_host` spells it."""
    port: int
    started_by: Program | None = None
    """The program of the command's text that the process is, or descends from."""
    process: str = ""
    """The name of the file that the process runs. Code can choose it, so it is only for showing."""
    is_left_over: bool = False
    """Its command has ended."""
    is_local: bool = False
    """`host` is itself an address of this machine or its link, so only a yes to this very port should allow it."""


class ConnectionAnswer(Struct, frozen=True):
    is_allowed: bool
    reason: str = ""
    """Why not. The client is told."""
    local_addresses: frozenset[str] = frozenset()
    """The addresses that rules name together with this port. A name may lead to no other address of this machine."""


class Server(Struct, frozen=True):
    """A port that a contained process listens on."""

    mark: str
    port: int


ConnectionCallback = Callable[[Connection], Awaitable[ConnectionAnswer]]
"""It is cancelled when the client goes. An error in it is a refusal."""


def host_target(host: str, port: int | None) -> str:
    if ":" in host:
        host = f"[{host}]"
    if port is None:
        return host
    return f"{host}:{port}"


def normal_host(host: str) -> str:
    """One spelling for each host: lower case, no brackets or final dot, and `localhost` for the usual loopbacks."""
    host = host.lower().removeprefix("[").removesuffix("]").removesuffix(".")
    if host in LOOPBACK_ADDRESSES:
        return LOCALHOST
    return host
