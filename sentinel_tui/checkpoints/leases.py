"""Tells every process that uses a history which steps are running, and where each can write."""

import fcntl
import json
import os
import re
import shutil
import time
from contextlib import suppress
from functools import cached_property
from itertools import count
from pathlib import Path
from typing import Literal, NamedTuple

import msgspec
from msgspec import Struct
from msgspec.structs import replace

from sentinel_tui.checkpoints.records import CheckpointMetadata
from sentinel_tui.repo.heartbeat import ENDED, LATEST_BEAT_SECONDS
from sentinel_tui.repo.write_log import TRACES

RETRY_SECONDS = 0.05
_DRAFT = re.compile(r".*\.tmp\b.*|sed\w{6}")


class WriteSet(Struct, frozen=True, dict=True):
    """Where a step can write, as far as that is known before it runs. Paths are relative to the root."""

    is_anywhere: bool = False
    named: frozenset[str] = frozenset()
    """For a step that names all that it writes."""
    contents: dict[str, str] = {}
    """The id of the object that a file tool will put at a path."""
    git: Literal["cannot", "could", "does"] = "cannot"
    """Whether it writes to git's own folder."""
    names_git: bool = False
    """Its text plainly changes or removes something in that folder, so that is no damage to repair."""
    git_is_watched: bool = False
    """Whatever it does to a repository is seen. So if nothing is, its commit or rebase failed."""
    doubts_remotes: bool = False
    """What it puts in a remote-tracking ref may not come from a remote, so that is stored and judged."""

    def covers(self, path: str) -> bool:
        return self.is_anywhere or (bool(self.named) and self._names(path.lower()))

    def enters(self, folder: str) -> bool:
        """Whether it names anything beneath."""
        return any(path.startswith(f"{folder.lower()}/") for path in self._lower_case)

    @cached_property
    def _lower_case(self) -> frozenset[str]:
        """Some file systems fold case."""
        return frozenset(path.lower() for path in self.named)

    def _names(self, path: str) -> bool:
        """A backup such as `a.bak` counts, and so does the draft that a tool renames into place."""
        if any(path[: end.start()] in self._lower_case for end in re.finditer(r"[/.~]|$", path) if end.start()):
            return True
        folder, _, name = path.rpartition("/")
        return bool(_DRAFT.fullmatch(name)) and any(each.rpartition("/")[0] == folder for each in self._lower_case)


ANYWHERE = WriteSet(is_anywhere=True, git="does")


class StepLease(Struct, frozen=True):
    note: CheckpointMetadata
    """For its checkpoint. `note.step` is its id."""
    reach: WriteSet
    is_standing: bool = False
    """It is an agent's that may act at any time, so nobody waits for its end."""
    head_moves: int | None = None
    """How often git's HEAD had moved when it began, if a checkout during it would be the person's."""
    since: float = 0.0
    """When it began, by the clock that dates files."""
    until: float | None = None
    """When its processes had gone, if it was cut off."""
    trace: str = ""
    """The name of the folder for its write log, if its command is traced."""
    is_log_partial: bool = False
    """The log has only files that no checkpoint holds. For all others, the step counts as not traced."""
    has_ended: bool = False
    """The step has its checkpoint, and the lease is for what its command left running."""
    oldest_deferred_ns: int | None = None
    """The time of the oldest edit that the history had no room for when it began."""

    @property
    def is_traced(self) -> bool:
        return bool(self.trace) and not self.is_log_partial

    @property
    def key(self) -> str:
        """Unlike a step's id, this is never used again while the lease lasts."""
        return self.trace or self.note.step


class _Held(NamedTuple):
    descriptor: int
    path: Path
    lease: StepLease


class StepLeases:
    """One file for each step, which its process keeps locked. Hold the store's lock, except to give one up."""

    def __init__(self, store: Path) -> None:
        self._folder = store / "steps"
        self._traces = store / TRACES
        self.stem = self._folder / os.urandom(8).hex()
        """How the paths of this process's files begin."""
        self._numbers = count()
        self._own: dict[str, _Held] = {}
        self._background: list[_Held] = []

    def trace_folder(self, lease: StepLease) -> Path:
        return self._traces / lease.trace

    @property
    def has_background(self) -> bool:
        """Whether a step of this process has ended, and its children may still write."""
        return any(os.fstat(held.descriptor).st_nlink for held in self._background)

    def put(self, lease: StepLease) -> None:
        self._folder.mkdir(mode=0o700, exist_ok=True)
        path = Path(f"{self.stem}-{next(self._numbers)}")
        descriptor = os.open(path, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600)
        lease = replace(lease, since=os.fstat(descriptor).st_mtime)
        self._own[lease.note.step] = _Held(descriptor, path, lease)
        fcntl.flock(descriptor, fcntl.LOCK_EX)
        _write(descriptor, lease)
        if lease.trace:
            self._traces.mkdir(mode=0o700, exist_ok=True)
            self.trace_folder(lease).mkdir(mode=0o700)

    def keep_for_background(self, lease: StepLease) -> None:
        """For a step of this process that has ended. The lease then lasts until `remove` or `close`."""
        for removed in [held for held in self._background if not os.fstat(held.descriptor).st_nlink]:
            self._background.remove(removed)
            os.close(removed.descriptor)
        held = self._own.pop(lease.note.step)
        self._background.append(held)
        _write(held.descriptor, replace(lease, has_ended=True))

    def remove(self, path: Path, lease: StepLease) -> None:
        """For the step of any process, once all that it can ever write is stored."""
        if lease.trace:
            shutil.rmtree(self.trace_folder(lease), ignore_errors=True)
        path.unlink(missing_ok=True)

    def give_up(self, step: str, *, is_stored: bool) -> None:
        """Unless what it wrote `is_stored`, the next checkpoint of any process stores that as a step cut off."""
        held = self._own.pop(step, None)
        if held and is_stored:
            with suppress(OSError):
                self.remove(held.path, held.lease)
            os.close(held.descriptor)
        elif held:
            _cut_off(held)

    def close(self) -> None:
        for held in (*self._own.values(), *self._background):
            _cut_off(held)
        self._own, self._background = {}, []

    def read(self) -> dict[Path, StepLease]:
        """Just after a kill this waits, for a moment, until the step's processes have been ended."""
        deadline = time.monotonic() + LATEST_BEAT_SECONDS
        while True:
            found = {path: lease for path in sorted(self._listing()) if (lease := _read(path))}
            is_dying = any((lease.until or 0) > time.time() for lease in found.values())
            if not is_dying or time.monotonic() > deadline:
                return found
            time.sleep(RETRY_SECONDS / 5)

    def _listing(self) -> list[Path]:
        try:
            return list(self._folder.iterdir())
        except FileNotFoundError:
            return []


def _write(descriptor: int, lease: StepLease) -> None:
    # The standard library's JSON, since it can escape a name that is not UTF-8.
    data = json.dumps(msgspec.to_builtins(lease)).encode()
    with open(descriptor, "wb", closefd=False) as file:
        file.seek(0)
        file.write(data.ljust(os.fstat(descriptor).st_size))  # one write, which a kill cannot split


def _cut_off(held: _Held) -> None:
    with suppress(OSError):
        os.utime(held.path)
        held.path.rename(held.path.with_suffix(ENDED))
    os.close(held.descriptor)


def _read(path: Path) -> StepLease | None:
    try:
        with path.open("rb") as file:
            lease = msgspec.convert(json.load(file), StepLease)
            if lease.note.is_wide:  # all that a lease of format 1 says of it
                lease = replace(lease, reach=replace(lease.reach, is_anywhere=True))
            try:
                fcntl.flock(file, fcntl.LOCK_SH | fcntl.LOCK_NB)
            except BlockingIOError:
                return lease
            status = os.fstat(file.fileno())
    except FileNotFoundError:
        ended = path.with_suffix(ENDED)
        if ended == path:
            return None
        return _read(ended)
    except (ValueError, msgspec.ValidationError):  # a step starts only once its file is whole
        path.unlink(missing_ok=True)
        return None
    until = status.st_mtime + (0 if path.suffix == ENDED else LATEST_BEAT_SECONDS)
    if not status.st_nlink:
        return None
    return replace(lease, until=until)
