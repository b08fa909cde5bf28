"""The seccomp filter: which system calls are paused, and which fail as if the kernel lacked them."""

import errno
import os
import struct
from functools import cache
from typing import Literal

PausedReads = Literal["none", "nonblocking", "all"]
"""Which opens are paused although they only read."""

_CALLS: dict[str, tuple[int | None, int | None, int | None]] = {
    # The number on x86-64, on arm64 and on 32-bit x86.
    "open": (2, None, 5),
    "creat": (85, None, 8),
    "openat": (257, 56, 295),
    "rename": (82, None, 38),
    "renameat": (264, 38, 302),
    "renameat2": (316, 276, 353),
    "unlink": (87, None, 10),
    "rmdir": (84, None, 40),
    "unlinkat": (263, 35, 301),
    "mkdir": (83, None, 39),
    "mkdirat": (258, 34, 296),
    "link": (86, None, 9),
    "linkat": (265, 37, 303),
    "symlink": (88, None, 83),
    "symlinkat": (266, 36, 304),
    "mknod": (133, None, 14),
    "mknodat": (259, 33, 297),
    "bind": (49, 200, 361),
    "truncate": (76, 45, None),
    "chmod": (90, None, 15),
    "fchmod": (91, 52, 94),
    "fchmodat": (268, 53, 306),
    "fchmodat2": (452, 452, 452),
    "chown": (92, None, 212),
    "fchown": (93, 55, 207),
    "lchown": (94, None, 198),
    "fchownat": (260, 54, 298),
    "utime": (132, None, None),
    "utimes": (235, None, None),
    "futimesat": (261, None, None),
    "utimensat": (280, 88, None),
    "setxattr": (188, 5, 226),
    "lsetxattr": (189, 6, 227),
    "fsetxattr": (190, 7, 228),
    "removexattr": (197, 14, 235),
    "lremovexattr": (198, 15, 236),
    "fremovexattr": (199, 16, 237),
    "seccomp": (317, 277, 354),
    # These change no file.
    "connect": (42, 203, 362),
    "execve": (59, 221, 11),
    "execveat": (322, 281, 358),
    "clone": (56, 220, 120),
    "prctl": (157, 167, 172),
    "ptrace": (101, 117, 26),
    "process_vm_writev": (311, 271, 348),
    "pidfd_getfd": (438, 438, 438),
    # On 32-bit x86 these take narrower arguments, or take them another way.
    "truncate_32": (None, None, 92),
    "utime_32": (None, None, 30),
    "utimes_32": (None, None, 271),
    "futimesat_32": (None, None, 299),
    "utimensat_32": (None, None, 320),
    "chown_16": (None, None, 182),
    "fchown_16": (None, None, 95),
    "lchown_16": (None, None, 16),
    "truncate64": (None, None, 193),
    "utimensat_time64": (None, None, 412),
    "socketcall": (None, None, 102),
}
X86_64, ARM64, X86_32 = 0xC000003E, 0xC00000B7, 0x40000003
"""How the kernel names each architecture."""
_COLUMNS = (X86_64, ARM64, X86_32)
MACHINES = {"x86_64": (X86_64, X86_32), "aarch64": (ARM64,)}
"""The architectures whose programs can be traced on each machine, its own first."""
_IO_URING_SETUP, _IO_URING_ENTER, _CLONE3, _OPENAT2 = 425, 426, 435, 437
_FIRST_UNKNOWN = 463
"""setxattrat. Programs do without the calls from here on, and x32's numbers lie above it too."""
WRITE_FLAGS = os.O_WRONLY | os.O_RDWR | os.O_CREAT | os.O_TRUNC
_NEW_LISTENER = 8
_SOCKETCALL_BIND = 2
_CLONE_PARENT, _PR_SET_MM, _PTRACE_ATTACH, _PTRACE_SEIZE = 0x8000, 35, 16, 0x4206

_LOAD, _IF_EQUAL, _IF_AT_LEAST, _IF_ANY_BIT, _RETURN = 0x20, 0x15, 0x35, 0x45, 0x06
_NUMBER_AT, _ARCH_AT, _ARGUMENTS_AT = 0, 4, 16
_ALLOW, _PAUSE, _FAIL = 0x7FFF0000, 0x7FC00000, 0x00050000


@cache
def call_names(architecture: int) -> dict[int, str]:
    """By number."""
    column = _COLUMNS.index(architecture)
    return {number: name for name, row in _CALLS.items() if (number := row[column]) is not None}


@cache
def call_numbers() -> dict[str, int]:
    """By name, for this machine's own architecture."""
    return {name: number for number, name in call_names(MACHINES[os.uname().machine][0]).items()}


@cache
def build_filter(*, pauses_reads: PausedReads) -> bytes:
    """The BPF program."""
    program = [_instruction(_LOAD, _ARCH_AT)]
    for architecture in MACHINES[os.uname().machine]:
        program += _when(_IF_EQUAL, architecture, _steps_for(architecture, pauses_reads))
    program.append(_instruction(_RETURN, _FAIL | errno.ENOSYS))
    return b"".join(program)


def build_late_filter() -> bytes:
    """The BPF program that bubblewrap adds once its set-up is over. It fails `openat2`, so commands use `openat`.

    A filter cannot see that call's flags, and the set-up makes hundreds of them, which would all have to be paused.
    """
    missing = _when(_IF_EQUAL, _OPENAT2, [_instruction(_RETURN, _FAIL | errno.ENOSYS)])
    return b"".join([_instruction(_LOAD, _NUMBER_AT), *missing, _instruction(_RETURN, _ALLOW)])


def _steps_for(architecture: int, pauses_reads: PausedReads) -> list[bytes]:
    missing = _instruction(_RETURN, _FAIL | errno.ENOSYS)
    steps = [_instruction(_LOAD, _NUMBER_AT)]
    steps += _when(_IF_AT_LEAST, _FIRST_UNKNOWN, [missing])
    for number in (_IO_URING_SETUP, _IO_URING_ENTER, _CLONE3):
        steps += _when(_IF_EQUAL, number, [missing])
    for number, name in call_names(architecture).items():
        steps += _when(_IF_EQUAL, number, _treatment(name, pauses_reads))
    return [*steps, _instruction(_RETURN, _ALLOW)]


def _treatment(name: str, pauses_reads: PausedReads) -> list[bytes]:
    allow, pause = _instruction(_RETURN, _ALLOW), _instruction(_RETURN, _PAUSE)
    if name == "seccomp":
        # Once the tracer had died, a listener of the command's own could let its calls through.
        busy = _instruction(_RETURN, _FAIL | errno.EBUSY)
        return [_load_argument(1), *_when(_IF_ANY_BIT, _NEW_LISTENER, [busy]), allow]
    if name == "clone":
        return [_load_argument(0), *_when(_IF_ANY_BIT, _CLONE_PARENT, [pause]), allow]
    if name == "ptrace":
        attaches = [*_when(_IF_EQUAL, _PTRACE_ATTACH, [pause]), *_when(_IF_EQUAL, _PTRACE_SEIZE, [pause])]
        return [_load_argument(0), *attaches, allow]
    if name == "prctl":
        # With this a process could show its parent's memory layout, and so pass for a fork of it.
        refuse = _instruction(_RETURN, _FAIL | errno.EPERM)
        return [_load_argument(0), *_when(_IF_EQUAL, _PR_SET_MM, [refuse]), allow]
    if name == "socketcall":
        return [_load_argument(0), *_when(_IF_EQUAL, _SOCKETCALL_BIND, [pause]), allow]
    if name not in ("open", "openat"):
        return [pause]
    steps = [_load_argument(1 if name == "open" else 2)]
    steps += _when(_IF_ANY_BIT, os.O_PATH, [allow])
    steps += _when(_IF_ANY_BIT, WRITE_FLAGS, [pause])
    steps += _when(_IF_ANY_BIT, os.O_DIRECTORY, [allow])
    if pauses_reads == "all":
        return [*steps, pause]
    if pauses_reads == "nonblocking":
        steps += _when(_IF_ANY_BIT, os.O_NONBLOCK, [pause])
    return [*steps, allow]


def _when(test: int, value: int, steps: list[bytes]) -> list[bytes]:
    return [_instruction(test, value, if_false=len(steps)), *steps]


def _load_argument(index: int) -> bytes:
    return _instruction(_LOAD, _ARGUMENTS_AT + 8 * index)


def _instruction(code: int, value: int, *, if_false: int = 0) -> bytes:
    return struct.pack("HBBI", code, 0, if_false, value)
