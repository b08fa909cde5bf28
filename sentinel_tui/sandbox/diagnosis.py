"""Names what the sandbox blocked. The output only suggests: each finding is checked against the real walls."""

import os
import re
from collections.abc import Collection, Iterator

from msgspec import Struct

from sentinel_tui.sandbox.blocked import Blocked
from sentinel_tui.sandbox.sockets import is_socket, listening_ports
from sentinel_tui.sandbox.walls import Walls, upwards

MOST_FINDINGS = 5
MOST_LINES = 200
_READ_ONLY = re.compile(r"read-only file system|EROFS", re.IGNORECASE)
_BUSY = re.compile(r"resource busy|EBUSY", re.IGNORECASE)
_DENIED = re.compile(r"permission denied|EACCES|unsupported file type|only add regular files", re.IGNORECASE)
_ABSENT = re.compile(r"no such file|ENOENT|not found|connect", re.IGNORECASE)
_OFFLINE = re.compile(
    r"network is unreachable|ENETUNREACH|EAI_AGAIN|temporary failure in name resolution"
    r"|could(n't| not) resolve (host|proxy)"
    r"|getaddrinfo ENOTFOUND|failed to lookup address|dial tcp: lookup |UnknownHostException",
    re.IGNORECASE,
)
_REFUSED = re.compile(
    r"connection refused|ECONNREFUSED|(failed|could ?n.t|unable) to connect|connect call failed", re.I
)
_PORT = re.compile(r"(?:(?:localhost|127\.0\.0\.1|::1\]?)(?::|', )|\bport[ =])(\d{2,5})\b")
_UNSET = re.compile(r"KeyError|not set|unset|unbound|missing|required|undefined|not defined|must be set", re.IGNORECASE)
_PATH = re.compile(
    r"""['"`\u2018]([^'"`\u2018\u2019]+)['"`\u2019]|(?<=: )([^:'"]+)(?=: )|([^\s'"`:,()]*[/.][^\s'"`:,()]+)"""
)


class Confinement(Struct, frozen=True):
    walls: Walls
    cwd: str
    home: str
    network: bool
    ports: Collection[int]
    dropped: Collection[str]
    """The names of the variables that were taken out."""


def diagnose(output: str, held: Confinement, session_pid: int) -> list[Blocked]:
    found = []
    if not held.network and _OFFLINE.search(output):
        found.append(Blocked("network"))
    if not held.network and _REFUSED.search(output):
        out_of_reach = listening_ports("self") - listening_ports(session_pid) - set(held.ports)
        found += [Blocked("port", port) for port in _PORT.findall(output) if int(port) in out_of_reach]
    lines = [line[:1000] for line in dict.fromkeys(output.splitlines()) if not line.startswith("bwrap: ")]
    for line in filter(_UNSET.search, lines):
        found += [Blocked("secret", f"${word}") for word in re.findall(r"\w+", line) if word in held.dropped]
    suspects = [line for line in lines if any(sign.search(line) for sign in (_READ_ONLY, _BUSY, _DENIED, _ABSENT))]
    for line in suspects[-MOST_LINES:]:
        found += _in_line(line, held)
    return list(dict.fromkeys(found))[:MOST_FINDINGS]


def _in_line(line: str, held: Confinement) -> Iterator[Blocked]:
    walls = held.walls
    # A message starts with who is speaking, and names the file at fault last.
    for match in reversed(list(_PATH.finditer(line.replace("\0", "").replace("unix://", " ")))):
        for spelled in (each.strip("'\"`\u2018\u2019") for each in (match[0], *match[0].split()[-1:])):
            if re.fullmatch("E[A-Z]+", spelled):
                continue
            path = os.path.realpath(os.path.join(held.cwd, spelled))
            access, exists = walls.access(path), os.path.exists(path)
            if access == "hidden" and exists:
                yield Blocked("secret", path)
                return
            is_path = exists or " " not in spelled or (" " not in spelled.partition("/")[0])
            if is_path and access == "read" and _READ_ONLY.search(line):
                yield Blocked("write", _to_open(path, held))
                return
            if exists and access == "write" and walls.is_fixed(path) and re.search("rmdir|remove|rename", line):
                yield Blocked("other", f"moving or removing {path}")
                return
            if exists and _BUSY.search(line) and walls.is_fixed(path) and not is_socket(path):
                yield Blocked("write", path) if access == "read" else Blocked("other", f"moving or removing {path}")
                return


def _to_open(path: str, held: Confinement) -> str:
    """A new file needs its folder, unless that would open the home folder or the working one."""
    chain = list(upwards(path))
    at = next(index for index, each in enumerate(chain) if os.path.exists(each))
    is_wide = chain[at] in (*upwards(held.home), *upwards(held.cwd))
    return chain[at - 1] if at and is_wide else chain[at]
