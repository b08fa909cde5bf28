"""Finds the secrets that appear in the tree while commands run, and hides each in a running command's own mounts.

Reads are never paused for this. So a file that comes from outside the sandbox is readable until its event is handled.
"""

import os
import time
import traceback
from collections import deque
from collections.abc import Callable, Collection
from contextlib import suppress

from inotify_simple import INotify, flags  # type: ignore[import-untyped]

from sentinel_tui.repo.classify import CACHES, PACKAGE_FOLDERS, is_secret_name
from sentinel_tui.repo.paths import within, within_any
from sentinel_tui.repo.secret_files import is_secret
from sentinel_tui.sandbox import mounter
from sentinel_tui.sandbox.tracer import kernel

MAX_FOLDERS = 10_000
"""The highest are watched. Checkpoints need some of the user's inotify watches too."""
SLICE_SECONDS = 0.002
"""Commands' writes wait while folders are listed."""
_NEVER_ENTERED = CACHES | PACKAGE_FOLDERS | {".git"}
_EVENTS = flags.CREATE | flags.MOVED_TO | flags.CLOSE_WRITE | flags.ONLYDIR | flags.DONT_FOLLOW
_NS_GET_USERNS = 0xB701


class SecretWatch:
    """One for all commands. `on_secret` takes the path of each secret that is there, appears or changes."""

    def __init__(self, on_secret: Callable[[str], None]) -> None:
        self.unlisted: deque[str] = deque()
        self._found: set[str] = set()
        self._on_secret = on_secret
        self._inotify = INotify(nonblocking=True)
        self.descriptor: int = self._inotify.fileno()
        self._folders: dict[int, str] = {}
        self._root = ""

    def watch(self, root: str) -> None:
        if not self._root:
            self._root = root
            self.unlisted.append(root)

    def read(self) -> None:
        for event in self._inotify.read(timeout=0):
            if event.mask & flags.Q_OVERFLOW:
                self.unlisted.append(self._root)
            elif event.mask & flags.IGNORED:
                self._folders.pop(event.wd, None)
            elif event.wd in self._folders:
                self._take(self._folders[event.wd], event.name, is_folder=bool(event.mask & flags.ISDIR))
        self.list_some()

    def list_some(self) -> None:
        deadline = time.monotonic() + SLICE_SECONDS
        while self.unlisted and time.monotonic() < deadline:
            folder = self.unlisted.popleft()
            with suppress(OSError):
                if len(self._folders) < MAX_FOLDERS:
                    self._folders[self._inotify.add_watch(folder, _EVENTS)] = folder
                    for entry in list(os.scandir(folder)):
                        self._take(folder, entry.name, is_folder=entry.is_dir(follow_symlinks=False))

    def check(self, path: str) -> None:
        """For a file that has been made or changed."""
        by_name = within(path, self._root) and is_secret_name(f"/.{path[len(self._root) :]}")
        if by_name is False:
            return
        with suppress(OSError):
            # Where the content decides, as in `ca.pem`, that may be yet to come.
            if os.path.isfile(path) and (by_name or os.path.getsize(path)) and is_secret(path):
                self._found.add(path)
                self._on_secret(path)

    def check_again(self, hidden: Collection[str]) -> None:
        """For a command that has just started, with these secrets hidden. Others may have appeared since its plan."""
        for path in [each for each in self._found if not within_any(each, hidden)]:
            self._found.remove(path)
            self.check(path)

    def _take(self, folder: str, name: str, *, is_folder: bool) -> None:
        if not is_folder:
            self.check(f"{folder}/{name}")
        elif name not in _NEVER_ENTERED:
            self.unlisted.append(f"{folder}/{name}")


def hide_in(mount_namespace: int, path: str) -> None:
    """Returns once opening the file fails there. Only a process with a single thread may enter a namespace."""
    if child := os.fork():
        os.waitpid(child, 0)
        return
    try:
        for handle in (kernel.checked(kernel.libc.ioctl(mount_namespace, _NS_GET_USERNS)), mount_namespace):
            kernel.checked(kernel.libc.setns(handle, 0))
        mounter.bind(b"/dev/null", os.fsencode(path), mounter.READ_ONLY)
    except OSError:
        traceback.print_exc()
    finally:
        os._exit(0)
