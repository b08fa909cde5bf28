"""Puts the calling thread, and all that it starts from then on, under the tracer.

Another program's shell runs it as a script, ahead of the launcher. Each command waits for that, so it imports only
the quickest parts of the standard library.
"""

import _signal  # type: ignore[import-not-found]
import _socket
import ctypes
import posix
import sys

SOCKET = "tracer.socket"
_SET_NO_NEW_PRIVS = 38
_SET_MODE_FILTER = 1
_SPEC_ALLOW, _NEW_LISTENER, _WAIT_KILLABLE_RECV = 4, 8, 32
_CANNOT_RUN = 126


def install_filter(seccomp_number: int, program: bytes) -> int:
    """Returns the listener. Only a fatal signal interrupts a call that the tracer has begun, so none is made twice."""
    libc, word = ctypes.CDLL(None, use_errno=True), ctypes.c_ulong
    instructions = ctypes.create_string_buffer(program)
    header = (word * 2)(len(program) // 8, ctypes.addressof(instructions))
    libc.prctl(_SET_NO_NEW_PRIVS, word(1), word(0), word(0), word(0))
    flags = _SPEC_ALLOW | _NEW_LISTENER | _WAIT_KILLABLE_RECV
    listener: int = libc.syscall(word(seccomp_number), word(_SET_MODE_FILTER), word(flags), header)
    if listener < 0:
        raise OSError(ctypes.get_errno(), posix.strerror(ctypes.get_errno()))
    return listener


def attach(folder: str, mark: str, seccomp_number: int, program: bytes) -> None:
    """Installs the filter, and hands its listener to the tracer whose socket is in `folder`."""
    line = _socket.socket(_socket.AF_UNIX, _socket.SOCK_DGRAM)
    try:
        # A socket's address is too short for some folders' paths.
        handle = posix.open(folder, posix.O_PATH)
        try:
            line.connect(f"/proc/self/fd/{handle}/{SOCKET}")
        finally:
            posix.close(handle)
        listener = install_filter(seccomp_number, program)
        try:
            rights = (_socket.SOL_SOCKET, _socket.SCM_RIGHTS, listener.to_bytes(4, sys.byteorder))
            line.sendmsg([mark.encode()], [rights])
        finally:
            posix.close(listener)
    finally:
        line.close()


def _run(mark: str, seccomp_number: str, filter_name: str, *argv: str) -> None:
    folder = __file__.rpartition("/")[0]
    with open(f"{folder}/{filter_name}", "rb") as file:
        program = file.read()
    # Python sets LC_CTYPE and ignores two signals, and the command would inherit that.
    with open("/proc/self/environ", "rb") as file:
        entries = [entry.partition(b"=") for entry in file.read().split(b"\0")]
    for number in (_signal.SIGPIPE, _signal.SIGXFSZ):
        _signal.signal(number, _signal.SIG_DFL)
    try:
        attach(folder, mark, int(seccomp_number), program)
    except OSError as error:
        print(f"sentinel: the command was not run, since its writes cannot be traced: {error}", file=sys.stderr)
        sys.exit(_CANNOT_RUN)
    posix.execve(argv[0], argv, {name: value for name, _, value in entries if name})


if __name__ == "__main__":
    _run(*sys.argv[1:])
