"""The shadow history of one working tree. Making one touches no disk and loads nothing: the first call does."""

import errno
import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import TYPE_CHECKING

from msgspec.structs import replace

from sentinel_tui.checkpoints.leases import StepLease, StepLeases
from sentinel_tui.checkpoints.records import PERSONS_EDITS, Checkpoint, CheckpointMetadata, HistoryError, Plan, Prefer
from sentinel_tui.repo.git import GitError

if TYPE_CHECKING:
    from sentinel_tui.checkpoints.engine import Engine
    from sentinel_tui.checkpoints.ignored_scan import Guarded
    from sentinel_tui.checkpoints.repository import Repository

_NEXT_STEPS = {
    **dict.fromkeys((errno.ENOSPC, errno.EDQUOT), ". Free some space there, and try again"),
    **dict.fromkeys((errno.EROFS, errno.EACCES), ". Make that writable, and try again"),
}
UNDO = CheckpointMetadata("undo")
PathFilter = Sequence[str] | None
"""Files or folders, relative to the root. None is everything."""


class History:
    """Every call blocks, and raises only HistoryError. Any number of processes may share a store."""

    def __init__(
        self,
        root: Path,
        store: Path,
        *,
        exclude: Sequence[Path] = (),
        progress: Callable[[int], object] = lambda files_read: None,
        guarded: "Guarded | None" = None,
    ) -> None:
        """`exclude` names more that is never stored or undone, and `guarded` what is even in an ignored folder.

        `progress` is called after each 1,000 files read.
        """
        self.leases = StepLeases(store)
        self._guarded = guarded
        self._root = root
        self._store = store
        self._exclude = exclude
        self._progress = progress
        self._repositories: dict[str, Repository] = {}
        """Outlives the engine, which any error drops: each repository's excludes must be read only once."""
        self._engine: Engine | None = None
        self._lock = threading.Lock()

    def take(self, note: CheckpointMetadata, *, scan: bool = False, whole: bool = False) -> Checkpoint | None:
        """None when no file changed, except for the first and a note that stands alone.

        `scan` trusts no watcher. `whole` also stores what running steps have done so far, in their names.
        """
        with self._open("take a checkpoint") as engine:
            return engine.take(note, scan, whole)

    def begin_step(self, lease: StepLease, note: CheckpointMetadata = PERSONS_EDITS) -> StepLease:
        """Stores what has changed so far, under `note` unless a step made it. Returns the claim as it is held."""
        with self._open("take a checkpoint") as engine:
            return engine.begin_step(lease, note)

    def amend_step(self, lease: StepLease) -> None:
        with self._open("take a checkpoint") as engine:
            engine.amend_step(lease)

    def end_step(self, step: str, note: CheckpointMetadata = PERSONS_EDITS, *, scan: bool = False) -> None:
        """After this, all that the step could have changed is in checkpoints whose notes hold its id."""
        with self._open("take a checkpoint") as engine:
            engine.end_step(step, note, scan)

    def running_steps(self) -> list[CheckpointMetadata]:
        """Of every process. Those that were cut off get their checkpoints first."""
        with self._open("read the history") as engine:
            return engine.running_steps()

    def log(self, limit: int | None = None, *, after: str | None = None) -> list[Checkpoint]:
        """The latest `limit` checkpoints, oldest first."""
        with self._open("read the history") as engine:
            return engine.log(limit, after)

    def diff(self, id: str, until: str | None = None, paths: PathFilter = None) -> str:
        """What `id` changed, or all from `id` to `until`, both included."""
        with self._open("read the history") as engine:
            return engine.diff(id, until or id, paths)

    def texts(self, id: str, until: str, paths: Sequence[str]) -> list[tuple[str, str | None, str | None]]:
        """The text of each of these files before `id` and after `until`, if it changed. Secrets are left out."""
        with self._open("read the history") as engine:
            return engine.texts(id, until, paths)

    def at_risk(self, paths: Sequence[str], whole_tree: bool = False) -> list[str]:
        """What exists at or beneath these absolute paths and the latest checkpoint does not hold, and why."""
        with self._open("read the history") as engine:
            return engine.at_risk(paths, whole_tree)

    def plan_undo(
        self,
        ids: Sequence[str],
        note: CheckpointMetadata = UNDO,
        paths: PathFilter = None,
        prefer: Prefer | None = None,
    ) -> Plan:
        """Checkpoints the person's pending edits, then works out how to take back `ids` and keep the rest."""
        with self._open("work out the undo") as engine:
            return engine.plan_undo(ids, note, paths, prefer)

    def plan_restore(
        self, id: str, note: CheckpointMetadata = UNDO, paths: PathFilter = None, prefer: Prefer | None = None
    ) -> Plan:
        """Like `plan_undo`, but back to the state at `id`."""
        with self._open("work out the restore") as engine:
            return engine.plan_restore(id, note, paths, prefer)

    def plan_redo(self, note: CheckpointMetadata = UNDO, prefer: Prefer | None = None) -> Plan:
        """Like `plan_undo`, of the latest undo or restore that still stands."""
        with self._open("work out the redo") as engine:
            return engine.plan_redo(note, prefer)

    def apply(self, plan: Plan) -> Checkpoint:
        with self._open("undo") as engine:
            checkpoint = engine.apply(plan)
        if any(Path(change.path).name == ".gitignore" for change in checkpoint.changes):
            with suppress(HistoryError):  # stores what the restored rules no longer skip; the undo stands either way
                self.take(replace(PERSONS_EDITS, session=plan.note.session, turn=plan.note.turn), scan=True)
        return checkpoint

    def prune(self) -> None:
        """Drops what is past the limits of age and size. It looks once a day, and costs next to nothing otherwise."""
        with self._open("prune the history") as engine:
            engine.prune()

    def watch(self) -> int | None:
        """A descriptor, for the caller to close, that is readable once a file changes. None without inotify."""
        with self._open("watch the files") as engine:
            return engine.watch()

    def close(self) -> None:
        with self._lock:
            self.leases.close()
            self._drop(save=True)

    @contextmanager
    def _open(self, action: str) -> Iterator["Engine"]:
        from sentinel_tui.checkpoints.engine import Engine

        with self._lock:
            try:
                if self._engine is None:
                    root, store = self._root.resolve(), self._store.resolve()
                    self._engine = Engine(
                        root, store, self.leases, self._exclude, self._progress, self._guarded, self._repositories
                    )
                yield self._engine
            except BaseException as error:
                # The watcher's events may be spent and objects half written, so the next call starts from the disk.
                self._drop(save=False)
                if isinstance(error, HistoryError) or not isinstance(error, Exception):
                    raise
                raise HistoryError(f"Could not {action}: {self._cause(error)}.") from error

    def _cause(self, error: Exception) -> str:
        if isinstance(error, GitError):
            return str(error).removesuffix(".")
        if isinstance(error, OSError) and not self._is_missing_part(error):
            step = _NEXT_STEPS.get(error.errno or 0, "")
            return f"{error.strerror or error} ({str(error.filename or self._store)!r}){step}"
        return f"the history in {self._store} seems damaged ({error}). Move that folder away to start a new one"

    def _is_missing_part(self, error: OSError) -> bool:
        is_missing = error.errno in (errno.ENOENT, errno.ENOTDIR, errno.EISDIR)
        return is_missing and self._store.resolve() in Path(str(error.filename)).parents

    def _drop(self, *, save: bool) -> None:
        engine, self._engine = self._engine, None
        if engine:
            with suppress(Exception):  # gitdb reads a damaged pack even to close it, and has no one error for that
                engine.close(save=save)
