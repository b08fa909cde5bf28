"""A script that runs its arguments with others' abstract Unix sockets out of reach, on Linux 6.12 and later."""

import ctypes
import os
import signal
import sys

LANDLOCK_CREATE_RULESET = 444
LANDLOCK_RESTRICT_SELF = 446
SCOPE_ABSTRACT_UNIX_SOCKET = 1

if __name__ == "__main__":
    syscall = ctypes.CDLL(None).syscall
    attributes = (ctypes.c_uint64 * 3)(0, 0, SCOPE_ABSTRACT_UNIX_SOCKET)
    ruleset = syscall(LANDLOCK_CREATE_RULESET, attributes, ctypes.c_size_t(ctypes.sizeof(attributes)), 0)
    if ruleset >= 0:
        syscall(LANDLOCK_RESTRICT_SELF, ruleset, 0)
    # Python ignores these, and a program would inherit that.
    for number in (signal.SIGPIPE, signal.SIGXFSZ):
        signal.signal(number, signal.SIG_DFL)
    os.execv(sys.argv[1], sys.argv[1:])
