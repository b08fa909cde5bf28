"""Tells every process that uses a history which steps are running, and where each can write."""

import fcntl
import json
import os
import re
import shutil
import time
from contextlib import suppress
from itertools import count
from pathlib import Path
from typing import Literal

import msgspec
from msgspec import Struct
from msgspec.structs import replace

from sentinel_tui.checkpoints.records import CheckpointMetadata
from sentinel_tui.repo.heartbeat import ENDED, LATEST_BEAT_SECONDS
from sentinel_tui.repo.write_log import TRACES

RETRY_SECONDS = 0.05
_DRAFT = re.compile(r".*\.tmp\b.*|sed\w{6}")


class WriteSet(Struct, frozen=True):
    """Where a step can write. Paths are relative to the root, which is the empty path."""

    walls: dict[str, bool] = {}
    """Whether a path and all beneath it can be written. The deepest decides."""
    named: frozenset[str] = frozenset()
    """In lower case, for a step that names all that it writes."""
    contents: dict[str, str] = {}
    """The id of the object that a file tool will put at a path."""
    git: Literal["cannot", "could", "does"] = "cannot"
    """Whether it writes to git's own folder."""

    def covers(self, path: str) -> bool:
        if self.named:
            return self._names(path.lower())
        while path and path not in self.walls:
            path = path.rpartition("/")[0]
        return self.walls.get(path, False)

    def enters(self, folder: str) -> bool:
        """Whether it can write anywhere beneath."""
        tops = (*self.named, *(path for path, is_open in self.walls.items() if is_open))
        return any(top.lower().startswith(f"{folder.lower()}/") for top in tops)

    def _names(self, path: str) -> bool:
        """A backup such as `a.bak` counts, and so does the draft that a tool renames into place."""
        if any(path[: end.start()] in self.named for end in re.finditer(r"[/.~]|$", path) if end.start()):
            return True
        folder, _, name = path.rpartition("/")
        return bool(_DRAFT.fullmatch(name)) and any(each.rpartition("/")[0] == folder for each in self.named)


ANYWHERE = WriteSet({"": True}, git="does")


class StepLease(Struct, frozen=True):
    note: CheckpointMetadata
    """For its checkpoint. `note.step` is its id."""
    reach: WriteSet
    is_standing: bool = False
    """It is an agent's that may act at any time, so nobody waits for its end."""
    reflog: int = 0
    """The length of git's log of HEAD when it began."""
    since: float = 0.0
    """When it began, by the clock that dates files."""
    until: float | None = None
    """When its processes had gone, if it was cut off."""
    trace: str = ""
    """The name of the folder for its write log, if its command is traced."""


class StepLeases:
    """One file for each step, which its process keeps locked. Hold the store's lock, except to give one up."""

    def __init__(self, store: Path) -> None:
        self._folder = store / "steps"
        self._traces = store / TRACES
        self.stem = self._folder / os.urandom(8).hex()
        """How the paths of this process's files begin."""
        self._numbers = count()
        self._own: dict[str, tuple[int, Path, float]] = {}

    def trace_folder(self, lease: StepLease) -> Path:
        return self._traces / lease.trace

    def put(self, lease: StepLease) -> None:
        if lease.note.step not in self._own:
            self._folder.mkdir(mode=0o700, exist_ok=True)
            path = Path(f"{self.stem}-{next(self._numbers)}")
            descriptor = os.open(path, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600)
            self._own[lease.note.step] = descriptor, path, os.fstat(descriptor).st_mtime
        descriptor, _, since = self._own[lease.note.step]
        fcntl.flock(descriptor, fcntl.LOCK_EX)
        with open(descriptor, "wb", closefd=False) as file:
            file.seek(0)
            # The standard library's JSON, since it can escape a name that is not UTF-8.
            file.write(json.dumps(msgspec.to_builtins(replace(lease, since=since))).encode())
            file.truncate()
        if lease.trace:
            self._traces.mkdir(mode=0o700, exist_ok=True)
            self.trace_folder(lease).mkdir(mode=0o700, exist_ok=True)

    def remove(self, path: Path, lease: StepLease) -> None:
        """For the step of any process, once all that it can ever write is stored."""
        if lease.trace:
            shutil.rmtree(self.trace_folder(lease), ignore_errors=True)
        path.unlink(missing_ok=True)

    def give_up(self, step: str, *, is_stored: bool) -> None:
        """Unless what it wrote `is_stored`, the next checkpoint of any process stores that as a step cut off."""
        if held := self._own.pop(step, None):
            descriptor, path, _ = held
            with suppress(OSError):
                if is_stored:
                    path.unlink()
                else:
                    os.utime(path)
                    path.rename(path.with_suffix(ENDED))
            os.close(descriptor)

    def close(self) -> None:
        for step in list(self._own):
            self.give_up(step, is_stored=False)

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


def _read(path: Path) -> StepLease | None:
    try:
        with path.open("rb") as file:
            lease = msgspec.convert(json.load(file), StepLease)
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
