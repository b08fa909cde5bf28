"""The system calls that the tracer needs and Python lacks. Each raises OSError."""

import ctypes
import fcntl
import os
import struct
from contextlib import suppress
from functools import cache

AT_FDCWD, AT_SYMLINK_NOFOLLOW, AT_REMOVEDIR, AT_SYMLINK_FOLLOW, AT_EMPTY_PATH = -100, 0x100, 0x200, 0x400, 0x1000
RESOLVE_NO_SYMLINKS, RESOLVE_BENEATH, RESOLVE_IN_ROOT = 0x04, 0x08, 0x10
_OPENAT2, _PIDFD_GETFD = 437, 438
_RENAMEAT2 = {"x86_64": 316, "aarch64": 276}
_STATX = {"x86_64": 332, "aarch64": 291}
_STATX_MOUNT_ID, _MOUNT_ID_AT = 0x1000, 144
_CAPABILITY_VERSION = 0x20080522
_PROC_MAGIC = 0x9FA0

libc = ctypes.CDLL(None, use_errno=True)
libc.process_vm_readv.argtypes = (ctypes.c_int, *[ctypes.c_void_p] * 5)
_word = ctypes.c_long
_buffer = ctypes.create_string_buffer(1 << 16)
_buffer_address = ctypes.addressof(_buffer)
_view = memoryview(_buffer)
_range = struct.Struct("QQ").pack


def failure(number: int) -> OSError:
    return OSError(number, os.strerror(number))


def checked(result: int) -> int:
    if result < 0:
        raise failure(ctypes.get_errno())
    return result


def by_descriptor(descriptor: int) -> str:
    """A path that leads to exactly what the descriptor holds, through the mount that it was opened on."""
    return f"/proc/self/fd/{descriptor}"


def path_of(descriptor: int) -> str:
    return os.readlink(str(descriptor), dir_fd=_own_descriptors())


@cache
def _own_descriptors() -> int:
    return os.open("/proc/self/fd", os.O_PATH)


def read_memory(pid: int, address: int, size: int) -> bytes:
    """At most 64 KiB. Fewer bytes come back where the memory ends."""
    count = checked(libc.process_vm_readv(pid, _range(_buffer_address, size), 1, _range(address, size), 1, 0))
    return _view[:count].tobytes()


def open_folder(start: int, path: str, resolve: int) -> int:
    how = _how_to_open_folder(resolve)
    return checked(libc.syscall(_OPENAT2, start, os.fsencode(path), how, _word(len(how))))


@cache
def _how_to_open_folder(resolve: int) -> bytes:
    return struct.pack("QQQ", os.O_PATH | os.O_DIRECTORY | os.O_CLOEXEC, 0, resolve)


def copy_descriptor(pid: int, descriptor: int) -> int:
    process = os.pidfd_open(pid)
    try:
        return checked(libc.syscall(_PIDFD_GETFD, process, descriptor, 0))
    finally:
        os.close(process)


def rename(source: str, target: str, flags: int) -> None:
    number = _RENAMEAT2[os.uname().machine]
    checked(libc.syscall(number, AT_FDCWD, os.fsencode(source), AT_FDCWD, os.fsencode(target), flags))


def link(source: str, target: str) -> None:
    """`source` comes from `by_descriptor`."""
    checked(libc.linkat(AT_FDCWD, os.fsencode(source), AT_FDCWD, os.fsencode(target), AT_SYMLINK_FOLLOW))


def set_times(path: str, times: bytes | None) -> None:
    checked(libc.utimensat(AT_FDCWD, os.fsencode(path), times, 0))


def is_in_proc(descriptor: int) -> bool:
    facts = (ctypes.c_long * 16)()
    checked(libc.fstatfs(descriptor, facts))
    return bool(facts[0] == _PROC_MAGIC)


def has_writers(path: str) -> bool | None:
    """Whether any process has the file open for writing, or None where that cannot be told.

    The kernel grants a read lease only when none has.
    """
    with suppress(OSError):
        descriptor = os.open(path, os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK)
        try:
            fcntl.fcntl(descriptor, fcntl.F_SETLEASE, fcntl.F_RDLCK)
        except BlockingIOError:
            return True
        finally:
            os.close(descriptor)
        return False
    return None


def drop_capabilities() -> None:
    """Commands have none, and a call that is made for one must fail where its own would."""
    checked(libc.capset(struct.pack("Ii", _CAPABILITY_VERSION, 0), bytes(24)))


def is_read_only(descriptor: int) -> bool:
    return bool(os.fstatvfs(descriptor).f_flag & os.ST_RDONLY)


def share_mount(first: int, second: int) -> bool:
    """The kernel neither renames nor links from one mount to another."""
    return first == second or _mount_of(first) == _mount_of(second)


def _mount_of(descriptor: int) -> bytes:
    facts = ctypes.create_string_buffer(256)
    checked(libc.syscall(_STATX[os.uname().machine], descriptor, b"", AT_EMPTY_PATH, _STATX_MOUNT_ID, facts))
    return facts.raw[_MOUNT_ID_AT : _MOUNT_ID_AT + 8]
