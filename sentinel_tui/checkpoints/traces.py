"""Reads one command's write log: which paths it claims, and what was there before.

Any process may store a part of what a command wrote, while the command or its children go on. So a `progress` file
beside the log says how far the log has been dealt with, and keeps the claims from that part that are not settled.
"""

import os
from collections.abc import Collection
from functools import cached_property
from pathlib import Path

import msgspec
from msgspec import Struct
from msgspec.structs import replace

from sentinel_tui.checkpoints.durable import write_atomically
from sentinel_tui.repo.write_log import LOG, Before, Ended, FileStamp, Writing, Written, file_stamp, read_records

PROGRESS = "progress"


class Claim(Struct, frozen=True, array_like=True):
    """A run of one command's writes to one path, with no other writer in between."""

    at: int
    """When it began. It orders the claims of several commands."""
    before: Before
    is_open: bool = True
    """The command may still be writing."""
    left: FileStamp | None = None
    """How the command left the path. While it is open, how the path was when it was last stored."""
    is_partly_stored: bool = False
    """A checkpoint already holds the change from `before` to some later state."""

    @property
    def changed_nothing(self) -> bool:
        """As when a file was opened for writing and only read, or was made and removed again."""
        return not (self.is_open or self.is_partly_stored) and self.left == self.before.stamp


class WrittenPath(Struct, frozen=True):
    """What one command did to one path."""

    before: Before
    """What was there before its first write. A saved copy is in the trace's folder."""
    is_as_left: bool
    """Nobody else has written since its last write."""
    had_other_writer: bool
    """Somebody else wrote between two of its writes."""


class StepWrites(Struct, frozen=True):
    """What a step's checkpoint has to hold. A later checkpoint of the same step repeats a path's first `before`."""

    folder: Path
    paths: dict[str, WrittenPath]
    """By absolute path, in the order of their first writes."""


class _Progress(Struct, array_like=True):
    offset: int = 0
    claims: dict[bytes, list[Claim]] = {}
    has_ended: bool = False


class Trace:
    """The claims in one trace folder that no checkpoint has settled. Hold the store's lock."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        try:
            progress = msgspec.msgpack.decode((folder / PROGRESS).read_bytes(), type=_Progress)
        except (FileNotFoundError, msgspec.DecodeError):  # the whole log is then read again
            progress = _Progress()
        self._offset = progress.offset
        self.has_ended = progress.has_ended
        self.claims = {os.fsdecode(path): claims for path, claims in progress.claims.items()}
        """By absolute path, oldest first."""
        for record, offset in read_records(folder, self._offset):
            self._add(record)
            self._offset = offset

    @property
    def exists(self) -> bool:
        """False where the command is not traced."""
        return (self.folder / LOG).exists()

    def later_writes(self) -> list[Writing]:
        """What has been logged since this was read."""
        return [record for record, _ in read_records(self.folder, self._offset) if isinstance(record, Writing)]

    def writes(self) -> StepWrites:
        """Leaves out what the command did not change after all, and what is as it was when last stored."""
        paths = {}
        for path, all_claims in self.claims.items():
            claims = [claim for claim in all_claims if not claim.changed_nothing]
            if not claims:
                continue
            last, stamp = claims[-1], stamp_of(path)
            if len(claims) == 1 and last.is_open and last.is_partly_stored and last.left == stamp:
                continue
            is_as_left = last.is_open or last.left == stamp
            paths[path] = WrittenPath(claims[0].before, is_as_left, had_other_writer=len(claims) > 1)
        return StepWrites(self.folder, paths)

    def settle(self, paths: Collection[str]) -> None:
        """Notes that checkpoints hold these paths as they are. One that is still open stays claimed."""
        for path in paths:
            last = self.claims.pop(path)[-1]
            if last.is_open and not self.has_ended:
                self.claims[path] = [replace(last, left=stamp_of(path), is_partly_stored=True)]

    def save(self) -> None:
        claims = {os.fsencode(path): claims for path, claims in self.claims.items()}
        progress = _Progress(self._offset, claims, self.has_ended)
        write_atomically(self.folder / PROGRESS, msgspec.msgpack.encode(progress), durable=False)

    def _add(self, record: Writing | Written | Ended) -> None:
        if isinstance(record, Ended):
            self.has_ended = True
            return
        path = os.fsdecode(record.path)
        claims = self.claims.get(path)
        if isinstance(record, Written):
            if claims:
                claims[-1] = replace(claims[-1], is_open=False, left=record.stamp)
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
