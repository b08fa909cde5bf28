"""Makes mounts in a session's namespace. It runs as a script, on the standard library alone.

Its argument is the id of the session's first process. Its input is a kind, a source and a target for each mount,
all ended by null bytes. Mounting here needs nothing of bubblewrap, and is done once for all commands.
"""

import ctypes
import os
import sys

_BIND, _RECURSIVE, _NO_SUID_OR_DEVICES = 0x1000, 0x4000, 6
_MOUNT_SETATTR, _AT_FDCWD, _AT_RECURSIVE, READ_ONLY = 442, -100, 0x8000, 1
_DETACH, _NO_FOLLOW = 2, 8
_libc = ctypes.CDLL(None, use_errno=True)


def _check(result: int, path: bytes) -> None:
    if result < 0:
        raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()), os.fsdecode(path))


def _mount(source: bytes, target: bytes, kind: bytes | None, flags: int, options: bytes | None = None) -> None:
    _check(_libc.mount(source, target, kind, ctypes.c_ulong(flags), options), target)


def bind(source: bytes, target: bytes, attributes: int) -> None:
    _mount(source, target, None, _BIND | _RECURSIVE)
    values = (ctypes.c_uint64 * 4)(attributes | _NO_SUID_OR_DEVICES, 0, 0, 0)
    call, start, flags, size = map(ctypes.c_long, (_MOUNT_SETATTR, _AT_FDCWD, _AT_RECURSIVE, ctypes.sizeof(values)))
    _check(_libc.syscall(call, start, target, flags, values, size), target)


def _overlay(cache: bytes, layer: bytes, target: bytes) -> None:
    # The folders are named by descriptor, since a comma or a colon in a path would end it.
    folders = tuple(os.open(path, os.O_PATH) for path in (cache, layer + b"/upper", layer + b"/work"))
    options = b"lowerdir=/proc/self/fd/%d,upperdir=/proc/self/fd/%d,workdir=/proc/self/fd/%d,userxattr" % folders
    _mount(b"overlay", target, b"overlay", _NO_SUID_OR_DEVICES, options)


def _layer_over(cache: bytes, layer: bytes, target: bytes) -> None:
    """Where the layer's file system cannot hold an overlay it is kept in memory, and failing that it starts empty."""
    try:
        _overlay(cache, layer, target)
    except OSError:
        _mount(b"tmpfs", layer, b"tmpfs", _NO_SUID_OR_DEVICES, b"size=10%")
        os.mkdir(layer + b"/upper")
        os.mkdir(layer + b"/work")
        try:
            _overlay(cache, layer, target)
        except OSError:
            bind(layer + b"/upper", target, 0)


def _make(kind: bytes, source: bytes, target: bytes, view: bytes) -> None:
    if kind == b"unmount":
        _libc.umount2(target, _DETACH | _NO_FOLLOW)  # If it fails, the next mount there covers this one.
    elif kind == b"cache":
        _layer_over(target.removeprefix(view), source, target)
    elif kind in (b"write", b"scratch"):
        bind(source, target, 0)
    else:
        bind(source, target, READ_ONLY)


def main(pid: str, view: bytes) -> None:
    words = sys.stdin.buffer.read().split(b"\0")[:-1]
    own_proc = os.open("/proc", os.O_PATH)
    for handle in [os.open(f"{pid}/ns/{name}", os.O_RDONLY, dir_fd=own_proc) for name in ("user", "mnt", "pid")]:
        _check(_libc.setns(handle, 0), b"the session's namespaces")
    # Only a child is in the session's process table, and so has a /proc/self there.
    if os.fork():
        sys.exit(os.waitstatus_to_exitcode(os.wait()[1]))
    for kind, source, path in zip(words[::3], words[1::3], words[2::3], strict=True):
        try:
            _make(kind, source, view + path, view)
        except FileNotFoundError:
            continue  # Another program's temp file can go at any moment.


if __name__ == "__main__":
    main(sys.argv[1], os.fsencode(sys.argv[2]))
