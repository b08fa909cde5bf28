"""Finds what no checkpoint holds and no build makes again, and keeps it read-only.

That is each ignored data folder, each file too large to store, and each file in a folder such as `out` that does not
look built. What this session's own commands made is spared. To know which that is, the files are listed before and
after each command. A data folder that a command began is from then on guarded file by file, so that what the person
adds to it later is still kept. What is spared is copied before each command, so that undo covers it too.
"""

import os
import time
from collections import Counter, deque
from collections.abc import Collection, Iterator
from contextlib import suppress
from pathlib import Path

from msgspec import Struct

from sentinel_tui.repo.build_output import BUILD_MARKERS, folder_kind, is_compiled, kind_by_name, not_built
from sentinel_tui.repo.git_index import index_of
from sentinel_tui.repo.gitignore import is_ignored
from sentinel_tui.repo.paths import Locations, upwards, within, within_any
from sentinel_tui.repo.size_limits import MAX_STORED_FILE
from sentinel_tui.sandbox.clones import MAX_LISTED, Clones, is_tools_own
from sentinel_tui.sandbox.mount_table import MountTable
from sentinel_tui.sandbox.path_index import SensitivePathIndex, folder_stamp, list_folder
from sentinel_tui.sandbox.profile import SandboxProfile

MAX_MOUNTS = 100
MAX_APART = 20
"""With more paths than this to guard in one folder, the folder is guarded whole."""
CLOCK_LAG_SECONDS = 0.02
"""File times come from a clock that runs up to one tick behind."""
_SIDE_FILES = ("-wal", "-shm", "-journal")


class _Listing(Struct):
    """The files beneath one ignored folder that do not look built."""

    stamps: dict[str, int]
    """Of each folder that was listed."""
    unbuilt: set[str]


class _Before(Struct):
    """How things stood when a command began."""

    files: set[str]
    """In the folders that are guarded file by file."""
    empty_folders: set[str]
    known: set[str]
    """The ignored folders and the large files."""
    oldest_made: float = 0.0
    """Set if the command may move guarded files: a file last written before this time was moved, not made."""


class Unsaved:
    """Keeps track of those paths for one session."""

    def __init__(self, locations: Locations, path_index: SensitivePathIndex, clones: Clones) -> None:
        self._clones = clones
        self._root = locations.root
        self._home = locations.home
        self._path_index = path_index
        self._listings: dict[str, _Listing] = {}
        self._made: set[str] = set()
        """The files that this session's commands made, in the folders that are guarded file by file."""
        self._created: set[str] = set()
        """What they made outside the ignored folders, which includes those folders themselves."""
        self._own_folders: set[str] = set()
        """The data folders that they were the first to fill."""
        self._before: dict[str, _Before] = {}
        """For each running command."""

    def folders(self, kind: str) -> list[str]:
        """The ignored folders of one kind, highest first."""
        found = [path for path in self._path_index.all("ignored") if folder_kind(path, self._root) == kind]
        return sorted(found, key=lambda path: path.count("/"))

    def guard(self, mounts: MountTable, profile: SandboxProfile, mark: str, log: Path | None) -> list[str]:
        """Makes the unsaved paths read-only for one command, and returns them. Those spared are copied to `log`."""
        appeared = self._path_index.take_appeared()
        if self._before:
            oldest_made = max(before.oldest_made for before in self._before.values())
            self._created |= _written_since(appeared, oldest_made)
        else:
            self._created -= appeared  # the person put these in place of ours
            self._own_folders -= appeared
        data = set(self.folders("data")) - self._own_folders
        folders = sorted(filter(list_folder, data))
        before = self._before[mark] = _Before(set(), empty_folders=data - set(folders), known=self._tops())
        for folder, files in self._unbuilt():
            before.files |= files
            kept = sorted(files - self._made)
            if len(kept) <= MAX_APART:
                folders += kept
            else:
                folders.append(folder)
        large = [path for path in self._path_index.all("large") if path not in self._created and not is_compiled(path)]
        movable = {*profile.losable, *profile.writable}
        if any(within(path, each) or within(each, path) for path in (*folders, *large) for each in movable):
            before.oldest_made = time.time() - CLOCK_LAG_SECONDS
        opened = {*profile.losable, *self._tracked([*folders, *large], profile)}
        uncopied = self._copy(mark, log, profile, {*folders, *large}, opened) if log else []
        if not profile.is_sealed:
            uncopied = []  # A person approved this code.
        if profile.only_edits:
            return protect(mounts, uncopied, profile)
        folders += uncopied
        if profile.stashes_untracked:
            large = [path for path in large if is_ignored(path, self._root, self._home)]
        paths = {part for path in (*folders, *large) for part in _without(path, opened)}
        paths = _bounded({each for path in paths for each in _with_side_files(path)}, self._root)
        return protect(mounts, paths, profile, opened)

    def note_made(self, mark: str) -> None:
        """Records what a command made. Call it when the command has ended."""
        before = self._before.pop(mark, None)
        if before is None:
            return
        self._path_index.refresh(())
        self._created |= _written_since(self._path_index.take_appeared(), before.oldest_made)
        data = set(self.folders("data"))
        filled = set(filter(list_folder, data & (before.empty_folders | self._created)))
        self._own_folders = (self._own_folders & data) | filled
        now = {path for _, files in self._unbuilt() for path in files}
        self._made = (self._made & now) | _written_since(now - before.files, before.oldest_made)
        # A file that has grown large, or a folder that is newly ignored, was there before.
        self._clones.end(mark, (self._tops() - before.known) & self._created)

    def _tops(self) -> set[str]:
        return {*self.folders("data"), *self.folders("ambiguous"), *self._path_index.all("large")}

    def _copy(self, mark: str, log: Path, profile: SandboxProfile, guarded: set[str], opened: set[str]) -> list[str]:
        """Copies what the command may change. Returns what must be read-only, since it is too much to copy."""
        tops, opened = self._tops(), opened | profile.writable
        named = sorted(path for path in {*profile.losable, *profile.writable} if within_any(path, tops))
        # A folder in which something is open takes new files too.
        above = {folder for path in opened for folder in upwards(path)}
        named += sorted(path for path in tops if path in above or within_any(path, profile.losable))
        spared = [each for top in self.folders("built") for each in _older_in(top)]
        if not profile.only_edits:
            spared += sorted(tops - guarded)
        secrets = self._path_index.secret_targets()

        def is_guarded(path: str) -> bool:
            return path in secrets or (within_any(path, guarded) and not within_any(path, opened))

        uncopied = set(self._clones.begin(mark, log, [*named, *spared], is_guarded)).intersection(spared)
        # A bundle is made again, so only the rest of such a folder is kept.
        unbuilt = {folder: files for folder, files in self._unbuilt() if folder not in self._own_folders}
        return [each for top in uncopied for each in unbuilt.get(top, [top]) if not is_compiled(each)]

    def _tracked(self, paths: Collection[str], profile: SandboxProfile) -> Iterator[str]:
        """A checkpoint holds a tracked file though a rule ignores it, and git holds a large one that it replaces."""
        index, start = index_of(self._root), len(self._root) + 1
        tops = tuple(f"{path[start:]}/" for path in paths if index.tracks(path[start:]))
        if not tops:
            return
        for path in (f"{self._root}/{name}" for name in index.files if f"{name}/".startswith(tops)):
            if profile.writes_git or not os.path.isfile(path) or _is_stored(os.stat(path)):
                yield path

    def _unbuilt(self) -> Iterator[tuple[str, set[str]]]:
        """Each folder that is guarded file by file, with its files that do not look built."""
        for folder in (*self.folders("ambiguous"), *sorted(self._own_folders)):
            listing = self._listings.get(folder)
            if listing is None or any(folder_stamp(path) != stamp for path, stamp in listing.stamps.items()):
                listing = self._listings[folder] = _list(folder)
            yield folder, listing.unbuilt


def protect(
    mounts: MountTable, paths: Collection[str], profile: SandboxProfile, opened: Collection[str] = ()
) -> list[str]:
    """Makes `paths` read-only, and returns those that it did.

    It spares what a person granted by name. A grant for a folder higher up was given for something else.
    """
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
            pending += [entry.path for entry in list_folder(each)]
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
    while pending and len(files) < MAX_LISTED:
        folder = pending.popleft()
        stamps[folder] = folder_stamp(folder)
        for entry in list_folder(folder):
            if entry.is_file(follow_symlinks=False):
                files.append(entry.path)
            elif entry.is_dir(follow_symlinks=False) and not is_tools_own(entry.path, top):
                pending.append(entry.path)
    # What there was no time to look at is kept.
    return _Listing(stamps, {*not_built(files), *pending})


def _is_stored(status: os.stat_result) -> bool:
    """Undo would not restore the other names of a hard link."""
    return status.st_size <= MAX_STORED_FILE and status.st_nlink == 1


def _older_in(folder: str) -> list[str]:
    """What was in a folder before a tool marked it as its own. CMake writes its marker anew, so its folders pass.

    The marker counts too, since its removal tells the after-check that the folder held build output.
    """
    if kind_by_name(folder, is_highest=True) == "built":
        return []
    entries = list_folder(folder)
    with suppress(OSError):
        times = {entry.path: entry.stat(follow_symlinks=False).st_mtime_ns for entry in entries}
        markers = [entry.path for entry in entries if entry.name in BUILD_MARKERS]
        marked_at = min((times[path] for path in markers), default=0)
        older = [*markers, *(path for path, time_ns in times.items() if time_ns < marked_at)]
        return [path for path in older if not (path.endswith("/CMakeFiles") or os.path.isdir(f"{path}/CMakeFiles"))]
    return []


def _written_since(paths: set[str], moment: float) -> set[str]:
    if not moment:
        return paths
    written = set()
    for path in paths:
        with suppress(OSError):
            if os.lstat(path).st_mtime >= moment:
                written.add(path)
    return written
