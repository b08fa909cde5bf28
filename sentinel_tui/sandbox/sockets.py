"""Finds the sockets that the host and the session listen on."""

import os
import re
import socket
import stat
import struct
import sys
from collections.abc import Iterable, Iterator
from contextlib import suppress
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import NamedTuple

_BOUND = re.compile(rb"^\S+: (?:\S+ +){5}\d+ ([^@\n].*)$", re.MULTILINE)
_SOL_LOCAL, _LOCAL_PEERPID = 0, 2
"""From <sys/un.h> on macOS."""
_LISTENING = "0A"
_TCP_IN_USE = re.compile(rb"^TCP6?: inuse (\d+)", re.MULTILINE)


def processes() -> list[str]:
    return [name for name in os.listdir("/proc") if name.isdigit()]


def link_of(pid: int | str, name: str) -> str:
    with suppress(OSError):
        return os.readlink(f"/proc/{pid}/{name}")
    return ""


def is_socket(path: str) -> bool:
    with suppress(OSError):
        return stat.S_ISSOCK(os.stat(path).st_mode)
    return False


def listen_at(path: Path) -> socket.socket:
    """A Unix socket, at a path that may be too long for an address."""
    with TemporaryDirectory(dir="/tmp") as short:
        os.symlink(path.parent, f"{short}/link")
        return socket.create_server(f"{short}/link/{path.name}", family=socket.AF_UNIX)


def peer_of(line: socket.socket) -> int:
    """The process at the other end of a Unix socket."""
    if sys.platform == "darwin":
        return line.getsockopt(_SOL_LOCAL, _LOCAL_PEERPID)
    pid: int = struct.unpack("3i", line.getsockopt(socket.SOL_SOCKET, socket.SO_PEERCRED, 12))[0]
    return pid


def bound_names(pid: int | str) -> set[str]:
    """The Unix sockets of a process's network namespace, each as its server spelled it."""
    with suppress(OSError):
        return set(map(os.fsdecode, _BOUND.findall(Path(f"/proc/{pid}/net/unix").read_bytes())))
    return set()


def has_abstract_sockets() -> bool:
    return b" @" in Path("/proc/self/net/unix").read_bytes()


class HostSockets:
    """Finds the host's Unix sockets. A read-only mount does not stop a connection, so each must be hidden."""

    def __init__(self) -> None:
        self._namespace_pids = {"self", "1", *{link_of(pid, "ns/net"): pid for pid in processes()}.values()}
        # A socket that is mounted into a container is in none of its tables.
        points = (line.split()[4] for line in os.fsdecode(Path("/proc/self/mountinfo").read_bytes()).splitlines())
        self._mounted = set(filter(is_socket, points))

    def paths(self, session_pid: int | None = None) -> set[str]:
        found = set(self._mounted)
        names = {name for pid in self._namespace_pids for name in bound_names(pid)}
        relative = {name for name in names if not name.startswith("/")}
        if relative:
            folders = {link_of(pid, "cwd") for pid in processes()}
            found |= {f"{folder}/{name}" for folder in folders for name in relative}
        found |= (absolute := names - relative)
        # Some servers bind under one name and then rename the socket.
        moved = {os.path.dirname(name) for name in absolute if not os.path.lexists(name)}
        if moved:
            own = bound_names(session_pid) if session_pid else set()
            found |= {path for folder in moved for path in _specials_in(folder)} - own
        return {os.path.realpath(path) for path in found if is_socket(path)}


def _specials_in(folder: str) -> list[str]:
    with suppress(OSError), os.scandir(folder) as entries:
        return [entry.path for entry in entries if not (entry.is_file() or entry.is_dir() or entry.is_symlink())]
    return []


class _TcpRow(NamedTuple):
    local: str
    remote: str
    state: str
    inode: str

    @property
    def port(self) -> int:
        return int(self.local.rpartition(":")[2], 16)


def _tcp_rows(pid: int | str) -> Iterator[_TcpRow]:
    for table in ("tcp", "tcp6"):
        with suppress(OSError):
            for row in map(str.split, Path(f"/proc/{pid}/net/{table}").read_text().splitlines()[1:]):
                yield _TcpRow(local=row[1], remote=row[2], state=row[3], inode=row[9])


def listening_sockets(pid: int | str) -> dict[str, int]:
    """The port of each, by inode."""
    return {row.inode: row.port for row in _tcp_rows(pid) if row.state == _LISTENING}


def count_tcp_sockets(pid: int | str) -> int:
    """Far quicker than listing them, for which the kernel searches its whole table."""
    count = 0
    for table in ("sockstat", "sockstat6"):
        with suppress(OSError):
            count += sum(map(int, _TCP_IN_USE.findall(Path(f"/proc/{pid}/net/{table}").read_bytes())))
    return count


def listening_ports(pid: int | str) -> set[int]:
    return set(listening_sockets(pid).values())


def holders_of(session_pid: int, inodes: Iterable[str]) -> list[int]:
    """The session's processes that have one of these sockets open."""
    wanted = {f"socket:[{inode}]" for inode in inodes}
    session = link_of(session_pid, "ns/pid")
    holders = []
    for pid in processes():
        with suppress(OSError):
            handles = os.listdir(f"/proc/{pid}/fd") if link_of(pid, "ns/pid") == session else []
            if any(link_of(pid, f"fd/{handle}") in wanted for handle in handles):
                holders.append(int(pid))
    return holders


def clients_of(session_pid: int, client: tuple[str, int], server: tuple[str, int]) -> list[int]:
    """The processes at the client's end of an IPv4 connection in the session's network."""
    local, remote = _as_in_table(*client), _as_in_table(*server)
    rows = [row for row in _tcp_rows(session_pid) if row.local.endswith(local) and row.remote.endswith(remote)]
    return holders_of(session_pid, [row.inode for row in rows])


def clients_of_relay(pid: int) -> list[int]:
    """The processes at the other end of the TCP connection that a relay has accepted, in the relay's own network."""
    handles = {link_of(pid, f"fd/{handle}") for handle in os.listdir(f"/proc/{pid}/fd")}
    rows = list(_tcp_rows(pid))
    ends = [(row.remote, row.local) for row in rows if f"socket:[{row.inode}]" in handles]
    # An IPv6 socket has the IPv4 address at the end of its own.
    clients = [row for row in rows for far, near in ends if row.local.endswith(far) and row.remote.endswith(near)]
    return holders_of(pid, [row.inode for row in clients])


def _as_in_table(address: str, port: int) -> str:
    number = int.from_bytes(socket.inet_aton(address), sys.byteorder)
    return f"{number:08X}:{port:04X}"


def holders_of_port(session_pid: int, side: int | str, port: int) -> list[int]:
    """The session's processes that connect from `port`, in the network of the process `side`."""
    return holders_of(session_pid, [row.inode for row in _tcp_rows(side) if row.port == port])
