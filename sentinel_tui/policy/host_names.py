"""The target of a host rule: `HOST` or `HOST:PORT`, in one spelling."""

from sentinel_tui.repo.lazy_re import lazy
from sentinel_tui.sandbox.network.connection import LOOPBACK_HOSTS, host_target

_TARGET = lazy(r"(?P<host>\[[0-9a-f:.]+\]|[a-z0-9_-]+(\.[a-z0-9_-]+)*)\.?(:(?P<port>[0-9]{1,5}))?")
_URL = lazy(r"""(?P<scheme>https?|ssh|git)://([^/\s@]*@)?(?P<rest>[^\s"'<>,|?#)]+)""")
_SSH_PATH = lazy(r"([^/:@\s]+@)?(?P<host>[\w.-]+):(?!//|:)")
_USUAL_PORTS = {"http": 80, "https": 443, "ssh": 22, "git": 9418}
MAX_PORT = 65535


def host_and_port(target: str) -> tuple[str, int | None]:
    """The host is in lower case, and an IPv6 address has no brackets. Raises ValueError with the reason."""
    found = _TARGET.fullmatch(target.strip().lower())
    if not found:
        raise ValueError(f"{target!r} is not a host, such as pypi.org, localhost:5432 or [::1]:8080")
    host = found["host"].strip("[]")
    if not found["port"]:
        return host, None
    port = int(found["port"])
    if not 0 < port <= MAX_PORT:
        raise ValueError(f"the port in {target!r} is not between 1 and {MAX_PORT}")
    return host, port


def read_host(text: str) -> str:
    """The spelling that a rule stores. Raises ValueError with the reason."""
    return host_target(*host_and_port(text))


def urls_in(text: str) -> list[str]:
    """Each without its user, password and query, which may hold a token."""
    return [f"{found['scheme']}://{found['rest']}".rstrip("/") for found in _URL.finditer(text)]


def target_of_url(url: str) -> str:
    """`HOST:PORT` for a URL or for git's `user@host:path`. '' for anything else, such as a folder."""
    found = _URL.match(url)
    if found:
        authority, usual_port = found["rest"].partition("/")[0], _USUAL_PORTS[found["scheme"]]
    elif short := _SSH_PATH.match(url):
        authority, usual_port = short["host"], _USUAL_PORTS["ssh"]
    else:
        return ""
    try:
        host, port = host_and_port(authority)
    except ValueError:
        return ""
    return host_target(host, port or usual_port)


def covers(target: str, host: str, port: int) -> bool:
    """Whether a rule's target names this host and port."""
    named_host, named_port = host_and_port(target)
    is_same_host = named_host == host or (named_host in LOOPBACK_HOSTS and host in LOOPBACK_HOSTS)
    return is_same_host and named_port in (None, port)
