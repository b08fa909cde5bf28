"""Finds the sockets that the host and the session listen on."""

import os
import re
import stat
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

_BOUND = re.compile(rb"^\S+: (?:\S+ +){5}\d+ ([^@\n].*)$", re.MULTILINE)
_LISTENING = "0A"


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

    def paths(self, session_pid: int) -> set[str]:
        found = set(self._mounted)
        names = {name for pid in self._namespace_pids for name in bound_names(pid)}
        relative = {name for name in names if not name.startswith("/")}
        if relative:
            folders = {link_of(pid, "cwd") for pid in processes()}
        else:
            folders = set()
        found |= {f"{folder}/{name}" for folder in folders for name in relative}
        found |= (absolute := names - relative)
        # Some servers bind under one name and then rename the socket.
        moved = {os.path.dirname(name) for name in absolute if not os.path.lexists(name)}
        if moved:
            found |= {path for folder in moved for path in _specials_in(folder)} - bound_names(session_pid)
        return {os.path.realpath(path) for path in found if is_socket(path)}


def _specials_in(folder: str) -> list[str]:
    with suppress(OSError), os.scandir(folder) as entries:
        return [entry.path for entry in entries if not (entry.is_file() or entry.is_dir() or entry.is_symlink())]
    return []


def _tcp_rows(pid: int | str) -> Iterator[tuple[int, str, str]]:
    """Local port, state and inode."""
    for table in ("tcp", "tcp6"):
        with suppress(OSError):
            for row in map(str.split, Path(f"/proc/{pid}/net/{table}").read_text().splitlines()[1:]):
                yield int(row[1].rpartition(":")[2], 16), row[3], row[9]


def listening_ports(pid: int | str) -> set[int]:
    return {port for port, state, _ in _tcp_rows(pid) if state == _LISTENING}


def is_held_by_marked(port: int, side: int | str, session_pid: int, mark: str) -> bool:
    """Whether the connection from `port` belongs to the command that has `mark` in its environment."""
    wanted = {f"socket:[{inode}]" for local, _, inode in _tcp_rows(side) if local == port}
    session = link_of(session_pid, "ns/pid")
    owners, marked = set(), set()
    for pid in processes():
        if link_of(pid, "ns/pid") == session:
            with suppress(OSError):
                # A command's processes share its mounts, even those that clear their environment.
                mounts = os.readlink(f"/proc/{pid}/ns/mnt")
                if mark.encode() in Path(f"/proc/{pid}/environ").read_bytes():
                    marked.add(mounts)
                if any(link_of(pid, f"fd/{handle}") in wanted for handle in os.listdir(f"/proc/{pid}/fd")):
                    owners.add(mounts)
    return bool(owners & marked)
