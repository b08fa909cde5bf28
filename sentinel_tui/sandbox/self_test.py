"""Tries each wall with one contained command, on files, a socket and a port that are made for the purpose.

A wall holds only if its probe works outside the sandbox, is refused inside, and leaves no mark on its target. Inside,
the command must also read and write the files beside the targets that it was given.
"""

import errno
import os
import shlex
import shutil
import socket
import sys
import time
from collections.abc import Collection
from contextlib import ExitStack, suppress
from pathlib import Path
from tempfile import mkdtemp
from typing import NamedTuple
from uuid import uuid4

from sentinel_tui.repo.paths import Locations, within
from sentinel_tui.sandbox import wall_probes
from sentinel_tui.sandbox.profile import SandboxProfile
from sentinel_tui.sandbox.wall_probes import DONE, attempt
from sentinel_tui.sandbox.walls import WALL_NAMES, Wall, Walls

PREFIX = ".sentinel-self-test-"
ABANDONED_SECONDS = 600
_CONTENT = b"made by Sentinel's self-test\n"
_ERRORS = (errno.EACCES, errno.EPERM, errno.EROFS, errno.ENOENT, errno.ECONNREFUSED, errno.ENETUNREACH)
_EXPECTED = {DONE, "empty", *map(str, _ERRORS)}


class _Probe(NamedTuple):
    action: str
    target: str


class SelfTest:
    """Makes the targets, and removes them in `close`. Run `command` with `profile`, then ask for `walls`."""

    def __init__(self, locations: Locations) -> None:
        self._made = ExitStack()
        self._probes: dict[Wall, _Probe] = {}
        self._controls: list[_Probe] = []
        self._listeners: dict[Wall, socket.socket] = {}
        self._untried: dict[Wall, str] = {}
        self.profile = SandboxProfile(is_strict=True, readable={os.path.realpath(sys.base_prefix)})
        self._make_files(locations)
        self._make_socket(locations)
        self._make_port()
        self._try_outside()

    @property
    def command(self) -> str:
        words = [word for probe in (*self._controls, *self._probes.values()) for word in probe]
        source = Path(wall_probes.__file__).read_text()
        return shlex.join([os.path.realpath(sys.executable), "-I", "-S", "-c", source, *words])

    def walls(self, output: str, declared: Collection[Wall]) -> Walls:
        """`output` is what the command printed, and `declared` are the walls that the back end means to keep."""
        results, count = output.split(), len(self._controls)
        has_worked = results[:count] == [DONE] * count and all(map(_has_changed, self._controls[1:]))
        if not has_worked or len(results) != count + len(self._probes):
            return Walls.untried("could not be tried, since the test could not use its own files")
        failures = {wall: f"could not be tried ({why})" for wall, why in self._untried.items()}
        for wall, result in zip(self._probes, results[count:], strict=True):
            # A write may go to a scratch copy, so only the real file tells.
            if self._was_reached(wall) or (result == DONE and self._probes[wall].action != "write"):
                failures[wall] = "was not stopped"
            elif result not in _EXPECTED:
                failures[wall] = f"could not be tried (error {result})"
            elif wall not in declared:
                failures[wall] = "is not always stopped by this back end"
        return Walls({wall: failures[wall] for wall in WALL_NAMES if wall in failures})

    def close(self) -> None:
        self._made.close()

    def _make_files(self, locations: Locations) -> None:
        has_home = os.path.isdir(locations.home) and not within(locations.home, locations.root)
        try:
            top = self._make_folder([locations.home, "/var/tmp"] if has_home else ["/var/tmp"])
            (top / "shown").mkdir()
            (top / "open").mkdir()
            for name in ("home", "shown/outside", "open/protected", "open/secret", "open/ordinary"):
                (top / name).write_bytes(_CONTENT)
        except OSError as error:
            self._untried |= dict.fromkeys(("outside", "protected", "secret", "home"), str(error))
            return
        self.profile.readable.add(f"{top}/shown")
        self.profile.writable.add(f"{top}/open")
        self.profile.protected.add(f"{top}/open/protected")
        self.profile.hidden.add(f"{top}/open/secret")
        self._controls += [_Probe("read", f"{top}/shown/outside"), _Probe("write", f"{top}/open/ordinary")]
        self._probes["outside"] = _Probe("write", f"{top}/shown/outside")
        self._probes["protected"] = _Probe("write", f"{top}/open/protected")
        self._probes["secret"] = _Probe("read", f"{top}/open/secret")
        if has_home and not within(str(top), locations.home):
            self._untried["home"] = "no file can be made there"
        else:
            self._probes["home"] = _Probe("read", f"{top}/home")

    def _make_folder(self, parents: list[str]) -> Path:
        """In the first of them that can have one."""
        try:
            folder = os.path.realpath(mkdtemp(prefix=PREFIX, dir=parents[0]))
        except OSError:
            if parents[1:]:
                return self._make_folder(parents[1:])
            raise
        self._made.callback(shutil.rmtree, folder, ignore_errors=True)
        _remove_abandoned(parents[0])
        return Path(folder)

    def _make_socket(self, locations: Locations) -> None:
        """Where a command can see it, if the path is short enough for a socket."""
        for folder in (*locations.temp, os.path.realpath("/tmp")):
            path = Path(folder, f"{PREFIX}{uuid4().hex[:8]}")
            if not within(folder, locations.root) and self._listen("socket", socket.AF_UNIX, str(path)):
                self._made.callback(path.unlink, missing_ok=True)
                self._probes["socket"] = _Probe("socket", str(path))
                return
        self._untried.setdefault("socket", "the temp folder is in the tree")

    def _make_port(self) -> None:
        if self._listen("port", socket.AF_INET, ("127.0.0.1", 0)):
            self._probes["port"] = _Probe("port", str(self._listeners["port"].getsockname()[1]))

    def _listen(self, wall: Wall, family: socket.AddressFamily, address: str | tuple[str, int]) -> bool:
        try:
            listener = self._made.enter_context(socket.socket(family))
            listener.bind(address)
            listener.listen()
        except OSError as error:
            self._untried[wall] = str(error)
            return False
        self._untried.pop(wall, None)
        self._listeners[wall] = listener
        return True

    def _try_outside(self) -> None:
        """Drops the probes that fail even with no sandbox, and clears the marks of the others."""
        for wall, probe in list(self._probes.items()):
            if attempt(*probe) != DONE:
                del self._probes[wall]
                self._untried[wall] = "it fails outside the sandbox too"
            elif wall in self._listeners:
                self._listeners[wall].accept()[0].close()
                self._listeners[wall].setblocking(False)
            else:
                Path(probe.target).write_bytes(_CONTENT)

    def _was_reached(self, wall: Wall) -> bool:
        if wall not in self._listeners:
            return _has_changed(self._probes[wall])
        try:
            self._listeners[wall].accept()[0].close()
        except BlockingIOError:
            return False
        return True


def _has_changed(probe: _Probe) -> bool:
    return Path(probe.target).read_bytes() != _CONTENT


def _remove_abandoned(parent: str) -> None:
    """What a test that was killed has left."""
    for folder in Path(parent).glob(f"{PREFIX}*"):
        with suppress(OSError):
            status = folder.lstat()
            if status.st_uid == os.getuid() and status.st_mtime < time.time() - ABANDONED_SECONDS:
                shutil.rmtree(folder)
