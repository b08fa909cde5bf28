"""Works out from the write logs which versions a path went through between two snapshots, and who made each.

A claim says what its command found at a path, and the stamp that it left. If the next claim found that same stamp, or
the path has it now, then the command's result is known exactly. So it is if somebody wrote the same contents again.
If not, somebody wrote over it before it was stored. Their two changes cannot be told apart, and the path is contested.
"""

import os
import stat
from collections.abc import Iterator, Mapping
from contextlib import suppress
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

from sentinel_tui.checkpoints.files import store_file
from sentinel_tui.checkpoints.traces import Claim, Trace
from sentinel_tui.checkpoints.trees import Edit, Entry, Tree, Trees, is_kind, same
from sentinel_tui.repo import size_limits
from sentinel_tui.repo.build_output import is_by_product
from sentinel_tui.repo.classify import is_secret_name
from sentinel_tui.repo.write_log import Before, FileStamp

_UNKNOWN = Entry("uncovered", why="not saved")
_NAMES_THAT_CHANGE_COVERAGE = ("/.gitignore", "/index")


class Version(NamedTuple):
    """One state of a path. A folder's entry has no id, since what it holds has versions of its own."""

    trace: str
    """The name of the trace whose command made it, or '' if no log has it."""
    entry: Entry | None
    at: int = 0


class _Writer(NamedTuple):
    trace: str
    claim: Claim


class SnapshotLookup:
    """Finds many paths in one stored tree."""

    def __init__(self, trees: Trees, tree: bytes) -> None:
        self._trees = trees
        self._folders: dict[str, Tree | None] = {"": trees.read(tree)}

    def entry(self, path: str) -> Entry | None:
        folder, _, name = path.rpartition("/")
        return (self._children(folder) or {}).get(name)

    def reaches(self, path: str) -> bool:
        """False beneath what is not stored, such as an ignored folder or `.git`."""
        return self._children(path.rpartition("/")[0]) is not None

    def _children(self, folder: str) -> Tree | None:
        if folder not in self._folders:
            entry = self.entry(folder)
            if self.reaches(folder) and not is_kind(entry, "uncovered"):
                self._folders[folder] = self._trees.children(entry)
            else:
                self._folders[folder] = None
        return self._folders[folder]


class LoggedChanges:
    """The claims of all traces on the paths that the snapshots `old` and `new` reach. Paths are from the root."""

    def __init__(self, root: Path, trees: Trees, old: bytes, new: bytes, traces: Mapping[str, Trace]) -> None:
        self._prefix = f"{root}/"
        self._trees = trees
        self._traces = traces
        self._old, self._new = SnapshotLookup(trees, old), SnapshotLookup(trees, new)
        self._writers: dict[str, list[_Writer]] = {}
        self.changing: set[str] = set()
        """A command began to write these while the snapshot was taken. They wait for the next one."""
        self.contested: dict[str, set[str]] = {name: set() for name in traces}
        """For each trace, filled in by `versions`."""
        for name, trace in traces.items():
            self.changing.update(path.removeprefix(self._prefix) for path in trace.newly_claimed)
            for location, claims in trace.claims.items():
                path = location.removeprefix(self._prefix)
                if path != location and self._old.reaches(path) and self._new.reaches(path):
                    for claim in claims:
                        if not claim.changed_nothing:
                            self._writers.setdefault(path, []).append(_Writer(name, claim))

    @cached_property
    def claimants(self) -> dict[str, set[str]]:
        """The traces that claim each path."""
        return {path: {writer.trace for writer in writers} for path, writers in self._writers.items()}

    def edit(self, path: str) -> Edit:
        return Edit(path, self._old.entry(path), self._new.entry(path))

    def versions(self, path: str) -> list[Version]:
        """Oldest first, up to the one in `new`. It stores the saved files that they need."""
        edit = self.edit(path)
        writers = sorted(self._writers[path], key=lambda writer: writer.claim.at)
        versions: list[Version] = []
        contested: set[str] = set()
        first = writers[0]
        if not first.claim.is_partly_stored:
            found = self._found_by(first, edit)
            if found is not _UNKNOWN:
                versions.append(Version("", found))
            elif self._traces[first.trace].changed_since_start(first.claim.before):
                contested.add(first.trace)
        for writer, following in zip(writers, [*writers[1:], None], strict=True):
            made, unclear = self._result_of(writer, following, edit)
            versions += made
            contested |= unclear
            if writer.claim.is_shared:
                contested.add(writer.trace)
        versions = list(_without_repeats(_alone(edit.old, edit), versions))
        if versions and edit.covered and not (edit.private and is_by_product(path)):
            for name in contested:
                self.contested[name].add(path)
        return versions

    def cause_of(self, edit: Edit) -> str:
        """The trace behind a difference at a path that no log names, or ''."""
        is_coverage_change = len(edit.sides) == 2 and (same(edit.old, edit.new) or _is_ignored(edit))
        beneath = f"{self._prefix}{edit.path}/"
        for name, trace in self._traces.items():
            if not edit.covered and any(location.startswith(beneath) for location in trace.claims):
                return name
            if is_coverage_change and name in self._coverage_changers:
                return name
        if self._inodes and is_kind(edit.old, "file"):
            with suppress(OSError):
                status = os.lstat(self._prefix + edit.path)
                if status.st_nlink > 1:
                    return self._inodes.get(status.st_ino, "")
        return ""

    @cached_property
    def _coverage_changers(self) -> set[str]:
        return {
            name
            for name, trace in self._traces.items()
            if any(location.endswith(_NAMES_THAT_CHANGE_COVERAGE) for location in trace.claims)
        }

    @cached_property
    def _inodes(self) -> dict[int, str]:
        """A write through one name of a hard link changes the others too."""
        return {stamp[0]: name for name, trace in self._traces.items() for stamp in trace.stamps.values() if stamp}

    def _result_of(self, writer: _Writer, following: _Writer | None, edit: Edit) -> tuple[list[Version], set[str]]:
        """The versions from this claim up to the next, or up to now, and the traces for which they are contested."""
        name, claim = writer
        location = self._prefix + edit.path
        if following:
            stamp, entry = following.claim.before.stamp, self._found_by(following, edit)
            if entry is _UNKNOWN and is_kind(edit.new, "uncovered"):
                return [Version(name, edit.new, claim.at)], set()  # each command's attachment has its own part
            if entry is _UNKNOWN:
                return [], {name, following.trace}
            if claim.is_open and not claim.is_stored_as(stamp):
                return [Version(name, entry, claim.at)], {name, following.trace}
            is_as_left = claim.is_open or claim.left == stamp
        else:
            entry, is_as_left = _alone(edit.new, edit), self._traces[name].is_as_left(location)
        if is_as_left:
            return [Version(name, entry, claim.at)], set()
        if not claim.is_open and claim.left and entry and _has_contents(entry, claim.left, claim.blob):
            as_left = entry
            if entry.kind == "file":
                as_left = entry._replace(mode=stat.S_IMODE(claim.left[1]))
            return [Version(name, as_left, claim.at), Version("", entry)], set()
        if not claim.is_open and claim.left is None:
            return [Version(name, None, claim.at), Version("", entry)], set()
        if not claim.is_open and claim.left and stat.S_ISDIR(claim.left[1]) and edit.covered:
            return [Version(name, _folder(claim.left, edit), claim.at), Version("", entry)], set()
        return [Version(name, entry, claim.at)], {name}

    def _found_by(self, writer: _Writer, edit: Edit) -> Entry | None:
        """What was at the path when a claim began, as a snapshot would have stored it."""
        before = writer.claim.before
        if writer.claim.is_partly_stored or is_kind(edit.old, "uncovered"):
            return _UNKNOWN
        if before.stamp is None:
            return None
        if before.kind == "folder" and edit.covered:
            return _folder(before.stamp, edit)
        if before.kind == "link":
            return Entry("link", self._trees.objects.add(b"blob", before.target), private=_is_private(edit))
        if before.saved and not _is_ignored(edit):
            return self._saved_file(self._traces[writer.trace].folder, before, before.stamp, edit)
        return _UNKNOWN

    def _saved_file(self, folder: Path, before: Before, stamp: FileStamp, edit: Edit) -> Entry:
        inode, mode, size, modified = stamp
        is_private = _is_private(edit)
        limit = size_limits.MAX_STORED_FILE
        if is_private:
            limit = size_limits.MAX_STORED_IGNORED_FILE
        if size > limit:
            return _UNKNOWN
        try:
            file = (folder / before.saved).open("rb")
        except (FileNotFoundError, PermissionError):
            return _UNKNOWN
        with file:
            status = os.fstat(file.fileno())
            # A file that was saved by a hard link may since have been changed under another name.
            if status.st_size != size or (status.st_ino == inode and status.st_mtime_ns != modified):
                return _UNKNOWN
            entry = store_file(self._trees.objects, file, size, edit.old)
        return entry._replace(mode=stat.S_IMODE(mode), private=is_private)


def _has_contents(entry: Entry, stamp: FileStamp, blob: bytes) -> bool:
    """Whether it is the same file or link, apart from its mode."""
    if stat.S_ISLNK(stamp[1]):
        return entry.kind == "link" and entry.sha == blob
    return entry.kind == "file" and entry.sha == blob


def _alone(entry: Entry | None, edit: Edit) -> Entry | None:
    """A folder without its contents, unless it passes into or out of cover as a whole."""
    if entry and entry.kind == "folder" and edit.covered:
        return entry._replace(sha=b"")
    return entry


def _folder(stamp: FileStamp, edit: Edit) -> Entry:
    is_private = any(side.private for side in edit.sides if side.kind == "folder")
    return Entry("folder", mode=stat.S_IMODE(stamp[1]), private=is_private)


def _is_private(edit: Edit) -> bool:
    for side in edit.sides:
        if side.kind != "folder":
            return side.private
    return is_secret_name(f"/./{edit.path}") is not False


def _is_ignored(edit: Edit) -> bool:
    return any(side.why == "ignored" for side in edit.sides)


def _without_repeats(entry: Entry | None, versions: list[Version]) -> Iterator[Version]:
    for version in versions:
        if version.entry != entry:
            entry = version.entry
            yield version
