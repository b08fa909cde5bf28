"""The seccomp filter: which system calls are paused, and which fail as if the kernel lacked them."""

import errno
import os
import struct
from functools import cache

_CALLS: dict[str, tuple[int, int | None]] = {
    # The number on x86-64, then on arm64.
    "open": (2, None),
    "creat": (85, None),
    "openat": (257, 56),
    "openat2": (437, 437),
    "rename": (82, None),
    "renameat": (264, 38),
    "renameat2": (316, 276),
    "unlink": (87, None),
    "rmdir": (84, None),
    "unlinkat": (263, 35),
    "mkdir": (83, None),
    "mkdirat": (258, 34),
    "link": (86, None),
    "linkat": (265, 37),
    "symlink": (88, None),
    "symlinkat": (266, 36),
    "mknod": (133, None),
    "mknodat": (259, 33),
    "bind": (49, 200),
    "truncate": (76, 45),
    "chmod": (90, None),
    "fchmod": (91, 52),
    "fchmodat": (268, 53),
    "fchmodat2": (452, 452),
    "chown": (92, None),
    "fchown": (93, 55),
    "lchown": (94, None),
    "fchownat": (260, 54),
    "utime": (132, None),
    "utimes": (235, None),
    "futimesat": (261, None),
    "utimensat": (280, 88),
    "setxattr": (188, 5),
    "lsetxattr": (189, 6),
    "fsetxattr": (190, 7),
    "removexattr": (197, 14),
    "lremovexattr": (198, 15),
    "fremovexattr": (199, 16),
    "seccomp": (317, 277),
}
MACHINES = ("x86_64", "aarch64")
_AUDIT_ARCHES = (0xC000003E, 0xC00000B7)
_IO_URING_SETUP, _IO_URING_ENTER = 425, 426
_FIRST_UNKNOWN = 463
"""setxattrat. Programs do without the calls from here on, and x32's numbers lie above it too."""
WRITE_FLAGS = os.O_WRONLY | os.O_RDWR | os.O_CREAT | os.O_TRUNC
_NEW_LISTENER = 8

_LOAD, _IF_EQUAL, _IF_AT_LEAST, _IF_ANY_BIT, _RETURN = 0x20, 0x15, 0x35, 0x45, 0x06
_NUMBER_AT, _ARCH_AT, _ARGUMENTS_AT = 0, 4, 16
_ALLOW, _PAUSE, _FAIL = 0x7FFF0000, 0x7FC00000, 0x00050000


@cache
def call_numbers() -> dict[str, int]:
    """By name, for this machine."""
    column = MACHINES.index(os.uname().machine)
    return {name: number for name, row in _CALLS.items() if (number := row[column]) is not None}


@cache
def build_filter(*, pauses_reads: bool) -> bytes:
    """The BPF program. With `pauses_reads` it also pauses opening a file only to read it."""
    arch = _AUDIT_ARCHES[MACHINES.index(os.uname().machine)]
    missing = _instruction(_RETURN, _FAIL | errno.ENOSYS)
    program = [_instruction(_LOAD, _ARCH_AT), _instruction(_IF_EQUAL, arch, if_true=1), missing]
    program.append(_instruction(_LOAD, _NUMBER_AT))
    program += _when(_IF_AT_LEAST, _FIRST_UNKNOWN, [missing])
    for number in (_IO_URING_SETUP, _IO_URING_ENTER):
        program += _when(_IF_EQUAL, number, [missing])
    for name, number in call_numbers().items():
        program += _when(_IF_EQUAL, number, _treatment(name, pauses_reads))
    program.append(_instruction(_RETURN, _ALLOW))
    return b"".join(program)


def _treatment(name: str, pauses_reads: bool) -> list[bytes]:
    allow, pause = _instruction(_RETURN, _ALLOW), _instruction(_RETURN, _PAUSE)
    if name == "seccomp":
        # Once the tracer had died, a listener of the command's own could let its calls through.
        busy = _instruction(_RETURN, _FAIL | errno.EBUSY)
        return [_load_argument(1), *_when(_IF_ANY_BIT, _NEW_LISTENER, [busy]), allow]
    if name not in ("open", "openat"):
        return [pause]
    steps = [_load_argument(1 if name == "open" else 2)]
    steps += _when(_IF_ANY_BIT, os.O_PATH, [allow])
    steps += _when(_IF_ANY_BIT, WRITE_FLAGS, [pause])
    if pauses_reads:
        return [*steps, *_when(_IF_ANY_BIT, os.O_DIRECTORY, [allow]), pause]
    return [*steps, allow]


def _when(test: int, value: int, steps: list[bytes]) -> list[bytes]:
    return [_instruction(test, value, if_false=len(steps)), *steps]


def _load_argument(index: int) -> bytes:
    return _instruction(_LOAD, _ARGUMENTS_AT + 8 * index)


def _instruction(code: int, value: int, *, if_true: int = 0, if_false: int = 0) -> bytes:
    return struct.pack("HBBI", code, if_true, if_false, value)
