"""Reads one command's write log: which paths it claims, and what was there before.

Any process may store a part of what a command wrote, while the command or its children go on. So a `progress` file
beside the log says how far the log has been dealt with, and keeps the claims from that part that are not settled.
"""

import os
from collections.abc import Collection, Sequence
from contextlib import suppress
from functools import cached_property
from pathlib import Path

import msgspec
from msgspec import Struct
from msgspec.structs import replace

from sentinel_tui.checkpoints.durable import write_atomically
from sentinel_tui.checkpoints.leases import StepLease
from sentinel_tui.repo.write_log import (
    LOG,
    Before,
    Ended,
    FileStamp,
    Record,
    Shared,
    Writing,
    Written,
    file_stamp,
    read_records,
)

PROGRESS = "progress"


class Claim(Struct, frozen=True, array_like=True):
    """A run of one command's writes to one path, with no other writer in between."""

    at: int
    """When it began. It orders the claims of several commands."""
    before: Before
    is_open: bool = True
    """The command may still be writing."""
    left: FileStamp | None = None
    """How the command left the path, once it is not open."""
    is_partly_stored: bool = False
    """A checkpoint already holds the change from `before` to some later state."""
    stored: FileStamp | None = None
    """The stamp of that state, if it is known."""
    blob: bytes = b""
    """Git's id for the contents that it left, if that is known."""
    is_shared: bool = False
    """Another program wrote the file while the command had it open."""

    def is_stored_as(self, stamp: FileStamp | None) -> bool:
        return stamp is not None and stamp == self.stored

    @property
    def changed_nothing(self) -> bool:
        """As when a file was opened for writing and only read, or was made and removed again."""
        return not (self.is_open or self.is_partly_stored) and self.left == self.before.stamp


class WrittenPath(Struct, frozen=True):
    """What one command did to one path."""

    claims: Sequence[Claim]
    """Oldest first."""
    is_as_left: bool
    """Nobody else has written since its last write."""

    @property
    def before(self) -> Before:
        """What was there before its first write. A saved copy is in the trace's folder."""
        return self.claims[0].before

    @property
    def had_other_writer(self) -> bool:
        """Somebody else wrote between two of its writes."""
        return len(self.claims) > 1


class StepWrites(Struct, frozen=True):
    """What a step's checkpoint has to hold. A later checkpoint of the same step repeats a path's first `before`."""

    folder: Path
    paths: dict[str, WrittenPath]
    """By absolute path, in the order of their first writes."""
    since: float
    """When the step began."""


class _Progress(Struct, array_like=True):
    offset: int = 0
    claims: dict[bytes, list[Claim]] = {}
    has_ended: bool = False


class Trace:
    """The claims in one trace folder that no checkpoint has settled. Hold the store's lock."""

    def __init__(self, folder: Path, lease: StepLease) -> None:
        """Make it before a snapshot, and call `catch_up` after."""
        self.folder = folder
        self._lease = lease
        try:
            progress = msgspec.msgpack.decode((folder / PROGRESS).read_bytes(), type=_Progress)
        except (FileNotFoundError, msgspec.DecodeError):  # the whole log is then read again
            progress = _Progress()
        self._offset = progress.offset
        self._has_ended = progress.has_ended or lease.until is not None
        self.claims = {os.fsdecode(path): claims for path, claims in progress.claims.items()}
        """By absolute path, oldest first."""
        for record, offset in read_records(folder, self._offset):
            self._add(record)
            self._offset = offset
        self._earlier_stamps = {path: stamp_of(path) for path, claims in self.claims.items() if claims[-1].is_open}
        self.stamps: dict[str, FileStamp | None] = {}
        """Each claimed path as it was after the snapshot."""
        self.newly_claimed: set[str] = set()
        """What the command began to write during the snapshot, which may show it before the write or after."""

    @property
    def is_finished(self) -> bool:
        """No process of the command is left, and all its claims are settled."""
        return self._has_ended and not self.claims

    def catch_up(self) -> None:
        """Takes the stamps, and then notes what has been written since the log was read."""
        self.stamps = {
            path: stamp_of(path)
            for path, claims in self.claims.items()
            if not all(claim.changed_nothing for claim in claims)
        }
        for record, _ in read_records(self.folder, self._offset):
            if isinstance(record, Writing):
                path = os.fsdecode(record.path)
                if record.before or path not in self.stamps:
                    self.newly_claimed.add(path)
                else:
                    self.claims[path][-1] = replace(self.claims[path][-1], is_open=True)

    def is_as_left(self, path: str) -> bool:
        """Whether nobody else has written a claimed path since the command last changed it."""
        last = next(claim for claim in reversed(self.claims[path]) if not claim.changed_nothing)
        if not last.is_open:
            return last.left == self.stamps[path]
        if self._has_ended:  # it was killed, or its tracer was
            with suppress(OSError):
                return os.lstat(path).st_ctime <= (self._lease.until or (self.folder / LOG).stat().st_mtime)
        return True

    def changed_since_start(self, before: Before) -> bool:
        """Whether somebody wrote that file after the step had begun, or it may hold an edit that was not yet stored."""
        if before.stamp is None:
            return False
        modified, deferred = before.stamp[3], self._lease.oldest_deferred_ns
        return modified / 1e9 > self._lease.since or (deferred is not None and modified >= deferred)

    def writes(self) -> StepWrites:
        """Leaves out what the command did not change after all, and what is as it was when last stored."""
        paths = {}
        for path, stamp in self.stamps.items():
            first, *later = (claim for claim in self.claims[path] if not claim.changed_nothing)
            if later or not first.is_stored_as(stamp):
                paths[path] = WrittenPath([first, *later], self.is_as_left(path))
        return StepWrites(self.folder, paths, self._lease.since)

    def settle(self, paths: Collection[str]) -> None:
        """Notes that checkpoints hold these paths as they are. One that the command may go on with stays claimed."""
        if not paths:
            return
        for path in paths:
            last = self.claims.pop(path)[-1]
            if self._has_ended:
                continue
            if last.is_open:
                self.claims[path] = [replace(last, is_partly_stored=True, stored=self._earlier_stamps.get(path))]
            elif last.changed_nothing:
                self.claims[path] = [last]
        claims = {os.fsencode(path): claims for path, claims in self.claims.items()}
        progress = _Progress(self._offset, claims, self._has_ended)
        write_atomically(self.folder / PROGRESS, msgspec.msgpack.encode(progress), durable=False)

    def _add(self, record: Record) -> None:
        if isinstance(record, Ended):
            self._has_ended = True
            return
        self._has_ended = self._lease.until is not None  # A step's next command may go on in the same log.
        path = os.fsdecode(record.path)
        claims = self.claims.get(path)
        if isinstance(record, Shared):
            if claims:
                claims[-1] = replace(claims[-1], is_shared=True)
        elif isinstance(record, Written):
            if claims and len(claims) == 1 and claims[0].is_stored_as(record.stamp):
                del self.claims[path]
            elif claims:
                claims[-1] = replace(
                    claims[-1], is_open=False, left=record.stamp, blob=record.blob, is_shared=record.is_shared
                )
        elif record.before:
            self.claims.setdefault(path, []).append(Claim(record.at, record.before))
        elif claims:
            claims[-1] = replace(claims[-1], is_open=True)
        else:
            self.claims[path] = [Claim(record.at, self._settled_befores[record.path], is_partly_stored=True)]

    @cached_property
    def _settled_befores(self) -> dict[bytes, Before]:
        """Needed only when a command goes back to a path that a checkpoint has settled."""
        befores = {}
        for record, offset in read_records(self.folder):
            if offset > self._offset:
                break
            if isinstance(record, Writing) and record.before:
                befores[record.path] = record.before
        return befores


def stamp_of(path: str) -> FileStamp | None:
    """None where nothing can be seen there."""
    try:
        return file_stamp(os.lstat(path))
    except OSError:
        return None
