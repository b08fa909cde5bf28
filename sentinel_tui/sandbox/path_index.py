"""Knows where the secrets, protected files and special folders are, without a walk for each command."""

import os
from collections import deque
from collections.abc import Callable, Iterable
from contextlib import suppress
from glob import glob

from msgspec import Struct

from sentinel_tui.repo.classify import (
    BUILDS,
    BUILDS_BESIDE,
    CACHES,
    DEPENDENCIES,
    HOME_SECRETS,
    PACKAGE_FOLDERS,
    SELF_IGNORING,
    SYSTEM_SECRETS,
    VENDORED,
    is_secret_name,
    why_protected_name,
)
from sentinel_tui.repo.gitignore import IgnoreStack, any_file_in
from sentinel_tui.repo.paths import Locations, upwards, within
from sentinel_tui.repo.secret_files import is_secret
from sentinel_tui.repo.size_limits import MAX_STORED_FILE, MAX_STORED_IGNORED_FILE
from sentinel_tui.sandbox.sockets import is_socket

GatePredicate = Callable[[str, bool], bool]
"""Whether a path is gated, given the path from the tree's root and whether it is a folder."""

_NEVER_ENTERED = CACHES | PACKAGE_FOLDERS
MAX_POLLED = 500
MAX_GATED_APART = 50
"""With more gated files than this a folder is made read-only whole, since each costs the sandbox a mount."""
HOME_DEPTH = 4
MAX_HOME_ENTRIES = 20_000
_NO_PROJECTS = (
    CACHES | DEPENDENCIES | VENDORED | {".git", ".cache", ".npm", ".rustup", ".pyenv", ".nvm", "registry", "pkg"}
)


class Findings(Struct):
    """What lies directly in one folder."""

    stamp: int
    ignores: IgnoreStack
    is_ignored: bool
    names: set[str] = set()
    """Of all its entries. Left empty in an ignored folder."""
    folders: set[str] = set()
    secrets: set[str] = set()
    secret_targets: set[str] = set()
    protected: set[str] = set()
    gated: set[str] = set()
    ignored: set[str] = set()
    """Folders that git ignores."""
    large: set[str] = set()
    """Files outside the ignored folders that undo cannot restore: too large, or with a name elsewhere too."""
    builds: set[str] = set()
    """Ignored build and cache folders, whether or not they exist yet."""
    repositories: set[str] = set()
    """The `.git` folder or file."""


class SensitivePathIndex:
    """The findings for each folder of the tree.

    Checkpoints say which folders changed. They do not cover ignored ones, so the highest folders are polled too.
    """

    def __init__(self, locations: Locations, is_gated: GatePredicate) -> None:
        self._root = locations.root
        self._own = locations.own
        self._is_gated = is_gated
        self._base = IgnoreStack.of_repository(locations.root, locations.home)
        self._home = locations.home
        self._folders: dict[str, Findings] = {}
        self._notable: dict[str, Findings] = {}
        self._polled: list[str] = []
        self._appeared: set[str] = set()
        self._all: dict[str, list[str]] = {}
        self._secret_targets: frozenset[str] | None = None
        self._walk(self._root)
        self._appeared.clear()

    def all(self, kind: str) -> list[str]:
        """The paths in one field of `Findings`, for the whole tree."""
        if kind not in self._all:
            self._all[kind] = sorted(path for findings in self._notable.values() for path in getattr(findings, kind))
        return self._all[kind]

    def secret_targets(self) -> frozenset[str]:
        """The secrets, with links resolved."""
        if self._secret_targets is None:
            self._secret_targets = frozenset(path for each in self._notable.values() for path in each.secret_targets)
        return self._secret_targets

    def take_appeared(self) -> set[str]:
        """The paths that refreshes have found new since the last call, apart from those in ignored folders."""
        appeared, self._appeared = self._appeared, set()
        return appeared

    def refresh(self, changed: Iterable[str]) -> None:
        """Scans again the folders of the `changed` absolute paths, and the polled folders that have changed."""
        known = self._folders
        stale = {next((up for up in upwards(os.path.dirname(path)) if up in known), self._root) for path in changed}
        stale.update(folder for folder in self._polled if folder_stamp(folder) != known[folder].stamp)
        for folder in sorted(stale):
            if folder in known:
                self._walk(folder)

    def _walk(self, top: str) -> None:
        pending, is_reshaped = deque([top]), False
        self._all, self._secret_targets = {}, None
        while pending:
            folder = pending.popleft()
            old = self._folders.get(folder)
            new = self._folders[folder] = self._scan(folder)
            before: set[str] = set()
            new_names = new.names
            if old:
                before = old.folders
                new_names = new.names - old.names
                # A change to the ignore rules does not put a folder's old content in a checkpoint.
                new.ignored |= old.ignored & new.folders
            if not (old and old.is_ignored):
                self._appeared.update(f"{folder}/{name}" for name in new_names)
            self._notable.pop(folder, None)
            if new.secrets or new.protected or new.gated or new.ignored or new.large or new.builds or new.repositories:
                self._notable[folder] = new
            pending += new.folders - before
            is_reshaped |= not old or new.folders != before
            for gone in before - new.folders:
                self._forget(gone)
        if is_reshaped:
            self._polled = sorted(self._folders, key=lambda path: path.count("/"))[:MAX_POLLED]

    def _forget(self, folder: str) -> None:
        pending = [folder]
        while pending:
            self._notable.pop(folder := pending.pop(), None)
            pending += self._folders.pop(folder).folders

    def _scan(self, folder: str) -> Findings:
        above = None
        if folder != self._root:
            above = self._folders.get(os.path.dirname(folder))
        is_ignored = bool(above and (above.is_ignored or folder in above.ignored))
        found = Findings(folder_stamp(folder), above.ignores if above else self._base, is_ignored)
        entries = list_folder(folder)
        names = {entry.name for entry in entries}
        if folder != self._root and not os.access(folder, os.R_OK | os.X_OK):
            # A command could unlock it, and nobody knows what it holds.
            found.secrets.add(folder)
            found.secret_targets.add(folder)
            return found
        if ".git" in names and folder != self._root:
            found.ignores = IgnoreStack.of_repository(folder, self._home)
        if ".gitignore" in names and not is_ignored:
            found.ignores = found.ignores.with_gitignore(folder)
        for entry in entries:
            self._classify(entry, found)
        if len(found.gated) > MAX_GATED_APART and folder != self._root:
            found.gated = {folder}
        if not is_ignored:
            found.names = names
            made = " ".join(BUILDS_BESIDE[name] for name in names & BUILDS_BESIDE.keys()).split()
            paths = {f"{folder}/{name}" for name in {*made, *(names & BUILDS)}}
            found.builds = {path for path in paths if found.ignores.ignores(f"{path}/")}
            found.builds |= {f"{folder}/{name}" for name in names & SELF_IGNORING}
        return found

    def _classify(self, entry: os.DirEntry[str], found: Findings) -> None:
        path, name = entry.path, entry.name
        relative = path[len(self._root) :]
        is_folder = entry.is_dir(follow_symlinks=False)
        if name == ".git":
            found.repositories.add(path)
            return
        if is_secret_name(f"/.{relative}") is not False and is_secret(path):
            found.secrets.add(path)
            found.secret_targets.add(os.path.realpath(path))
            return
        is_tree = is_folder or (entry.is_symlink() and os.path.isdir(path))
        spelled = f"/.{relative}"
        if is_tree:
            spelled += "/"
        if why_protected_name(spelled):
            found.protected.add(path)
        if self._is_gated(relative, is_tree) and not self._is_gated(os.path.dirname(relative), True):
            found.gated.add(path)
        if not found.is_ignored and _is_beyond_undo(entry, found.ignores):
            found.large.add(path)
        if is_folder and path not in self._own:
            if not found.is_ignored and self._is_ignored(path, found.ignores):
                found.ignored.add(path)
            if name not in _NEVER_ENTERED:
                found.folders.add(path)

    def _is_ignored(self, folder: str, ignores: IgnoreStack) -> bool:
        """A virtual environment ignores itself, and outside git a dependency folder needs no rule."""
        if ignores.ignores(f"{folder}/"):
            return True
        if os.path.basename(folder) not in DEPENDENCIES:
            return False
        return not os.path.lexists(f"{self._root}/.git") or ignores.with_gitignore(folder).ignores(any_file_in(folder))


class HomeSecretIndex:
    """The secrets outside the tree.

    The well-known paths and the top of the home folder are checked for each command, the rest once.
    """

    def __init__(self, locations: Locations) -> None:
        self._home = locations.home
        self._found: set[str] = set()
        self._top: tuple[int, list[str]] = (-1, [])
        pending, count = deque([(locations.home, 1)] if locations.home != "/" else []), 0
        while pending and count < MAX_HOME_ENTRIES:
            folder, depth = pending.popleft()
            for entry in list_folder(folder):
                count += 1
                if within(entry.path, locations.root) or entry.path in locations.own:
                    continue
                if is_secret(entry.path) or (not entry.is_file() and is_socket(entry.path)):
                    self._found.add(entry.path)
                elif depth < HOME_DEPTH and entry.name not in _NO_PROJECTS and entry.is_dir(follow_symlinks=False):
                    pending.append((entry.path, depth + 1))

    def secrets(self) -> set[str]:
        stamp = folder_stamp(self._home)
        if stamp != self._top[0]:
            self._top = stamp, [entry.path for entry in list_folder(self._home) if is_secret(entry.path)]
        paths = (*self._found, *self._top[1], *(f"{self._home}/{name}" for name in HOME_SECRETS))
        readable = (path for pattern in SYSTEM_SECRETS for path in glob(pattern) if os.access(path, os.R_OK))
        return {*filter(os.path.exists, paths), *readable}


def list_folder(folder: str) -> list[os.DirEntry[str]]:
    with suppress(OSError):
        return list(os.scandir(folder))
    return []


def _is_beyond_undo(entry: os.DirEntry[str], ignores: IgnoreStack) -> bool:
    with suppress(OSError):
        if entry.is_file(follow_symlinks=False):
            status = entry.stat(follow_symlinks=False)
            if status.st_nlink > 1 or status.st_size > MAX_STORED_FILE:
                return True
            return status.st_size > MAX_STORED_IGNORED_FILE and ignores.ignores(entry.path)
    return False


def folder_stamp(folder: str) -> int:
    try:
        return os.lstat(folder).st_ctime_ns
    except OSError:
        return 0
