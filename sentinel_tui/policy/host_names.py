"""The target of a host rule: `HOST` or `HOST:PORT`, in one spelling."""

from sentinel_tui.repo.lazy_re import lazy

_TARGET = lazy(r"(?P<host>\[[0-9a-f:.]+\]|[a-z0-9_-]+(\.[a-z0-9_-]+)*)\.?(:(?P<port>[0-9]{1,5}))?")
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


def host_target(host: str, port: int | None) -> str:
    if ":" in host:
        host = f"[{host}]"
    if port is None:
        return host
    return f"{host}:{port}"


def read_host(text: str) -> str:
    """The spelling that a rule stores. Raises ValueError with the reason."""
    return host_target(*host_and_port(text))
