"""Resolves a caller's path as the kernel would, inside the command's own root and mounts.

The result is held by descriptor, so what is ruled on is what is then changed, whatever becomes of the path.
"""

import errno
import os
import stat
from typing import NamedTuple

from sentinel_tui.sandbox.tracer import kernel
from sentinel_tui.sandbox.tracer.caller import Caller

MAX_LINKS = 40
DELETED = " (deleted)"
_DOTS = ("", ".", "..")
_OPEN_TO_ALL = frozenset({"cmdline", "comm", "stat", "statm", "status", "cgroup", "limits", "oom_score", "children"})
"""The files in /proc that one command may read of another's process."""


class Place(NamedTuple):
    """A name in a folder, or with no name, whatever the descriptor holds."""

    descriptor: int
    name: str
    path: str
    """As the command sees it. Mounts keep their paths, so it is the host's too."""
    status: os.stat_result | None
    """None where nothing is there."""

    @property
    def reach(self) -> str:
        """The path by which the tracer gets there."""
        if self.name:
            return f"{kernel.by_descriptor(self.descriptor)}/{self.name}"
        return kernel.by_descriptor(self.descriptor)

    @property
    def is_entry(self) -> bool:
        """False for `.` and `..`, which the kernel refuses to make, remove or rename."""
        return self.name.rstrip("/") not in _DOTS


class Root:
    """What all of a command's processes share, since none may change its root or enter a namespace."""

    def __init__(self, thread: int) -> None:
        self.user_namespace = os.stat(f"/proc/{thread}/ns/user").st_ino
        self.descriptor = os.open(f"/proc/{thread}/root", os.O_PATH)
        self.mount_namespace = os.open(f"/proc/{thread}/ns/mnt", os.O_RDONLY)
        self.status = os.fstat(self.descriptor)
        self.proc_device = os.stat("proc", dir_fd=self.descriptor).st_dev
        self.is_tampered = False
        """One process may have changed another, so none is known to be the program that was started."""

    def close(self) -> None:
        os.close(self.descriptor)
        os.close(self.mount_namespace)


class Resolver:
    """For one call. `start` is always one of the caller's descriptors, or AT_FDCWD."""

    def __init__(self, root: Root, caller: Caller) -> None:
        self._root = root
        self._caller = caller
        self._links = 0
        self._parents: dict[tuple[int, str], int] = {}
        """A rename's two names mostly lie in one folder."""

    def entry(self, start: int, path: str) -> Place:
        """For making, removing or renaming a name. A link there is not followed, and a final slash is kept."""
        bare = path.rstrip("/")
        folder, slash, name = bare.rpartition("/")
        if not bare:
            parent = self._start(start, path)
        elif (start, folder + slash) in self._parents:
            parent = self._parents[start, folder + slash]
        else:
            parent = self._parents[start, folder + slash] = self._folder(self._start(start, path), folder + slash)
        place = _place(parent, name or ".")
        if bare != path:
            return place._replace(name=f"{place.name}/")
        return place

    def file(self, start: int, path: str, *, follow: bool) -> Place:
        """For opening, so there may be nothing there yet."""
        return self._file(self._start(start, path), path, follow)

    def existing(self, start: int, path: str, *, follow: bool) -> Place:
        """The thing itself, held with no name."""
        return held(self._pin(self.file(start, path, follow=follow)))

    def check_proc(self, descriptor: int, path: str) -> None:
        """The tracer may look into any process of the session, so it must keep a command to its own."""
        if not kernel.is_in_proc(descriptor):
            return
        if os.fstat(descriptor).st_dev != self._root.proc_device:
            raise kernel.failure(errno.EACCES)
        names = path.split("/")
        if len(names) < 4 or not names[2].isdecimal() or names[-1] in _OPEN_TO_ALL:
            return
        if os.stat(f"proc/{names[2]}/ns/user", dir_fd=self._root.descriptor).st_ino != self._root.user_namespace:
            raise kernel.failure(errno.EACCES)
        if names[-1] == "mem":
            self._root.is_tampered = True

    def _start(self, start: int, path: str) -> int:
        if not path:
            raise kernel.failure(errno.ENOENT)
        if path[0] == "/":
            return self._root.descriptor
        return self._caller.descriptor(start)

    def _pin(self, place: Place) -> int:
        if not place.name:
            return place.descriptor
        return self._caller.hold(os.open(place.name, os.O_PATH | os.O_NOFOLLOW, dir_fd=place.descriptor))

    def _file(self, start: int, path: str, follow: bool) -> Place:
        folder, slash, name = path.rpartition("/")
        if name in _DOTS:
            return held(self._folder(start, path))
        place = _place(self._folder(start, folder + slash), name)
        if follow and place.status and stat.S_ISLNK(place.status.st_mode):
            return self._follow(place, place.status)
        return place

    def _folder(self, start: int, path: str) -> int:
        if not path:
            return start
        if path[0] == "/":
            start, limit = self._root.descriptor, kernel.RESOLVE_IN_ROOT
        else:
            limit = kernel.RESOLVE_BENEATH
        try:
            return self._caller.hold(kernel.open_folder(start, path, limit | kernel.RESOLVE_NO_SYMLINKS))
        except OSError as error:
            if error.errno not in (errno.ELOOP, errno.EXDEV, errno.EAGAIN):
                raise
        # It has a link, which may depend on who follows it, or it climbs above its start.
        for name in filter(None, path.split("/")):
            if name == ".." and os.path.samestat(os.fstat(start), self._root.status):
                continue
            if name in _DOTS:
                start = self._caller.hold(os.open(name, os.O_PATH, dir_fd=start))
            else:
                start = self._pin(self._file(start, name, follow=True))
        if not stat.S_ISDIR(os.fstat(start).st_mode):
            raise kernel.failure(errno.ENOTDIR)
        return start

    def _follow(self, link: Place, status: os.stat_result) -> Place:
        self._links += 1
        if self._links > MAX_LINKS:
            raise kernel.failure(errno.ELOOP)
        if status.st_dev == self._root.proc_device:
            return self._follow_in_proc(link)
        folder = os.fstat(link.descriptor)
        is_shared = folder.st_mode & stat.S_ISVTX and folder.st_mode & stat.S_IWOTH
        if is_shared and status.st_uid not in (os.getuid(), folder.st_uid):
            raise kernel.failure(errno.EACCES)  # As under the kernel's fs.protected_symlinks.
        return self._file(link.descriptor, os.readlink(link.name, dir_fd=link.descriptor), follow=True)

    def _follow_in_proc(self, link: Place) -> Place:
        if link.path in ("/proc/self", "/proc/thread-self"):
            target = self._caller.status("NStgid")[-1].decode()
            if link.name == "thread-self":
                target += f"/task/{self._caller.status('NSpid')[-1].decode()}"
        elif link.path.split("/")[2].isdecimal():
            # Such a link leads to an open file, not to a path.
            self.check_proc(link.descriptor, link.path)
            return held(self._caller.hold(os.open(link.name, os.O_PATH, dir_fd=link.descriptor)))
        else:
            target = os.readlink(link.name, dir_fd=link.descriptor)
        return self._file(link.descriptor, target, follow=True)


def held(descriptor: int) -> Place:
    return Place(descriptor, "", kernel.path_of(descriptor), os.fstat(descriptor))


def _place(folder: int, name: str) -> Place:
    try:
        status = os.stat(name, dir_fd=folder, follow_symlinks=False)
    except FileNotFoundError:
        status = None
    return Place(folder, name, f"{kernel.path_of(folder).rstrip('/')}/{name}", status)
