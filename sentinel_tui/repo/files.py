"""File locks and atomic writes, for files that several Sentinel processes share.

The kernel drops a lock when its process ends, however it ends, and keeps it while the process is merely suspended.
So a held lock also shows that its owner is alive.
"""

import fcntl
import os
from contextlib import suppress
from pathlib import Path
from typing import IO


def lock(file: IO[str] | int, *, shared: bool = False, wait: bool = True) -> None:
    """Locks an open file until it is closed. Without `wait`, raises BlockingIOError if another has the lock."""
    operation = fcntl.LOCK_EX
    if shared:
        operation = fcntl.LOCK_SH
    if not wait:
        operation |= fcntl.LOCK_NB
    fcntl.flock(file, operation)


def open_locked(path: Path, *, shared: bool = False, wait: bool = True) -> IO[str]:
    """Opens a lock file, creating it if need be, and locks it. Close the result to unlock."""
    file = path.open("a")
    try:
        lock(file, shared=shared, wait=wait)
    except BaseException:
        file.close()
        raise
    return file


def is_locked(path: Path, *, count_shared: bool = True) -> bool:
    """Whether anyone has a lock on the file. A missing file has none, and any other OSError is raised."""
    try:
        with path.open() as file:
            lock(file, shared=not count_shared, wait=False)
    except FileNotFoundError:
        return False
    except BlockingIOError:
        return True
    return False


def flush(descriptor: int) -> None:
    """Makes a file or folder outlast a power cut, and with it all that `os.fsync` has sent to the same drive.

    On macOS `fsync` leaves the data in the drive's cache. Some file systems there can do no more than that.
    """
    os.fsync(descriptor)
    if hasattr(fcntl, "F_FULLFSYNC"):
        with suppress(OSError):
            fcntl.fcntl(descriptor, fcntl.F_FULLFSYNC)


def write_atomically(
    path: Path, data: bytes, *, durable: bool = True, mode: int | None = 0o600, draft: Path | None = None
) -> None:
    """Writes a draft beside `path` and renames it, so that a reader or a kill finds the old content or the new.

    With `durable` the content is on the disk before the rename, so the same holds after a power cut.
    A `mode` of None gives the usual one for a new file. Name a `draft` only while holding a lock on `path`.
    """
    flags = os.O_WRONLY | os.O_CREAT | os.O_TRUNC
    if draft is None:
        draft = path.with_name(f".sentinel-{os.urandom(16).hex()}.tmp")
        flags |= os.O_EXCL
    try:
        with open(os.open(draft, flags, 0o666 if mode is None else mode), "wb") as file:
            if mode is not None:
                os.fchmod(file.fileno(), mode)
            file.write(data)
            file.flush()
            if durable:
                flush(file.fileno())
        os.replace(draft, path)
    except BaseException:
        draft.unlink(missing_ok=True)
        raise
