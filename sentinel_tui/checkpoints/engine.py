"""Takes checkpoints, and plans and applies undos, on one open store."""

import errno
import os
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext, suppress
from functools import cached_property
from itertools import islice, takewhile
from pathlib import Path
from typing import TYPE_CHECKING

from msgspec.structs import replace

from sentinel_tui.checkpoints import coverage, diffs, pruning, risk
from sentinel_tui.checkpoints.attribution import Attribution
from sentinel_tui.checkpoints.leases import ANYWHERE, StepLease, StepLeases, WriteSet
from sentinel_tui.checkpoints.merge import Merge
from sentinel_tui.checkpoints.planner import Planner
from sentinel_tui.checkpoints.records import (
    PERSONS_EDITS,
    Change,
    Checkpoint,
    CheckpointMetadata,
    HistoryError,
    Plan,
    Prefer,
)
from sentinel_tui.checkpoints.repository import Repository
from sentinel_tui.checkpoints.store import ID_LENGTH, Commit, HistoryStore
from sentinel_tui.checkpoints.trees import Edit, Entry, within
from sentinel_tui.checkpoints.worktree import TreeWriter

if TYPE_CHECKING:
    from sentinel_tui.checkpoints.ignored_scan import Guarded
    from sentinel_tui.checkpoints.scanner import Scanner

SAVE_CACHE_AFTER = 500
SETTLE_SECONDS = 30.0
MIN_ID = 4


class Engine:
    def __init__(
        self,
        root: Path,
        store: Path,
        leases: StepLeases,
        exclude: Sequence[Path],
        progress: Callable[[int], object],
        guarded: "Guarded | None",
        repositories: dict[str, Repository],
    ) -> None:
        self._root = root
        self._store = HistoryStore(store)
        self._worktree = TreeWriter(root, self._store)
        self._leases = leases
        self._repository = Repository(root, "")
        self._guarded = guarded
        self._repositories = repositories
        self._exclude = exclude
        self._progress = progress
        self._known_whole = False
        self._settle_at = 0.0

    def take(self, note: CheckpointMetadata, scan: bool, whole: bool) -> Checkpoint | None:
        with self._writing():
            made = self._take(note, scan, ANYWHERE if whole or note.stands_alone else WriteSet())
            self._settle(at_once=scan or note.kind not in ("step", "person") or any(not each.parent for each in made))
        return next((each.checkpoint for each in made if each.listed and each.checkpoint.note == note), None)

    def begin_step(self, lease: StepLease, note: CheckpointMetadata) -> StepLease:
        with self._writing():
            self._take(note, False, lease.reach)
            lease = replace(lease, reflog=self._repository.reflog_length())
            self._leases.put(lease)
        return lease

    def amend_step(self, lease: StepLease) -> None:
        with self._writing():
            self._leases.put(lease)

    def end_step(self, step: str, note: CheckpointMetadata, scan: bool) -> None:
        with self._writing():
            self._take(note, scan, WriteSet(), step)
            self._leases.give_up(step, is_stored=True)
            self._settle(at_once=scan)

    def running_steps(self) -> list[CheckpointMetadata]:
        with self._reading():
            leases = self._leases.read().values()
            if any(lease.until for lease in leases) and self._store.is_writable:
                self._take(PERSONS_EDITS, True, WriteSet())
                self._settle()
            return [lease.note for lease in leases if not (lease.until or lease.is_standing)]

    def log(self, limit: int | None, after: str | None) -> list[Checkpoint]:
        with self._reading():
            listed = (commit.checkpoint for commit in self._store.newest_first() if commit.listed)
            return list(islice(takewhile(lambda each: each.id != after, listed), limit))[::-1]

    def diff(self, first: str, last: str, paths: Sequence[str] | None) -> str:
        with self._reading():
            return diffs.render(self._root, self._store, self._edits(first, last, paths))

    def texts(self, first: str, last: str, paths: Sequence[str]) -> list[tuple[str, str | None, str | None]]:
        def text(entry: Entry | None) -> str | None:
            if not entry:
                return None
            return self._store.objects.read(entry.sha).decode(errors="replace")

        with self._reading():
            files = (edit for edit in self._edits(first, last, paths) if edit.covered and not edit.of_folder)
            shown = (edit for edit in files if not diffs.holds_secrets(self._root, self._store, edit))
            return [(edit.path, text(edit.old), text(edit.new)) for edit in shown]

    def at_risk(self, paths: Sequence[str], whole_tree: bool) -> list[str]:
        with self._reading():
            if (head := next(self._store.newest_first(), None)) is None:
                raise HistoryError("There is no checkpoint of this folder yet.")
            return risk.at_risk(self._root, self._store.trees, head.tree, paths, whole_tree)

    def prune(self) -> None:
        if pruning.is_due(self._store):
            with self._writing():
                pruning.prune(self._store)

    def watch(self) -> int | None:
        if "_scanner" not in vars(self):
            raise HistoryError("Nothing is watched before the first checkpoint.")
        return self._scanner.watcher.descriptor()

    def plan_undo(
        self, ids: Sequence[str], note: CheckpointMetadata, paths: Sequence[str] | None, prefer: Prefer | None
    ) -> Plan:
        if not ids:
            raise HistoryError("There is nothing to undo.")
        with self._writing():
            commits = self._find(ids)
            return Planner(self._root, self._store, self._take_persons_edits(note), note, paths, prefer).undo(commits)

    def plan_restore(
        self, name: str, note: CheckpointMetadata, paths: Sequence[str] | None, prefer: Prefer | None
    ) -> Plan:
        with self._writing():
            [commit] = self._find([name])
            return Planner(self._root, self._store, self._take_persons_edits(note), note, paths, prefer).restore(commit)

    def plan_redo(self, note: CheckpointMetadata, prefer: Prefer | None) -> Plan:
        with self._writing():
            return Planner(self._root, self._store, self._take_persons_edits(note), note, None, prefer).redo()

    def apply(self, plan: Plan) -> Checkpoint:
        if plan.conflicts:
            reasons = "; ".join(f"{conflict.path!r}: {conflict.why}" for conflict in plan.conflicts[:5])
            raise HistoryError(f"Nothing was changed, because of a conflict in {reasons}.")
        if not plan.changes:
            raise HistoryError("There is nothing to undo: the files are already as they would be.")
        with self._writing():
            now = self._take_persons_edits(plan.note)
            target = self._target(plan, now)
            edits = self._store.trees.compare(now.tree, target)
            for entry in (side for edit in edits if edit.covered and not edit.of_folder for side in edit.sides):
                self._store.objects.read(entry.sha)  # what goes must be safely stored, as well as what comes
            commit = self._store.prepare(target, now, plan.note, diffs.changes(self._store, edits))
            self._worktree.move(now, commit)
        return commit.checkpoint

    def close(self, *, save: bool) -> None:
        if "_scanner" in vars(self):
            self._scanner.close()
            if save and self._store.folder.exists():
                with suppress(OSError, HistoryError), self._store.locked(wait_seconds=1):
                    self._settle()
                    if self._scanner.cache.is_worth_saving:
                        self._scanner.cache.save()
        self._store.objects.close()

    @cached_property
    def _scanner(self) -> "Scanner":
        from sentinel_tui.checkpoints.scanner import Scanner  # Reading the history starts sooner without it.

        return Scanner(self._root, self._store, self._exclude, self._progress, self._guarded, self._repositories)

    @contextmanager
    def _writing(self) -> Iterator[None]:
        if not self._root.is_dir():
            raise HistoryError(f"The folder {self._root} does not exist. If it moved, run Sentinel from there.")
        with self._store.locked():
            if not self._store.is_writable:
                raise PermissionError(errno.EACCES, os.strerror(errno.EACCES), str(self._store.folder))
            if not self._known_whole and self._store.torn():
                self._store.fall_back()
            self._known_whole = True
            self._worktree.recover()
            yield

    def _reading(self) -> AbstractContextManager[None]:
        """Locked as well, since another process may be pruning. It makes no store."""
        if not self._store.exists():
            return nullcontext()
        if self._store.is_writable:
            return self._writing()
        return self._store.locked()

    def _settle(self, *, at_once: bool = True) -> None:
        if at_once or time.monotonic() > self._settle_at:
            with suppress(OSError):  # the checkpoint stands, and an undo settles for itself or stops
                self._store.settle()
                self._settle_at = time.monotonic() + SETTLE_SECONDS

    def _take(self, note: CheckpointMetadata, scan: bool, disturbed: WriteSet, ending: str = "") -> list[Commit]:
        """`note` is for what no step can have changed. See `Attribution.shares`."""
        head, leases = self._store.head(), self._leases.read()
        kind = "step" if any(lease.reach != WriteSet() for lease in leases.values()) else note.kind
        if head is None:
            coverage.refuse_if_unbounded(self._root)
            self._store.objects.start_pack()
        # With nothing stored, no step has anything to hide: the ignore rules hold as they are.
        tree = self._scanner.snapshot(head and head.tree, kind if head else "start", scan)
        self._store.objects.flush()
        if self._scanner.cache.unsaved >= SAVE_CACHE_AFTER:
            self._scanner.cache.save()
        shares = [] if head and head.tree == tree and not note.stands_alone else [(note, tree)]
        if head and leases:
            attribution = Attribution(self._root, self._store.trees, self._repository, [*leases.values()], ending)
            shares = attribution.shares(head.tree, tree, note, disturbed)
        made = []
        for its_note, its_tree in shares:
            head = self._store.prepare(its_tree, head, its_note, self._changes(head, its_tree, its_note))
            made.append(head)
        if made:
            self._store.advance(made[-1])
        for path in (path for path, lease in leases.items() if lease.until):
            path.unlink(missing_ok=True)
        self._store.trees.trim(tree)
        return made

    def _changes(self, parent: Commit | None, tree: bytes, note: CheckpointMetadata) -> tuple[Change, ...]:
        if parent is None:
            return ()
        if note.step:
            return diffs.step_changes(self._store, parent.tree, tree)
        return diffs.changes(self._store, self._store.trees.compare(parent.tree, tree))

    def _take_persons_edits(self, note: CheckpointMetadata) -> Commit:
        self._take(replace(PERSONS_EDITS, session=note.session, turn=note.turn), True, ANYWHERE)
        return next(self._store.newest_first())

    def _edits(self, first: str, last: str, paths: Sequence[str] | None) -> list[Edit]:
        commits = self._find([first, last])
        before = self._store.commit(commits[-1].parent or commits[-1].sha)
        edits = self._store.trees.compare(before.tree, commits[0].tree)
        return [edit for edit in edits if paths is None or within(edit.path, paths)]

    def _find(self, ids: Sequence[str]) -> list[Commit]:
        """Newest first. An id may be cut short."""
        found: dict[str, Commit] = {}
        wanted = {text for text in ids if len(text) >= MIN_ID}
        for commit in self._store.newest_first():
            for text in [text for text in wanted if commit.sha.hex().startswith(text.lower())]:
                if text in found:
                    raise HistoryError(f"Several checkpoints start with {text!r}. Give more of the id.")
                found[text] = commit
                if len(text) >= ID_LENGTH:
                    wanted.remove(text)
            if not wanted:
                break
        for text in ids:
            if text not in found:
                raise HistoryError(f"There is no checkpoint {text!r} in this folder's history.")
        return list({commit.sha: commit for commit in found.values()}.values())

    def _target(self, plan: Plan, now: Commit) -> bytes:
        """The plan's tree, unless stale. What it leaves alone may have moved on, if ignored or by a session's steps."""
        [base] = self._find([plan.base])
        planned, compare = bytes.fromhex(plan.target), self._store.trees.compare
        if self._store.floor and not self._store.objects.holds(planned):
            raise HistoryError("The history was pruned since this undo was worked out. Try it again.")
        if base.tree == now.tree:
            return planned
        target = Merge(self._store).trees(base.tree, now.tree, planned)
        only_ignored = all(edit.private for edit in diffs.shown(compare(base.tree, now.tree)))
        later = [each for each in takewhile(base.__ne__, self._store.newest_first()) if each.listed]
        only_steps = plan.note.kind != "restore" and all(each.checkpoint.note.step for each in later)
        if not (only_ignored or only_steps) or compare(now.tree, target) != compare(base.tree, planned):
            raise HistoryError(
                "Files have changed since this undo was worked out, so nothing was undone. Try it again."
            )
        return target
