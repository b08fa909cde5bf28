"""Takes checkpoints: scans the tree, shares the changes out among the running steps, and commits each share."""

import time
from contextlib import suppress
from pathlib import Path

from msgspec.structs import replace

from sentinel_tui.checkpoints import coverage, diffs
from sentinel_tui.checkpoints.attribution import Attribution
from sentinel_tui.checkpoints.leases import ANYWHERE, StepLease, StepLeases, WriteSet
from sentinel_tui.checkpoints.records import PERSONS_EDITS, Change, CheckpointMetadata, HistoryError, Kind
from sentinel_tui.checkpoints.repository import Repository
from sentinel_tui.checkpoints.scanner import Scanner
from sentinel_tui.checkpoints.store import Commit, HistoryStore

SAVE_CACHE_AFTER = 500
SYNC_SECONDS = 30.0


class Recorder:
    """Adds commits to one open store. The caller holds the store's lock, except for `close`."""

    def __init__(self, root: Path, store: HistoryStore, leases: StepLeases, scanner: Scanner) -> None:
        self.scanner = scanner
        self.repository = Repository(root, "")
        self._root = root
        self._store = store
        self._leases = leases
        self._sync_at = 0.0

    def record(self, note: CheckpointMetadata, *, scan: bool, disturbed: WriteSet, ending: str = "") -> list[Commit]:
        """Commits what has changed, under `note` where no step can have changed it. See `Attribution.shares`."""
        head, lease_files = self._store.head(), self._leases.read()
        leases = list(lease_files.values())
        tree = self._snapshot(head, leases, note.kind, scan=scan)
        if head and leases:
            attribution = Attribution(self._root, self._store.trees, self.repository, leases, ending)
            shares = attribution.shares(head.tree, tree, note, disturbed)
        elif head and head.tree == tree and not note.stands_alone:
            shares = []
        else:
            shares = [(note, tree)]
        made = []
        for its_note, its_tree in shares:
            head = self._store.prepare(its_tree, head, its_note, self._changes(head, its_tree, its_note))
            made.append(head)
        if made:
            self._store.advance(made[-1])
        for path, lease in lease_files.items():
            if lease.until:
                self._leases.remove(path, lease)
        self._store.trees.trim(tree)
        return made

    def record_persons_edits(self, note: CheckpointMetadata) -> Commit:
        """Commits all pending changes, in the session and turn of `note`. Returns the latest commit."""
        self.record(replace(PERSONS_EDITS, session=note.session, turn=note.turn), scan=True, disturbed=ANYWHERE)
        return next(self._store.newest_first())

    def sync(self, *, at_once: bool) -> None:
        """Waits for the history to reach the disk, if `at_once` or if the last sync was a while ago."""
        if at_once or time.monotonic() > self._sync_at:
            with suppress(OSError):  # the checkpoint stands, and an undo syncs for itself or stops
                self._store.sync()
                self._sync_at = time.monotonic() + SYNC_SECONDS

    def close(self, *, save: bool) -> None:
        """Stops watching. With `save`, it first syncs the history and stores the stat cache."""
        self.scanner.close()
        if save and self._store.folder.exists():
            with suppress(OSError, HistoryError), self._store.locked(wait_seconds=1):
                self.sync(at_once=True)
                if self.scanner.cache.is_worth_saving:
                    self.scanner.cache.save()

    def _snapshot(self, head: Commit | None, leases: list[StepLease], kind: Kind, *, scan: bool) -> bytes:
        if head is None:
            coverage.refuse_if_unbounded(self._root)
            self._store.objects.start_pack()
            # With nothing stored, no step has anything to hide: the ignore rules hold as they are.
            tree = self.scanner.snapshot(None, "start", scan)
        elif any(lease.reach != WriteSet() for lease in leases):
            tree = self.scanner.snapshot(head.tree, "step", scan)
        else:
            tree = self.scanner.snapshot(head.tree, kind, scan)
        self._store.objects.flush()
        if self.scanner.cache.unsaved >= SAVE_CACHE_AFTER:
            self.scanner.cache.save()
        return tree

    def _changes(self, parent: Commit | None, tree: bytes, note: CheckpointMetadata) -> tuple[Change, ...]:
        if parent is None:
            return ()
        if note.step:
            return diffs.step_changes(self._store, parent.tree, tree)
        return diffs.changes(self._store, self._store.trees.compare(parent.tree, tree))
