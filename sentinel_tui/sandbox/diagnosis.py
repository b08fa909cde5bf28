"""Names what the sandbox blocked. The output only suggests: each finding is checked against the command's mounts."""

import os
import re
from collections.abc import Callable, Collection, Iterator
from contextlib import suppress
from itertools import islice
from pathlib import Path

from msgspec import Struct

from sentinel_tui.repo.paths import upwards, within
from sentinel_tui.repo.secret_files import is_secret
from sentinel_tui.sandbox.denial import Denial
from sentinel_tui.sandbox.gitdirs import control_file
from sentinel_tui.sandbox.mount_table import MountTable
from sentinel_tui.sandbox.sockets import is_socket

MAX_FINDINGS = 5
MAX_LINES = 200
MAX_SAMPLED = 500
MAX_GUESSES = 5
_READ_ONLY = re.compile(r"read-only file system|EROFS", re.IGNORECASE)
_BUSY = re.compile(r"resource busy|EBUSY", re.IGNORECASE)
_READ_ONLY_DATABASE = re.compile(r"readonly database|SQLITE_READONLY|unable to open database file", re.IGNORECASE)
_STOPPED_WRITE = re.compile("|".join(each.pattern for each in (_READ_ONLY, _BUSY, _READ_ONLY_DATABASE)), re.IGNORECASE)
_DENIED = re.compile(r"permission denied|EACCES|unsupported file type|only add regular files", re.IGNORECASE)
_ABSENT = re.compile(r"no such file|ENOENT|not found|connect", re.IGNORECASE)
_MISSING = re.compile(
    r"no such file|ENOENT|not found|NoSuchFile|FileNotFound|permission denied|EACCES"
    r"|(can.?t|cannot|could ?n.t|could not|unable to) (find|open|read|access|stat|locate)"
    r"|does(n.t| not) (exist|appear)|not a (file|directory)",
    re.IGNORECASE,
)
_OFFLINE = re.compile(
    r"network is unreachable|ENETUNREACH|EAI_AGAIN|temporary failure in name resolution"
    r"|could(n't| not) resolve (host|proxy)"
    r"|getaddrinfo ENOTFOUND|failed to lookup address|dial tcp: lookup |UnknownHostException",
    re.IGNORECASE,
)
_REFUSED = re.compile(
    r"connection refused|ECONNREFUSED|(failed|could ?n.t|unable) to connect|connect call failed", re.I
)
_NOT_SIGNALLED = re.compile(r"kill\b.*(no such process|permission denied)", re.IGNORECASE)
_PORT = re.compile(r"(?:(?:localhost|127\.0\.0\.1|::1\]?)(?::|', )|\bport[ =])(\d{2,5})\b")
_UNSET = re.compile(r"KeyError|not set|unset|unbound|missing|required|undefined|not defined|must be set", re.IGNORECASE)
_PATH = re.compile(
    r"""['"`\u2018]([^'"`\u2018\u2019]+)['"`\u2019]|(?<=: )([^:'"]+)(?=: )|([^\s'"`:,()]*[/.][^\s'"`:,()]+)"""
)


class Confinement(Struct, frozen=True):
    """What one command could and could not use."""

    mounts: MountTable
    cwd: str
    home: str
    network: bool
    ports: Collection[int]
    dropped: Collection[str]
    """The names of the variables that were taken out."""


def losses_prevented(output: str, confinement: Confinement) -> list[Denial]:
    """The writes to what undo could not bring back. These are worth a card even where the command succeeded."""
    guarded = [path for path in confinement.mounts.reasons if confinement.mounts.access(path) == "read"]
    found: list[Denial] = []
    unplaced = []
    for line in _last_lines(output, _STOPPED_WRITE):
        named = _guarded_in(line, guarded, confinement)
        found += named
        if not named:
            unplaced.append(line)
    for line in unplaced[-MAX_GUESSES:]:
        found += [_denial(path, confinement) for path in _guessed(line, output, guarded, confinement)]
    return list(dict.fromkeys(found))[:MAX_FINDINGS]


def reads_prevented(output: str, confinement: Confinement) -> list[Denial]:
    """What a sealed command missed although it exists. A pipe can hide that, so it counts even after a success."""
    mounts, found = confinement.mounts, []
    for line in _last_lines(output, _MISSING):
        for path in _paths(line.replace("~/", f"{confinement.home}/").replace("file://", " "), confinement):
            is_above = within(confinement.home, path) or mounts.is_fixed(path)
            if mounts.access(path) in ("absent", "scratch") and os.path.exists(path) and not is_above:
                found.append(Denial("secret" if is_secret(path) or is_socket(path) else "read", path))
                break
    return list(dict.fromkeys(found))[:MAX_FINDINGS]


def kept_apart(output: str) -> list[str]:
    """A note for the agent, where commands share neither a loopback nor their processes."""
    if not (_REFUSED.search(output) or _NOT_SIGNALLED.search(output)):
        return []
    return [
        "This sandbox keeps a command from the servers and processes that it did not start itself. Start a server, use "
        "it and stop it in one command. To have the person asked about a server of theirs, reach it with curl."
    ]


def _last_lines(output: str, sign: re.Pattern[str]) -> list[str]:
    return [line[:1000] for line in dict.fromkeys(output.splitlines()) if sign.search(line)][-MAX_LINES:]


def _denial(guarded: str, confinement: Confinement) -> Denial:
    return Denial(confinement.mounts.reasons[guarded], guarded)


def _guarded_in(line: str, guarded: Collection[str], confinement: Confinement) -> list[Denial]:
    """The denials for the guarded paths that one error line names."""
    for path in _paths(line, confinement):
        holders = [each for each in guarded if within(path, each)]
        if holders:
            holder = max(holders, key=len)
            # Granting the git folder would leave this file read-only, so the denial names the file.
            if confinement.mounts.reasons[holder] == "git" and (file := control_file(path, holder)):
                return [Denial("write", file)]
            return [_denial(holder, confinement)]
        # A folder cannot be moved or removed while something in it is guarded.
        if _BUSY.search(line) and not within(confinement.cwd, path):
            inside = [_denial(each, confinement) for each in guarded if within(each, path)]
            if inside:
                return inside
    return []


def _guessed(line: str, output: str, guarded: Collection[str], confinement: Confinement) -> list[str]:
    """Some errors name no file, or name it from a folder that we do not know."""
    if _READ_ONLY_DATABASE.search(line):
        return [path for path in guarded if confinement.mounts.reasons[path] == "unsaved" and _holds_database(path)]
    paths = list(_paths(line, confinement))
    if any(confinement.mounts.access(path) == "read" for path in paths):
        return []
    names = {os.path.basename(path) for path in paths}
    found = [path for path in guarded if not names.isdisjoint(map(os.path.basename, _sample(path)))]
    words = set(re.findall(r"[\w.-]+", output))
    return found or [path for path in guarded if os.path.basename(path) in words]


def _sample(path: str) -> list[str]:
    """The path, and the first of what lies beneath it."""
    return [path, *map(str, islice(Path(path).rglob("*"), MAX_SAMPLED))]


def _holds_database(path: str) -> bool:
    for file in _sample(path):
        with suppress(OSError):
            if os.path.isfile(file):
                with open(file, "rb") as opened:
                    if opened.read(15) == b"SQLite format 3":
                        return True
    return False


def _paths(line: str, confinement: Confinement) -> Iterator[str]:
    for match in reversed(list(_PATH.finditer(line.replace("\0", "")))):
        for spelled in (match[0], *match[0].split()[-1:]):
            yield os.path.realpath(os.path.join(confinement.cwd, spelled.strip("'\"`\u2018\u2019")))


def diagnose(output: str, confinement: Confinement, host_ports: Callable[[], set[int]]) -> list[Denial]:
    """All that the sandbox denied a command that failed."""
    found = losses_prevented(output, confinement) + reads_prevented(output, confinement)
    if not confinement.network and _OFFLINE.search(output):
        found.append(Denial("network"))
    if not confinement.network and _REFUSED.search(output):
        unreachable = host_ports() - set(confinement.ports)
        found += [Denial("port", port) for port in _PORT.findall(output) if int(port) in unreachable]
    lines = [line[:1000] for line in dict.fromkeys(output.splitlines()) if not line.startswith("bwrap: ")]
    for line in filter(_UNSET.search, lines):
        found += [Denial("secret", f"${word}") for word in re.findall(r"\w+", line) if word in confinement.dropped]
    suspects = [line for line in lines if any(sign.search(line) for sign in (_READ_ONLY, _BUSY, _DENIED, _ABSENT))]
    for line in suspects[-MAX_LINES:]:
        if not losses_prevented(line, confinement):
            found += _in_line(line, confinement)
    return list(dict.fromkeys(found))[:MAX_FINDINGS]


def _in_line(line: str, confinement: Confinement) -> Iterator[Denial]:
    mounts = confinement.mounts
    # A message starts with the program's name, and names the file at fault last.
    for match in reversed(list(_PATH.finditer(line.replace("\0", "").replace("unix://", " ")))):
        for spelled in (each.strip("'\"`\u2018\u2019") for each in (match[0], *match[0].split()[-1:])):
            if re.fullmatch("E[A-Z]+", spelled):
                continue
            path = os.path.realpath(os.path.join(confinement.cwd, spelled))
            access, exists = mounts.access(path), os.path.exists(path)
            if access == "hidden" and exists:
                yield Denial("secret", path)
                return
            is_path = exists or " " not in spelled or (" " not in spelled.partition("/")[0])
            if is_path and access in ("read", "absent", "copy") and _READ_ONLY.search(line):
                yield Denial("write", _to_open(path, confinement))
                return
            if exists and access == "write" and mounts.is_fixed(path) and re.search("rmdir|remove|rename", line):
                yield Denial("other", f"moving or removing {path}")
                return
            if exists and _BUSY.search(line) and mounts.is_fixed(path) and not is_socket(path):
                if access == "read":
                    yield Denial("write", path)
                else:
                    yield Denial("other", f"moving or removing {path}")
                return


def _to_open(path: str, confinement: Confinement) -> str:
    """A new file needs its folder, unless that would open the home folder or the working one."""
    chain = list(upwards(path))
    at = next(index for index, each in enumerate(chain) if os.path.exists(each))
    is_wide = chain[at] in (*upwards(confinement.home), *upwards(confinement.cwd))
    if at and is_wide:
        return chain[at - 1]
    return chain[at]
