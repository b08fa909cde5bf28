"""Learns that a command opens a hidden `.env` file, and holds that one open, without pausing any other read.

The command sees a cover in the file's place: an ordinary file on which Sentinel has a lease. The kernel makes whoever
opens it wait, and names them in /proc/locks. That wait ends by itself after a while and cannot be made to fail, so the
process is stopped. When it is continued, the kernel makes the same open again, and by then the cover either holds the
real content or cannot be read.
"""

import fcntl
import os
import signal
import threading
import time
from collections.abc import Callable, Iterable
from contextlib import suppress
from pathlib import Path

from sentinel_tui.repo.paths import within
from sentinel_tui.sandbox.lineage import mark_of
from sentinel_tui.sandbox.mount_table import MountTable
from sentinel_tui.sandbox.profile import SandboxProfile
from sentinel_tui.sandbox.sweepers import PLACEHOLDER, sweeper_name

MAX_COVERS = 32
PATIENCE_SECONDS = 2
_STEP_SECONDS = 0.0005
_READABLE, _UNREADABLE = 0o400, 0


class EnvCover:
    """Stands in for one file during one command. All methods but `is_opened` block briefly."""

    def __init__(self, path: str, file: Path, mark: str) -> None:
        self.path = path
        self.on_reveal: Callable[[], None] = lambda: None
        self._file = file
        self._mark = mark
        self._lock = threading.Lock()
        self._stopped: dict[int, int] = {}
        """A handle on each process whose open is held, by its id."""
        self._descriptor = os.open(file, os.O_RDWR | os.O_CREAT | os.O_EXCL, _UNREADABLE)
        self._is_settled = False
        os.write(self._descriptor, PLACEHOLDER)
        self._take_lease()

    def is_opened(self) -> bool:
        """Whether something has tried to open it since `hold` was last called."""
        try:
            return not self._is_settled and fcntl.fcntl(self._descriptor, fcntl.F_GETLEASE) != fcntl.F_WRLCK
        except OSError:
            return False

    def hold(self) -> bool:
        """Holds the waiting opens, apart from those of tools that sweep the tree. Returns whether any is held."""
        with self._lock:
            if self._is_settled:
                return False
            self._stop_openers()
            # While there is no lease nobody new may get in, or they would take the placeholder for the content.
            os.fchmod(self._descriptor, _UNREADABLE)
            self._stop_openers()
            self._drop_lease()
            self._take_lease()
            return bool(self._stopped)

    def reveal(self) -> None:
        """Lets the held opens, and all later ones, have the real content. Raises OSError if that cannot be read."""
        with open(self.path, "rb", opener=_open_plainly) as file:
            content = file.read()
        self.on_reveal()
        with self._lock:
            if not self._is_settled:
                os.ftruncate(self._descriptor, 0)
                os.pwrite(self._descriptor, content, 0)
                os.fchmod(self._descriptor, _READABLE)
                self._settle()

    def refuse(self) -> None:
        """Fails the held opens, and all later ones, unless it has been revealed."""
        with self._lock:
            if not self._is_settled:
                os.fchmod(self._descriptor, _UNREADABLE)
                self._stop_openers()
                self._settle()

    def close(self) -> None:
        """A job that the command leaves running keeps what the command had."""
        self.refuse()
        self._file.unlink(missing_ok=True)

    def _settle(self) -> None:
        self._is_settled = True
        self._drop_lease()
        os.close(self._descriptor)
        for pid in list(self._stopped):
            self._continue(pid)

    def _take_lease(self) -> None:
        """Waits for a sweeping tool to close the cover. Without a lease, the cover stays unreadable."""
        deadline = time.monotonic() + PATIENCE_SECONDS
        while time.monotonic() < deadline:
            try:
                # The usual signal for a broken lease would end Sentinel. This one is ignored.
                fcntl.fcntl(self._descriptor, fcntl.F_SETSIG, signal.SIGURG)
                fcntl.fcntl(self._descriptor, fcntl.F_SETLEASE, fcntl.F_WRLCK)
            except BlockingIOError:
                time.sleep(_STEP_SECONDS)
            except OSError:
                return
            else:
                os.fchmod(self._descriptor, _READABLE)
                return

    def _drop_lease(self) -> None:
        with suppress(OSError):
            fcntl.fcntl(self._descriptor, fcntl.F_SETLEASE, fcntl.F_UNLCK)

    def _stop_openers(self) -> None:
        for pid in self._waiting():
            sweeper = sweeper_name(pid, self.path)
            if sweeper not in ("", "git"):
                continue
            with suppress(ProcessLookupError):
                self._stop(pid)
            if sweeper == "git":
                self._fail_open(pid)

    def _stop(self, pid: int) -> None:
        if pid not in self._stopped:
            handle = os.pidfd_open(pid)
            if mark_of(pid) != self._mark:
                os.close(handle)
                return
            self._stopped[pid] = handle
        signal.pidfd_send_signal(self._stopped[pid], signal.SIGSTOP)
        deadline = time.monotonic() + PATIENCE_SECONDS
        while pid in self._waiting() and time.monotonic() < deadline:
            time.sleep(_STEP_SECONDS)

    def _fail_open(self, pid: int) -> None:
        """git would record the placeholder as the file's content."""
        os.fchmod(self._descriptor, _UNREADABLE)
        self._continue(pid)
        time.sleep(20 * _STEP_SECONDS)

    def _continue(self, pid: int) -> None:
        handle = self._stopped.pop(pid, None)
        if handle is not None:
            with suppress(ProcessLookupError):
                signal.pidfd_send_signal(handle, signal.SIGCONT)
            os.close(handle)

    def _waiting(self) -> set[int]:
        """The processes that wait for the lease. Their rows follow the lease's own, under the same number."""
        inode = f":{os.fstat(self._descriptor).st_ino}"
        rows = [line.split() for line in Path("/proc/locks").read_text().splitlines()]
        own = {row[0] for row in rows if row[1] == "LEASE" and row[4] == str(os.getpid()) and row[5].endswith(inode)}
        return {int(row[5]) for row in rows if row[0] in own and row[1] == "->"}


def cover_env_files(mounts: MountTable, profile: SandboxProfile, root: str, folder: Path, mark: str) -> list[EnvCover]:
    """Puts a cover over each hidden `.env` file of the tree, if the command runs any code that could load one."""
    if profile.only_git or profile.only_edits:
        return []
    hidden = [path for path, access in mounts.added().items() if access == "hidden" and within(path, root)]
    covers = []
    for number, path in enumerate(_env_files(hidden)[:MAX_COVERS]):
        file = folder / f"{mark}.env{number}"
        covers.append(EnvCover(path, file, mark))
        mounts.cover(path, str(file))
    return covers


def _env_files(paths: Iterable[str]) -> list[str]:
    """Those nearest the top come first."""
    found = []
    for path in paths:
        name = os.path.basename(path).lower()
        if (name.startswith(".env") or name.endswith(".env")) and os.path.isfile(path):
            found.append(path)
    return sorted(found, key=lambda path: path.count("/"))


def _open_plainly(path: str, flags: int) -> int:
    """The answer was about this file, and not about one that a link has since been made to lead to."""
    descriptor = os.open(path, flags | os.O_NOFOLLOW | os.O_NONBLOCK)
    if os.readlink(f"/proc/self/fd/{descriptor}") != path:
        os.close(descriptor)
        raise FileNotFoundError(path)
    return descriptor
