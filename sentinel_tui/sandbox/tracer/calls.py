"""Makes each paused call on the command's behalf.

A call that must fail for a plain reason, such as making a folder that exists, fails before any ruling: programs
count on those errors, and such a call changes nothing.
"""

import errno
import os
import socket
import stat
import struct
from collections.abc import Callable, Sequence

from sentinel_tui.sandbox.git_settings import harmless_new_config, write_in_place
from sentinel_tui.sandbox.tracer import kernel, times
from sentinel_tui.sandbox.tracer.caller import Caller, as_int
from sentinel_tui.sandbox.tracer.kernel import AT_EMPTY_PATH, AT_FDCWD, AT_SYMLINK_NOFOLLOW, failure
from sentinel_tui.sandbox.tracer.opening import FifoOpening, Opening
from sentinel_tui.sandbox.tracer.recording import Change, Recording
from sentinel_tui.sandbox.tracer.renaming import EXCHANGE, NO_REPLACE, changes_of_rename
from sentinel_tui.sandbox.tracer.resolution import Place, Resolver, Root, held

_MAX_ATTRIBUTE_BYTES = 1 << 16
_MAX_ADDRESS_BYTES = 110
_ACL_USER, _ACL_GROUP = 2, 8


class Calls:
    """For one paused call. Its methods take the call's own arguments, and answer it or raise OSError."""

    def __init__(self, caller: Caller, root: Root, recording: Recording) -> None:
        self.fifo: FifoOpening | None = None
        """Set where the answer comes later."""
        self.unfinished: list[Change] = []
        """What the kernel is left to make."""
        self._caller = caller
        self._resolver = Resolver(root, caller)
        self._recording = recording

    def open(self, start: int, path: int, flags: int, mode: int) -> None:
        opening = Opening(self._caller, self._resolver, self._recording, as_int(flags), mode)
        self.fifo = opening.make(as_int(start), self._caller.text(path))

    def mkdir(self, start: int, path: int, mode: int) -> None:
        place = self._new_entry(start, path)
        self._create(place, lambda: os.mkdir(place.name, mode & 0o7777, dir_fd=place.descriptor), is_folder=True)

    def mknod(self, start: int, path: int, mode: int, device: int) -> None:
        place = self._new_entry(start, path)
        self._create(place, lambda: os.mknod(place.reach, mode & 0xFFFF, device & 0xFFFFFFFF))

    def symlink(self, target: int, start: int, path: int) -> None:
        text = self._caller.text(target)
        place = self._new_entry(start, path)
        self._recording.check_link(place.path)
        self._create(place, lambda: os.symlink(text, place.name, dir_fd=place.descriptor))

    def unlink(self, start: int, path: int, flags: int) -> None:
        if as_int(flags) & ~kernel.AT_REMOVEDIR:
            raise failure(errno.EINVAL)
        place = self._entry(start, path)
        wants_folder = bool(as_int(flags))
        if place.status is None:
            raise _absent(place)
        if wants_folder and place.path == "/.":
            raise failure(errno.EBUSY)
        if wants_folder and place.path in self._recording.removed_afterwards and not _has_entries(place):
            self._make([], place, lambda: None)
            return
        changes = []
        is_folder = stat.S_ISDIR(place.status.st_mode)
        if place.is_entry and is_folder == wants_folder and not _has_entries(place):
            changes = [Change(place.path, "remove", place.status, is_folder, is_dropped=True)]
        remove = os.rmdir if wants_folder else os.unlink
        self._take_names([place], changes, lambda: remove(place.name, dir_fd=place.descriptor))

    def rename(self, source_start: int, source_path: int, start: int, path: int, flags: int) -> None:
        flags = as_int(flags)
        source, target = self._entry(source_start, source_path), self._entry(start, path)
        if not flags and self._take_git_settings(source, target):
            return
        changes = []
        if source.is_entry and target.is_entry and kernel.share_mount(source.descriptor, target.descriptor):
            if source.status is None or (flags & EXCHANGE and target.status is None):
                raise _absent(source)
            if flags == NO_REPLACE and target.status:
                raise failure(errno.EEXIST)
            if flags & EXCHANGE or source.path == target.path or not _has_entries(target):
                changes = changes_of_rename(source, target, flags, self._recording)
            elif stat.S_ISDIR(source.status.st_mode):
                raise failure(errno.EINVAL if target.path.startswith(f"{source.path}/") else errno.ENOTEMPTY)
        self._take_names([source, target], changes, lambda: kernel.rename(source.reach, target.reach, flags))

    def link(self, source_start: int, source_path: int, start: int, path: int, flags: int) -> None:
        """A new name is a new way to change the file, so the file counts as changed."""
        if as_int(flags) & ~(kernel.AT_SYMLINK_FOLLOW | AT_EMPTY_PATH):
            raise failure(errno.EINVAL)
        source = self.named(source_start, source_path, _as_no_follow(flags))
        target = self._new_entry(start, path)
        changes = []
        if source.status and kernel.share_mount(source.descriptor, target.descriptor):
            self._recording.check_read(source.path)
            self._recording.check_shared_name(source.path, target.path)
            if stat.S_ISLNK(source.status.st_mode):
                self._recording.check_link(target.path)
            changes = [*self._recording.changes_to(source, is_harmless=True), Change(target.path, "create", None)]
            self._recording.links.add(source.status, [change.path for change in changes])
        self._make(changes, target, lambda: kernel.link(source.reach, target.reach))

    def bind(self, address: int, size: int) -> None:
        """The kernel makes this one, since a socket remembers the very path that it was bound to.

        Swapping the path gains only an unlogged socket under a name that was free, on a writable mount.
        """
        data = self._caller.read(address, min(max(as_int(size), 0), _MAX_ADDRESS_BYTES))
        path = os.fsdecode(data[2:].partition(b"\0")[0])
        if path and data[:2] == struct.pack("H", socket.AF_UNIX):
            place = self._resolver.entry(AT_FDCWD, path)
            if place.status is None:
                changes = [Change(place.path, "create", None)]
                self.unfinished = self._recording.begin(changes, place, self._caller.call.thread)
        self._caller.listener.let_through(self._caller.call)

    def bind_by_socketcall(self, address: int) -> None:
        """Its arguments are in memory."""
        _, socket_address, size = struct.unpack("3I", self._caller.read(address, 12))
        self.bind(socket_address, size)

    def named(self, start: int, path: int, flags: int = 0) -> Place:
        """What a path leads to, for the calls that change a thing in place."""
        if as_int(flags) & ~(AT_SYMLINK_NOFOLLOW | AT_EMPTY_PATH):
            raise failure(errno.EINVAL)
        text = self._caller.text(path)
        if not text and flags & AT_EMPTY_PATH:
            return held(self._caller.descriptor(as_int(start)))
        return self._resolver.existing(as_int(start), text, follow=not flags & AT_SYMLINK_NOFOLLOW)

    def opened(self, descriptor: int) -> Place:
        if as_int(descriptor) < 0:
            raise failure(errno.EBADF)
        return held(self._caller.descriptor(as_int(descriptor)))

    def truncate(self, place: Place, length: int) -> None:
        if length >> 63:
            raise failure(errno.EINVAL)
        self._resolver.check_proc(place.descriptor, place.path)
        self._change(place, lambda: os.truncate(place.reach, length))

    def chmod(self, place: Place, mode: int) -> None:
        mode &= 0o7777
        is_same = place.status is not None and stat.S_IMODE(place.status.st_mode) == mode
        self._change(place, lambda: os.chmod(place.reach, mode), is_harmless=is_same)

    def chown(self, place: Place, user: int, group: int) -> None:
        user, group = as_int(user), as_int(group)
        # No other ids exist in the sandbox.
        if user not in (-1, os.getuid()) or group not in (-1, os.getgid()):
            raise failure(errno.EROFS if kernel.is_read_only(place.descriptor) else errno.EINVAL)
        self._change(place, lambda: os.chown(place.reach, user, group))

    def set_times(self, start: int, path: int, address: int, flags: int, layout: times.Layout) -> None:
        new_times = times.read(self._caller, address, layout) if address else None
        if path or as_int(start) == AT_FDCWD:
            place = self.named(start, path, flags)
        else:
            place = self.opened(start)
        self._change(place, lambda: kernel.set_times(place.reach, new_times), is_harmless=True)

    def set_attribute(self, place: Place, name: int, address: int, size: int, flags: int) -> None:
        if size > _MAX_ATTRIBUTE_BYTES:
            raise failure(errno.E2BIG)
        key, value = self._caller.text(name), self._caller.read(address, size)
        if key.startswith("system.posix_acl_") and _names_other_ids(value):
            raise failure(errno.EINVAL)
        self._change(place, lambda: os.setxattr(place.reach, key, value, as_int(flags)))

    def remove_attribute(self, place: Place, name: int) -> None:
        key = self._caller.text(name)
        self._change(place, lambda: os.removexattr(place.reach, key))

    def _take_git_settings(self, draft: Place, config: Place) -> bool:
        """Answers the rename by which git changes its settings, if the change is harmless. Else returns False."""
        if draft.path != f"{config.path}.lock" or not self._recording.is_guarded_git_config(config.path):
            return False
        content = harmless_new_config(draft.reach, config.path)
        if content is None or kernel.is_read_only(draft.descriptor):
            return False

        def take() -> None:
            write_in_place(config.path, content)
            os.unlink(draft.reach)

        changes = [
            Change(draft.path, "remove", draft.status, is_dropped=True),
            Change(config.path, "change", config.status, is_checked=True),
        ]
        self._make(changes, draft, take)
        return True

    def _entry(self, start: int, path: int) -> Place:
        return self._resolver.entry(as_int(start), self._caller.text(path))

    def _new_entry(self, start: int, path: int) -> Place:
        place = self._entry(start, path)
        if place.status:
            raise failure(errno.EEXIST)
        return place

    def _create(self, place: Place, call: Callable[[], None], *, is_folder: bool = False) -> None:
        def with_umask() -> None:
            self._caller.adopt_umask()
            call()

        self._make([Change(place.path, "create", None, is_folder)], place, with_umask)

    def _change(self, place: Place, call: Callable[[], None], *, is_harmless: bool = False) -> None:
        self._make(self._recording.changes_to(place, is_harmless=is_harmless), place, call)

    def _take_names(self, places: Sequence[Place], changes: Sequence[Change], call: Callable[[], None]) -> None:
        """The kernel keeps only the caller's own mount points from being moved or removed, and the tracer has none."""

        def unless_fixed() -> None:
            is_fixed = any(place.path in self._recording.fixed for place in places)
            if is_fixed and not kernel.is_read_only(places[0].descriptor):
                raise failure(errno.EBUSY)
            call()

        self._make(changes, places[0], unless_fixed)

    def _make(self, changes: Sequence[Change], place: Place, call: Callable[[], None]) -> None:
        self._caller.confirm()
        logged = self._recording.begin(changes, place, self._caller.call.thread)
        try:
            call()
        finally:
            self._recording.finish(logged)
        self._caller.listener.succeed(self._caller.call)


def _as_no_follow(link_flags: int) -> int:
    """`linkat` follows a link only when told to, and the other calls unless told not to."""
    if link_flags & kernel.AT_SYMLINK_FOLLOW:
        return link_flags & AT_EMPTY_PATH
    return link_flags & AT_EMPTY_PATH | AT_SYMLINK_NOFOLLOW


def _wide_ids(user: int, group: int) -> list[int]:
    """In the 16-bit ids of the oldest calls, the highest stands for -1."""
    return [-1 if each == 0xFFFF else each for each in (user & 0xFFFF, group & 0xFFFF)]


def _absent(place: Place) -> OSError:
    """The kernel looks at the mount before it looks for the name."""
    return failure(errno.EROFS if kernel.is_read_only(place.descriptor) else errno.ENOENT)


def _has_entries(place: Place) -> bool:
    if not place.status or not stat.S_ISDIR(place.status.st_mode):
        return False
    try:
        with os.scandir(place.reach) as entries:
            return any(entries)
    except PermissionError:
        return False


def _names_other_ids(acl: bytes) -> bool:
    entries = acl[4 : 4 + (len(acl) - 4) // 8 * 8]
    own = {_ACL_USER: os.getuid(), _ACL_GROUP: os.getgid()}
    return any(tag in own and number != own[tag] for tag, _, number in struct.iter_unpack("<HHI", entries))


_HERE, _NO_FOLLOW = AT_FDCWD, AT_SYMLINK_NOFOLLOW
HANDLERS: dict[str, Callable[[Calls, tuple[int, ...]], None]] = {
    "open": lambda calls, given: calls.open(_HERE, *given[:3]),
    "creat": lambda calls, given: calls.open(_HERE, given[0], os.O_WRONLY | os.O_CREAT | os.O_TRUNC, given[1]),
    "openat": lambda calls, given: calls.open(*given[:4]),
    "rename": lambda calls, given: calls.rename(_HERE, given[0], _HERE, given[1], 0),
    "renameat": lambda calls, given: calls.rename(given[0], given[1], given[2], given[3], 0),
    "renameat2": lambda calls, given: calls.rename(*given[:5]),
    "unlink": lambda calls, given: calls.unlink(_HERE, given[0], 0),
    "rmdir": lambda calls, given: calls.unlink(_HERE, given[0], kernel.AT_REMOVEDIR),
    "unlinkat": lambda calls, given: calls.unlink(*given[:3]),
    "mkdir": lambda calls, given: calls.mkdir(_HERE, *given[:2]),
    "mkdirat": lambda calls, given: calls.mkdir(*given[:3]),
    "link": lambda calls, given: calls.link(_HERE, given[0], _HERE, given[1], 0),
    "linkat": lambda calls, given: calls.link(*given[:5]),
    "symlink": lambda calls, given: calls.symlink(given[0], _HERE, given[1]),
    "symlinkat": lambda calls, given: calls.symlink(*given[:3]),
    "mknod": lambda calls, given: calls.mknod(_HERE, *given[:3]),
    "mknodat": lambda calls, given: calls.mknod(*given[:4]),
    "bind": lambda calls, given: calls.bind(*given[1:3]),
    "truncate": lambda calls, given: calls.truncate(calls.named(_HERE, given[0]), given[1]),
    "chmod": lambda calls, given: calls.chmod(calls.named(_HERE, given[0]), given[1]),
    "fchmod": lambda calls, given: calls.chmod(calls.opened(given[0]), given[1]),
    "fchmodat": lambda calls, given: calls.chmod(calls.named(*given[:2]), given[2]),
    "fchmodat2": lambda calls, given: calls.chmod(calls.named(given[0], given[1], given[3]), given[2]),
    "chown": lambda calls, given: calls.chown(calls.named(_HERE, given[0]), *given[1:3]),
    "fchown": lambda calls, given: calls.chown(calls.opened(given[0]), *given[1:3]),
    "lchown": lambda calls, given: calls.chown(calls.named(_HERE, given[0], _NO_FOLLOW), *given[1:3]),
    "fchownat": lambda calls, given: calls.chown(calls.named(given[0], given[1], given[4]), *given[2:4]),
    "utime": lambda calls, given: calls.set_times(_HERE, given[0], given[1], 0, times.SECONDS),
    "utimes": lambda calls, given: calls.set_times(_HERE, given[0], given[1], 0, times.MICROSECONDS),
    "futimesat": lambda calls, given: calls.set_times(given[0], given[1], given[2], 0, times.MICROSECONDS),
    "utimensat": lambda calls, given: calls.set_times(given[0], given[1], given[2], given[3], times.NANOSECONDS),
    "setxattr": lambda calls, given: calls.set_attribute(calls.named(_HERE, given[0]), *given[1:5]),
    "lsetxattr": lambda calls, given: calls.set_attribute(calls.named(_HERE, given[0], _NO_FOLLOW), *given[1:5]),
    "fsetxattr": lambda calls, given: calls.set_attribute(calls.opened(given[0]), *given[1:5]),
    "removexattr": lambda calls, given: calls.remove_attribute(calls.named(_HERE, given[0]), given[1]),
    "lremovexattr": lambda calls, given: calls.remove_attribute(calls.named(_HERE, given[0], _NO_FOLLOW), given[1]),
    "fremovexattr": lambda calls, given: calls.remove_attribute(calls.opened(given[0]), given[1]),
    "socketcall": lambda calls, given: calls.bind_by_socketcall(given[1]),
    "truncate_32": lambda calls, given: calls.truncate(calls.named(_HERE, given[0]), as_int(given[1])),
    "truncate64": lambda calls, given: calls.truncate(calls.named(_HERE, given[0]), given[1] | given[2] << 32),
    "chown_16": lambda calls, given: calls.chown(calls.named(_HERE, given[0]), *_wide_ids(*given[1:3])),
    "fchown_16": lambda calls, given: calls.chown(calls.opened(given[0]), *_wide_ids(*given[1:3])),
    "lchown_16": lambda calls, given: calls.chown(calls.named(_HERE, given[0], _NO_FOLLOW), *_wide_ids(*given[1:3])),
    "utime_32": lambda calls, given: calls.set_times(_HERE, given[0], given[1], 0, times.SECONDS_32),
    "utimes_32": lambda calls, given: calls.set_times(_HERE, given[0], given[1], 0, times.MICROSECONDS_32),
    "futimesat_32": lambda calls, given: calls.set_times(given[0], given[1], given[2], 0, times.MICROSECONDS_32),
    "utimensat_32": lambda calls, given: calls.set_times(given[0], given[1], given[2], given[3], times.NANOSECONDS_32),
    "utimensat_time64": lambda calls, given: calls.set_times(given[0], given[1], given[2], given[3], times.PADDED),
}
"""By the name of the system call. Each puts the call's six registers in the order that `Calls` takes them."""
