"""Finds what no checkpoint holds and no build makes again, and keeps it read-only."""

import os
from collections import Counter, deque
from collections.abc import Collection, Iterator
from contextlib import suppress

from msgspec import Struct

from sentinel_tui.repo.build_output import folder_kind, is_compiled, not_built
from sentinel_tui.repo.git_index import index_of
from sentinel_tui.repo.gitignore import is_ignored
from sentinel_tui.repo.paths import Locations, within
from sentinel_tui.repo.size_limits import MAX_STORED_FILE
from sentinel_tui.sandbox.mount_table import MountTable, upwards
from sentinel_tui.sandbox.path_index import SensitivePathIndex
from sentinel_tui.sandbox.profile import SandboxProfile

MAX_MOUNTS = 100
MAX_APART = 20
"""With more paths than this to guard in one folder, the folder is guarded whole."""
MAX_LISTED = 20_000
_SIDE_FILES = ("-wal", "-shm", "-journal")


class _Listing(Struct):
    stamps: dict[str, int]
    """Of each folder that was listed."""
    unbuilt: set[str]


class Unsaved:
    def __init__(self, locations: Locations, path_index: SensitivePathIndex) -> None:
        self._root = locations.root
        self._home = locations.home
        self._path_index = path_index
        self._listings: dict[str, _Listing] = {}
        self._made: set[str] = set()
        """The files that this session's commands made in folders such as `out`."""
        self._before: dict[str, set[str]] = {}
        """For each running command, the files that were in such folders when it began."""

    def folders(self, kind: str) -> list[str]:
        """The ignored folders of one kind, highest first."""
        found = [path for path in self._path_index.all("ignored") if folder_kind(path, self._root) == kind]
        return sorted(found, key=lambda path: path.count("/"))

    def guard(self, mounts: MountTable, profile: SandboxProfile, mark: str) -> list[str]:
        """Returns the paths that it made read-only."""
        if profile.only_edits:
            return []
        folders = [path for path in self.folders("data") if _entries(path)]
        self._before[mark] = set()
        for folder, files in self._unbuilt():
            self._before[mark] |= files
            kept = sorted(files - self._made)
            folders += kept if len(kept) <= MAX_APART else [folder]
        large = [path for path in self._path_index.all("large") if not is_compiled(path)]
        if profile.stashes_untracked:
            large = [path for path in large if is_ignored(path, self._root, self._home)]
        opened = {*profile.losable, *self._tracked([*folders, *large], profile)}
        paths = {part for path in (*folders, *large) for part in _without(path, opened)}
        paths = _bounded({each for path in paths for each in _with_side_files(path)}, self._root)
        return protect(mounts, paths, profile, opened)

    def note_made(self, mark: str) -> None:
        """Call it when a command has ended."""
        if (before := self._before.pop(mark, None)) is not None:
            self._path_index.refresh(())
            now = {path for _, files in self._unbuilt() for path in files}
            self._made = (self._made & now) | (now - before)

    def _tracked(self, paths: Collection[str], profile: SandboxProfile) -> Iterator[str]:
        """A checkpoint holds a tracked file though a rule ignores it, and git holds a large one that it replaces."""
        index, start = index_of(self._root), len(self._root) + 1
        tops = tuple(f"{path[start:]}/" for path in paths if index.tracks(path[start:]))
        if not tops:
            return
        for path in (f"{self._root}/{name}" for name in index.files if f"{name}/".startswith(tops)):
            if profile.writes_git or not os.path.isfile(path) or os.path.getsize(path) <= MAX_STORED_FILE:
                yield path

    def _unbuilt(self) -> Iterator[tuple[str, set[str]]]:
        for folder in self.folders("ambiguous"):
            listing = self._listings.get(folder)
            if listing is None or any(_stamp(path) != stamp for path, stamp in listing.stamps.items()):
                listing = self._listings[folder] = _list(folder)
            yield folder, listing.unbuilt


def protect(
    mounts: MountTable, paths: Collection[str], profile: SandboxProfile, opened: Collection[str] = ()
) -> list[str]:
    """Spares what a person granted by name. A grant for a folder higher up was given for something else."""
    granted = {each for path in profile.writable for each in _with_side_files(path)}
    guarded = []
    for path in sorted(paths):
        if path in granted or any(within(path, top) for top in opened):
            continue
        inside = [each for each in (*granted, *opened) if within(each, path) and mounts.access(each) == "write"]
        mounts.protect(path)
        for each in inside[:MAX_APART]:
            if os.path.realpath(each) == each:
                mounts.allow(each)
        guarded.append(path)
    return guarded


def _without(path: str, opened: Collection[str]) -> list[str]:
    """Splits a folder so that `opened` can be made or removed in it, if that takes few enough mounts."""
    above = {folder for each in opened for folder in upwards(each)}
    parts, pending = [], [path]
    while pending:
        each = pending.pop()
        if each in opened or os.path.islink(each):
            continue
        if each in above:
            pending += [entry.path for entry in _entries(each)]
        else:
            parts.append(each)
    if len(parts) <= MAX_APART:
        return parts
    return [path]


def _with_side_files(path: str) -> list[str]:
    """A SQLite database is sound only together with its log."""
    database = next((path.removesuffix(end) for end in _SIDE_FILES if path.endswith(end)), path)
    family = [database, *(database + end for end in _SIDE_FILES)]
    return [each for each in family if each == path or (os.path.isfile(each) and not os.path.islink(each))]


def _bounded(paths: set[str], root: str) -> set[str]:
    """Past the limit, the folders that hold the most paths are guarded whole."""
    while len(paths) > MAX_MOUNTS:
        parents = Counter(os.path.dirname(path) for path in paths)
        del parents[root]
        crowded = [folder for folder, count in parents.most_common(1) if count > MAX_APART]
        counts = Counter(each for path in paths for each in upwards(path) if each.startswith(f"{root}/"))
        if crowded:
            top = crowded[0]
        else:
            top = max(counts, key=lambda folder: (counts[folder], len(folder)))
        if counts[top] == 1:
            return {root}
        paths = {top, *(path for path in paths if not within(path, top))}
    return paths


def _list(top: str) -> _Listing:
    stamps, files, pending = {}, list[str](), deque([top])
    above = os.path.dirname(top)
    while pending and len(files) < MAX_LISTED:
        folder = pending.popleft()
        stamps[folder] = _stamp(folder)
        for entry in _entries(folder):
            if entry.is_file(follow_symlinks=False):
                files.append(entry.path)
            elif entry.is_dir(follow_symlinks=False) and folder_kind(entry.path, above) in ("ambiguous", "data"):
                pending.append(entry.path)
    # What there was no time to look at is kept.
    return _Listing(stamps, {*not_built(files), *pending})


def _entries(folder: str) -> list[os.DirEntry[str]]:
    with suppress(OSError):
        return list(os.scandir(folder))
    return []


def _stamp(folder: str) -> int:
    with suppress(OSError):
        return os.lstat(folder).st_ctime_ns
    return 0
