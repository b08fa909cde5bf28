"""Puts the calling thread, and all that it starts from then on, under the tracer.

Another program's shell runs it as a script, ahead of the launcher. Each command waits for that, so it imports only
the quickest parts of the standard library.
"""

import _ctypes
import _signal  # type: ignore[import-not-found]
import _socket
import posix
import sys

SOCKET = "tracer.socket"
_SET_NO_NEW_PRIVS = 38
_SET_MODE_FILTER = 1
_SPEC_ALLOW, _NEW_LISTENER, _WAIT_KILLABLE_RECV = 4, 8, 32
_CANNOT_RUN = 126


class _Function(_ctypes.CFuncPtr):
    """A C function that returns an `int`. Importing `ctypes` for it would cost each command milliseconds."""

    _flags_ = _ctypes.FUNCFLAG_CDECL | _ctypes.FUNCFLAG_USE_ERRNO


class _Word(_ctypes._SimpleCData):  # type: ignore[type-arg]
    _type_ = "L"


class _Pointer(_ctypes._SimpleCData):  # type: ignore[type-arg]
    _type_ = "z"


def _call(name: str, *arguments: object) -> int:
    """Calls a function of the C library."""
    library = _ctypes.dlopen(None)  # type: ignore[arg-type]
    result: int = _Function(_ctypes.dlsym(library, name))(*arguments)
    if result < 0:
        raise OSError(_ctypes.get_errno(), posix.strerror(_ctypes.get_errno()))
    return result


def install_filter(seccomp_number: int, program: bytes) -> int:
    """Returns the listener. Only a fatal signal interrupts a call that the tracer has begun, so none is made twice."""
    header = bytes(_Word(len(program) // 8)) + bytes(_Pointer(program))
    _call("prctl", _SET_NO_NEW_PRIVS, _Word(1), _Word(0), _Word(0), _Word(0))
    flags = _SPEC_ALLOW | _NEW_LISTENER | _WAIT_KILLABLE_RECV
    return _call("syscall", _Word(seccomp_number), _Word(_SET_MODE_FILTER), _Word(flags), header)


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
