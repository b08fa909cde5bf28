"""What a command sees of the file system, and the bubblewrap arguments that make it so.

The table maps a few paths to 'write', 'read' or 'hidden'. Any other path has the access of its nearest listed
ancestor. `options` turns the table into mounts in three steps:

1. Each writable folder above a listed path gets an empty tmpfs, which the next step covers again. The kernel refuses
   to rename a mount point, even a covered one, so a command cannot move a guarded path by moving a folder above it.
2. Each path whose access differs from its parent's is mounted, parents first. A hidden folder becomes an empty tmpfs,
   and a hidden file becomes /dev/null on a mount that forbids devices, so that opening it fails.
3. The hidden folders are made read-only. That comes last, since paths shown inside them need mount points.

A sealed command's table starts from the session's view, whose mounts exist already and are not made again.
"""

import os
import stat
from collections.abc import Mapping
from typing import Literal, NamedTuple

from sentinel_tui.repo.paths import upwards, within_any

Access = Literal["write", "read", "hidden", "absent", "scratch", "cache", "copy"]
"""The last four are the seal's: not there, an empty folder of the session's own, a tool cache with a layer over it, and
a settings file without its credentials."""
UNSEEN = ("absent", "scratch", "copy")
"""With these, a command cannot get at what the machine really has there."""
_BASE = "--dev /dev --bind /proc /proc --ro-bind /proc/sys /proc/sys".split()


class Option(NamedTuple):
    """Some of bubblewrap's arguments."""

    words: list[str]
    while_exists: str = ""
    """Left out once this path has gone, as other programs' sockets do at any moment."""


def _is_closed_to_contained_root(folder: str) -> bool:
    """Root enters any folder, but in the sandbox it has no privilege over those of other users."""
    try:
        status = os.stat(folder)
    except OSError:
        return False
    if status.st_uid == 0:
        return False
    if status.st_gid in (os.getgid(), *os.getgroups()):
        return not status.st_mode & stat.S_IXGRP
    return not status.st_mode & stat.S_IXOTH


def _reachable(path: str) -> str:
    """The path, or the locked folder that it lies in: a command could unlock that again."""
    if os.getuid() == 0:
        closed = [folder for folder in upwards(os.path.dirname(path)) if _is_closed_to_contained_root(folder)]
        if closed and os.path.exists(path):
            return closed[-1]
    try:
        os.stat(path)
    except PermissionError:
        return _reachable(os.path.dirname(path))
    except OSError:
        pass
    return path


class MountTable:
    """The access that one command has to each path.

    Everything starts read-only. A later call overrides earlier ones, for its path and all beneath it.
    Paths are absolute, with links resolved. One that does not exist is passed over.
    """

    def __init__(self, view: str = "", given: Mapping[str, Access] | None = None) -> None:
        """`view` is the folder that becomes the root in place of the machine's, and `given` is what it holds."""
        self.view = view
        self._given = given or {}
        self._mounts: dict[str, Access] = {"/": "read", **self._given}
        self._temp_covers: dict[str, str] = {}
        self._sockets: set[str] = set()
        self._covers: dict[str, str] = {}
        self.allowed: frozenset[str] = frozenset()
        """The paths that were made writable by name, even where they were so already."""
        self.overlays: dict[str, list[str]] = {}
        """Options that take the place of the plain mount for some writable paths."""
        self.stand_in = ""
        """What stands before each real path in the home folder that the command is led to, if that is another."""
        self.shared: dict[str, str] = {}
        """What it may read of the session's own folder, by the path at which it finds that."""
        self.reasons: dict[str, Literal["git", "unsaved"]] = {}
        """The paths that are read-only because undo could not bring them back."""
        self.traced_secrets: frozenset[str] = frozenset()
        """Secrets of the tree that the command may not read. If they are many, only the tracer guards most of them."""

    def is_unreadable(self, path: str) -> bool:
        return path in self.traced_secrets or self.access(path) in ("hidden", *UNSEEN)

    def access(self, path: str) -> Access:
        return next(self._mounts[each] for each in upwards(path) if each in self._mounts)

    def entries(self) -> dict[str, Access]:
        return dict(self._mounts)

    def fixed(self) -> frozenset[str]:
        """The mount points, and the folders above them."""
        return frozenset(folder for path in self._mounts if self._differs(path) for folder in upwards(path))

    def is_fixed(self, path: str) -> bool:
        """It can be neither renamed nor removed."""
        return any(path in upwards(each) for each in self._mounts)

    def allow(self, path: str) -> None:
        self.allowed |= {path}
        self._set(path, "write")

    def hide(self, path: str, *, is_socket: bool = False) -> None:
        if self.access(path) in UNSEEN:
            return
        if is_socket:
            self._sockets.add(path)
        # People link a history file to /dev/null.
        if not path.startswith(("/dev/", "/proc/")) or path.startswith("/dev/shm/"):
            self._set(_reachable(path), "hidden")

    def cover(self, path: str, other: str) -> None:
        """Hides a file, and shows the other one in its place."""
        self.hide(path)
        self._covers[path] = other

    def show(self, path: str) -> None:
        if self.access(path) == "hidden":
            self._set(path, "read")
        else:
            self.unseal(path)

    def cover_temp(self, path: str, access: Access, source: str) -> None:
        """Puts a scratch folder or /dev/null over another program's temp file, which may go at any moment."""
        self._mounts[path] = access
        self._temp_covers[path] = source

    def unseal(self, path: str) -> None:
        """Shows what only the seal keeps away. The caches and settings beneath it stay as they are."""
        if self.access(path) in UNSEEN and path != "/" and os.path.exists(path):
            self._mounts[path] = "read"
            # What only the view has would need a mount point in a folder that is now read-only.
            for each in self._given:
                if each.startswith(f"{path}/") and not os.path.lexists(each):
                    self._mounts.pop(each, None)

    def added(self) -> dict[str, Access]:
        """The mounts that must be made for this command, parents first."""
        added: dict[str, Access] = {}
        for path, access in sorted(self._mounts.items()):
            if self._is_given(path):
                is_needed = within_any(path, added)
            else:
                is_needed = self._differs(path)
            if is_needed:
                added[path] = access
        return added

    def protect(self, path: str) -> None:
        """Takes away writing, and shows nothing that was hidden."""
        path = _reachable(path)
        for each, access in list(self._mounts.items()):
            if access == "write" and each.startswith(f"{path}/"):
                self._mounts[each] = "read"
        if self.access(path) == "write" and os.path.exists(path):
            self._mounts[path] = "read"

    def close(self, path: str) -> None:
        """Takes away writing at a listed path, but not at those listed beneath it."""
        self._mounts[path] = "read"

    def options(self) -> list[Option]:
        mounts = self.added()
        lasting = {
            folder for path in mounts.keys() - self._sockets - self._temp_covers.keys() for folder in upwards(path)
        }
        root = ["--bind", self.view, "/"] if self.view else ["--ro-bind", "/", "/"]
        options = [Option([*root, *_BASE])]

        def mount(words: list[str], path: str) -> Option:
            if path in lasting:
                return Option(words)
            return Option(words, while_exists=path)

        # These are covered again, since files could not be renamed across a visible mount.
        above = {folder for path in mounts for folder in upwards(path) if folder not in mounts}
        for folder in sorted((each for each in above if self.access(each) == "write"), reverse=True):
            # Nothing would cover one in the view's temp folder. The tracer refuses to move it.
            if any(each in mounts for each in upwards(folder)):
                options.append(mount(["--tmpfs", folder], folder))
        sealed = []
        for path, access in mounts.items():
            if self._is_given(path):
                options.append(Option(["--bind-try", self.view + path, path]))
            elif access == "scratch":
                options.append(mount(["--bind", self._temp_covers[path], path], path))
            elif access == "write" and path in self.overlays:
                options.append(Option(self.overlays[path]))
            elif access == "write":
                options.append(Option(["--bind-try", path, path]))
            elif access == "read":
                options.append(Option(["--ro-bind-try", path, path]))
            elif os.path.isdir(path):
                options.append(Option(["--tmpfs", path]))
                sealed.append(Option(["--remount-ro", path]))
            else:
                # Opening it fails. An empty file would pass for the secret's content, and git would record that.
                options.append(mount(["--ro-bind", self._covers.get(path, "/dev/null"), path], path))
        shared = [Option(["--ro-bind", source, path]) for path, source in self.shared.items()]
        return options + sealed + shared

    def _is_given(self, path: str) -> bool:
        return self._given.get(path) == self._mounts[path]

    def _differs(self, path: str) -> bool:
        if path in self._given:
            return path != "/"
        # The /dev of the sandbox is its own, so what lies in the host's needs its mount in any case.
        return path != "/" and (self._mounts[path] != self.access(os.path.dirname(path)) or path.startswith("/dev/"))

    def _set(self, path: str, access: Access) -> None:
        if path != "/" and os.path.exists(path):
            self._mounts = {each: was for each, was in self._mounts.items() if not each.startswith(f"{path}/")}
            self._mounts[path] = access
