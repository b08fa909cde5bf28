"""Takes checkpoints: scans the tree, shares the changes out among the steps, and commits each share."""

import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from functools import partial
from pathlib import Path

from msgspec.structs import replace

from sentinel_tui.checkpoints import coverage, diffs, git_state, pruning, saved_files
from sentinel_tui.checkpoints.attribution import Attribution, Share
from sentinel_tui.checkpoints.leases import ANYWHERE, StepLease, StepLeases, WriteSet
from sentinel_tui.checkpoints.logged_changes import SnapshotLookup
from sentinel_tui.checkpoints.records import PERSONS_EDITS, Attachment, Change, CheckpointMetadata, HistoryError, Kind
from sentinel_tui.checkpoints.repository import Repository
from sentinel_tui.checkpoints.scanner import Scanner
from sentinel_tui.checkpoints.store import Commit, HistoryStore
from sentinel_tui.checkpoints.traces import Trace
from sentinel_tui.repo.paths import upwards

SAVE_CACHE_AFTER = 500
SYNC_SECONDS = 30.0


class Recorder:
    """Adds commits to one open store. The caller holds the store's lock, except for `close`."""

    def __init__(
        self, root: Path, store: HistoryStore, leases: StepLeases, scanner: Scanner, pruner: pruning.Pruner
    ) -> None:
        self.scanner = scanner
        self._repository = Repository(root, "")
        self._root = root
        self._store = store
        self._leases = leases
        self._pruner = pruner
        self._sync_at = 0.0

    def begin(self, lease: StepLease, note: CheckpointMetadata) -> StepLease:
        """Stores what the step could disturb, and then takes its lease. Returns the lease as it is held."""
        if lease.is_traced:
            # The tracer saves whatever the command is about to overwrite.
            self.record(note, scan=False, disturbed=WriteSet())
            times = [status.st_mtime_ns for status in self.scanner.deferred.values()]
            lease = replace(lease, oldest_deferred_ns=min(times, default=None))
        else:
            self.record(note, scan=False, disturbed=lease.reach)
            git_state.note(self._root, self._store, lease)
            if lease.reach.git == "could":
                lease = replace(lease, head_moves=self._repository.count_head_moves())
        self._leases.put(lease)
        return lease

    def record(self, note: CheckpointMetadata, *, scan: bool, disturbed: WriteSet, ending: str = "") -> list[Commit]:
        """Commits what has changed, under `note` where no step can have changed it. See `attribution.py`.

        `ending` is the id of a step that has just run.
        """
        head, lease_files = self._store.head(), self._leases.read()
        leases = list(lease_files.values())
        ended = {lease.key for lease in leases if lease.has_ended or lease.until or lease.note.step == ending}
        # A write is logged before it happens. So the logs are read both before the snapshot and after it.
        traces = {lease.trace: Trace(self._leases.trace_folder(lease), lease) for lease in leases if lease.trace}
        of_steps = {path for lease in leases for path in lease.reach.named}
        if head:
            of_steps.update(self._claimed_paths(traces, head))
        untraced = [lease.reach for lease in leases if lease.key in ended and not lease.is_traced]

        def may_defer(path: str, size: int) -> bool:
            """A large edit that does not fit waits, unless a step made it."""
            if note.kind == "step" or pruning.has_room(self._store, size, with_reserve=disturbed.covers(path)):
                return False
            return of_steps.isdisjoint(upwards(path)) and not any(reach.covers(path) for reach in untraced)

        snapshot = partial(self._snapshot, head, leases, note.kind, of_steps | disturbed.named, may_defer, scan=scan)
        tree = self._with_room(snapshot, disturbed)
        for trace in traces.values():
            trace.catch_up()
        if head and leases:
            attribution = Attribution(
                root=self._root,
                trees=self._store.trees,
                repository=self._repository,
                leases=leases,
                traces=traces,
                ended=ended,
                old=head.tree,
                new=tree,
            )
            made = self._commit(head, attribution.shares(note, disturbed), traces)
            self._settle(traces, ended, attribution)
        elif head and head.tree == tree and not note.stands_alone:
            made = []
        else:
            made = self._commit(head, [Share(note, tree)], traces)
        self._release({path: lease for path, lease in lease_files.items() if lease.key in ended}, traces)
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

    def _claimed_paths(self, traces: Mapping[str, Trace], head: Commit) -> Iterator[str]:
        snapshot, prefix = SnapshotLookup(self._store.trees, head.tree), f"{self._root}/"
        for trace in traces.values():
            for location in trace.claims:
                path = location.removeprefix(prefix)
                if path != location and snapshot.reaches(path):
                    yield path

    def _with_room(self, snapshot: "partial[bytes]", disturbed: WriteSet) -> bytes:
        """Takes the snapshot. Raises if an edit that is about to be at risk does not fit, even after pruning."""
        before = self._store.usage.total() or 0
        tree = snapshot()
        if any(map(disturbed.covers, self.scanner.deferred)):
            # Pruning also frees what that snapshot stored, since no commit holds it.
            stored = (self._store.usage.total() or 0) - before
            self._pruner.prune(stored + sum(status.st_size for status in self.scanner.deferred.values()))
            tree = snapshot(scan=True)
        for path in filter(disturbed.covers, self.scanner.deferred):
            raise HistoryError(
                f"The history is at its size limit, with no room for your edit to {diffs.readable(path)}, so nothing "
                f"was changed. Close this folder's sessions and try again, or delete {self._store.folder} to discard "
                "its checkpoints."
            )
        return tree

    def _snapshot(
        self,
        head: Commit | None,
        leases: list[StepLease],
        kind: Kind,
        expected: set[str],
        may_defer: Callable[[str, int], bool],
        *,
        scan: bool,
    ) -> bytes:
        if head is None:
            coverage.refuse_if_unbounded(self._root)
            self._store.objects.start_pack()
            # With nothing stored, no step has anything to hide: the ignore rules hold as they are.
            tree = self.scanner.snapshot(None, "start", scan)
        elif any(lease.reach != WriteSet() for lease in leases):
            tree = self.scanner.snapshot(head.tree, "step", scan, expected, may_defer)
        else:
            tree = self.scanner.snapshot(head.tree, kind, scan, expected, may_defer)
        self._store.objects.flush()
        if self.scanner.cache.unsaved >= SAVE_CACHE_AFTER:
            self.scanner.cache.save()
        return tree

    def _commit(self, head: Commit | None, shares: list[Share], traces: Mapping[str, Trace]) -> list[Commit]:
        self._store.objects.flush()  # the versions between the two snapshots
        made = []
        for note, tree, ended in shares:
            attachments: list[Attachment] = []
            if head and ended:
                attachments = self._attachments(ended, traces, head.tree, tree)
            of_git = [attachment for attachment in attachments if attachment.kind == "git"]
            left_git_alone = not of_git and ended is not None and ended.reach.git_is_watched
            if left_git_alone or any(attachment.summary for attachment in of_git):
                lasting = tuple(text for text in note.lasting if text not in git_state.STORED_EFFECTS)
                note = replace(note, lasting=lasting)
            if head is None or tree != head.tree or attachments or note.stands_alone:
                note = replace(note, git_head=git_state.current_head(self._root))
                head = self._store.prepare(tree, head, note, self._changes(head, tree, note), attachments)
                made.append(head)
        if made:
            self._store.advance(made[-1])
        return made

    def _attachments(self, lease: StepLease, traces: Mapping[str, Trace], old: bytes, new: bytes) -> list[Attachment]:
        """What the trees do not hold of the work of a step that has ended."""
        found = []
        if not lease.is_traced:
            found.append(git_state.collect(self._root, self._store, lease, None))
        trace = traces.get(lease.trace)
        if trace and (writes := trace.writes()).paths:
            if lease.is_traced:
                found.append(git_state.collect(self._root, self._store, lease, writes))
            others = [each for each in traces.values() if each is not trace]
            found.append(saved_files.collect(self._root, self._store, writes, others, old, new))
        return [attachment for attachment in found if attachment]

    def _settle(self, traces: Mapping[str, Trace], ended: set[str], attribution: Attribution) -> None:
        """A running step keeps its claims on what only attachments can hold."""
        stored = {f"{self._root}/{path}" for path in attribution.stored}
        postponed = {f"{self._root}/{path}" for path in attribution.postponed}
        for name, trace in traces.items():
            if name in ended:
                trace.settle(trace.claims.keys() - postponed)
            else:
                trace.settle(trace.claims.keys() & stored)

    def _release(self, ended: Mapping[Path, StepLease], traces: Mapping[str, Trace]) -> None:
        """A step that has ended keeps its lease for as long as its command's children may write."""
        for path, lease in ended.items():
            if lease.is_traced and not traces[lease.trace].is_finished:
                if not (lease.has_ended or lease.until):
                    self._leases.keep_for_background(lease)
            else:
                git_state.forget(self._store, lease.note.step)
                self._leases.remove(path, lease)

    def _is_put_back(self, change: Change) -> bool:
        """A git folder that a step removed is put back after the snapshot, which therefore lacks it."""
        return change.path == ".git" and change.status == "deleted" and (self._root / ".git").exists()

    def _changes(self, parent: Commit | None, tree: bytes, note: CheckpointMetadata) -> tuple[Change, ...]:
        if parent is None:
            return ()
        if note.step:
            changes = diffs.step_changes(self._store, parent.tree, tree)
            return tuple(change for change in changes if not self._is_put_back(change))
        return diffs.changes(self._store, self._store.trees.compare(parent.tree, tree))
