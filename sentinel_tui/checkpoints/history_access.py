"""Opens the parts of a history on first use, locks them, and puts their errors into words."""

import errno
import os
import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING

from sentinel_tui.checkpoints.leases import StepLeases
from sentinel_tui.checkpoints.live_sessions import LiveSessions
from sentinel_tui.checkpoints.records import (
    HistoryError,
    describe_os_error,
)
from sentinel_tui.repo.git import GitError

if TYPE_CHECKING:
    from sentinel_tui.checkpoints.ignored_scan import Guarded
    from sentinel_tui.checkpoints.pruning import Pruner
    from sentinel_tui.checkpoints.recorder import Recorder
    from sentinel_tui.checkpoints.repository import Repository
    from sentinel_tui.checkpoints.store import HistoryStore
    from sentinel_tui.checkpoints.worktree import TreeWriter


class HistoryAccess:
    """What every call of a History goes through."""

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
        self._sessions = LiveSessions(store)
        self._guarded = guarded
        self._given_root = root
        self._folder = store
        self._exclude = exclude
        self._progress = progress
        self._repositories: dict[str, Repository] = {}
        """Outlives the scanner, which any error drops: each repository's excludes must be read only once."""
        self._is_checked = False
        """Whether the open store has been checked for what a power cut leaves."""
        self._lock = threading.Lock()

    def close(self) -> None:
        with self._lock:
            self.leases.close()
            self._sessions.close()
            self._drop(save=True)

    @cached_property
    def _root(self) -> Path:
        return self._given_root.resolve()

    @cached_property
    def _store(self) -> "HistoryStore":
        from sentinel_tui.checkpoints.store import HistoryStore

        return HistoryStore(self._folder.resolve())

    @cached_property
    def _pruner(self) -> "Pruner":
        from sentinel_tui.checkpoints.pruning import Pruner

        return Pruner(self._store, self._sessions)

    @cached_property
    def _tree_writer(self) -> "TreeWriter":
        from sentinel_tui.checkpoints.worktree import TreeWriter

        return TreeWriter(self._root, self._store)

    @cached_property
    def _recorder(self) -> "Recorder":
        from sentinel_tui.checkpoints.recorder import Recorder
        from sentinel_tui.checkpoints.scanner import Scanner

        scanner = Scanner(
            root=self._root,
            store=self._store,
            exclude=self._exclude,
            progress=self._progress,
            guarded=self._guarded,
            repositories=self._repositories,
        )
        return Recorder(self._root, self._store, self.leases, scanner, self._pruner)

    def _is_loaded(self, cached: str) -> bool:
        return cached in vars(self)

    @contextmanager
    def _writing(self, action: str) -> Iterator[None]:
        with self._exclusive(action), self._locked_for_writing():
            yield

    @contextmanager
    def _reading(self) -> Iterator[None]:
        """Locks the store too, since another process may be pruning. It makes no store."""
        with self._exclusive("read the history"):
            if not self._store.exists():
                yield
            elif self._store.is_writable:
                with self._locked_for_writing():
                    yield
            else:
                with self._store.locked():
                    yield

    @contextmanager
    def _locked_for_writing(self) -> Iterator[None]:
        """Keeps other processes out, and first repairs what a crash left."""
        if not self._root.is_dir():
            raise HistoryError(f"The folder {self._root} does not exist. If it moved, run Sentinel from there.")
        with self._store.locked():
            if not self._store.is_writable:
                raise PermissionError(errno.EACCES, os.strerror(errno.EACCES), str(self._store.folder))
            if not self._is_checked and self._store.is_torn():
                self._store.fall_back()
            self._is_checked = True
            self._tree_writer.recover()
            yield

    @contextmanager
    def _exclusive(self, action: str) -> Iterator[None]:
        """Keeps other threads out, and turns any error into a HistoryError that names `action`."""
        with self._lock:
            try:
                yield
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
            return describe_os_error(error, self._folder)
        return f"the history in {self._folder} seems damaged ({error}). Move that folder away to start a new one"

    def _is_missing_part(self, error: OSError) -> bool:
        is_missing = error.errno in (errno.ENOENT, errno.ENOTDIR, errno.EISDIR)
        return is_missing and self._folder.resolve() in Path(str(error.filename)).parents

    def _drop(self, *, save: bool) -> None:
        """Closes and forgets the store and all that was built on it."""
        with suppress(Exception):  # gitdb reads a damaged pack even to close it, and has no one error for that
            if self._is_loaded("_recorder"):
                self._recorder.close(save=save)
            if self._is_loaded("_store"):
                self._store.objects.close()
        for cached in ("_root", "_store", "_pruner", "_tree_writer", "_recorder"):
            vars(self).pop(cached, None)
        self._is_checked = False
