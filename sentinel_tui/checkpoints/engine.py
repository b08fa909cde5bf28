"""Takes checkpoints, and plans and applies undos, on one open store."""

import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext, suppress
from functools import cached_property
from itertools import islice, takewhile
from pathlib import Path

from sentinel_tui.checkpoints import coverage, diffs, pruning, risk
from sentinel_tui.checkpoints.merge import Merge
from sentinel_tui.checkpoints.planner import Planner
from sentinel_tui.checkpoints.records import Checkpoint, HistoryError, Note, Plan, Prefer
from sentinel_tui.checkpoints.scanner import Scanner
from sentinel_tui.checkpoints.store import ID_LENGTH, Commit, Store
from sentinel_tui.checkpoints.trees import Entry, within
from sentinel_tui.checkpoints.worktree import Worktree

SAVE_CACHE_AFTER = 500
SETTLE_SECONDS = 30.0
SHORTEST_ID = 4


class Engine:
    def __init__(self, root: Path, store: Path, exclude: Sequence[Path], progress: Callable[[int], object]) -> None:
        self._root = root
        self._store = Store(store)
        self._worktree = Worktree(root, self._store)
        self._exclude = exclude
        self._progress = progress
        self._known_whole = False
        self._settle_at = 0.0

    def take(self, note: Note, scan: bool) -> Checkpoint | None:
        with self._writing():
            commit, is_new = self._take(note, scan)
            if scan or note.kind not in ("step", "person") or time.monotonic() > self._settle_at or not commit.parent:
                self._settle()
        return commit.checkpoint if is_new and commit.listed else None

    def log(self, limit: int | None, after: str | None) -> list[Checkpoint]:
        with self._reading():
            listed = (commit.checkpoint for commit in self._store.newest_first() if commit.listed)
            return list(islice(takewhile(lambda each: each.id != after, listed), limit))[::-1]

    def diff(self, first: str, last: str, paths: Sequence[str] | None) -> str:
        with self._reading():
            commits = self._find([first, last])
            before = self._store.commit(commits[-1].parent or commits[-1].sha)
            edits = self._store.trees.compare(before.tree, commits[0].tree)
            return diffs.render(self._store, [edit for edit in edits if paths is None or within(edit.path, paths)])

    def texts(self, name: str, paths: Sequence[str]) -> list[tuple[str, str | None, str | None]]:
        def text(entry: Entry | None) -> str | None:
            return self._store.objects.read(entry.sha).decode(errors="replace") if entry else None

        with self._reading():
            [commit] = self._find([name])
            edits = self._store.trees.compare(self._store.commit(commit.parent or commit.sha).tree, commit.tree)
            files = (edit for edit in edits if edit.covered and not edit.of_folder)
            shown = (
                edit for edit in files if not (edit.private and coverage.named_like_a_secret(edit.path.split("/")[-1]))
            )
            return [(edit.path, text(edit.old), text(edit.new)) for edit in shown if within(edit.path, paths)]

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

    def plan_undo(self, ids: Sequence[str], note: Note, paths: Sequence[str] | None, prefer: Prefer | None) -> Plan:
        if not ids:
            raise HistoryError("There is nothing to undo.")
        with self._writing():
            commits = self._find(ids)
            return Planner(self._store, self._take_persons_edits(note), note, paths, prefer).undo(commits)

    def plan_restore(self, name: str, note: Note, paths: Sequence[str] | None, prefer: Prefer | None) -> Plan:
        with self._writing():
            [commit] = self._find([name])
            return Planner(self._store, self._take_persons_edits(note), note, paths, prefer).restore(commit)

    def plan_redo(self, note: Note, prefer: Prefer | None) -> Plan:
        with self._writing():
            return Planner(self._store, self._take_persons_edits(note), note, None, prefer).redo()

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
                    if self._scanner.cache.unsaved:
                        self._scanner.cache.save()
        self._store.objects.close()

    @cached_property
    def _scanner(self) -> Scanner:
        return Scanner(self._root, self._store, self._exclude, self._progress)

    @contextmanager
    def _writing(self) -> Iterator[None]:
        if not self._root.is_dir():
            raise HistoryError(f"The folder {self._root} does not exist. If it moved, run Sentinel from there.")
        with self._store.locked():
            if not self._known_whole and self._store.torn():
                self._store.fall_back()
            self._known_whole = True
            self._worktree.recover()
            yield

    def _reading(self) -> AbstractContextManager[None]:
        """Locked as well, since another process may be pruning. It makes no store."""
        return self._writing() if self._store.exists() else nullcontext()

    def _settle(self) -> None:
        with suppress(OSError):  # the checkpoint stands, and an undo settles for itself or stops
            self._store.settle()
            self._settle_at = time.monotonic() + SETTLE_SECONDS

    def _take(self, note: Note, scan: bool) -> tuple[Commit, bool]:
        head = self._store.head()
        if head is None:
            coverage.refuse_if_unbounded(self._root)
            self._store.objects.start_pack()
        # With nothing stored, no step has anything to hide: the ignore rules hold as they are.
        tree = self._scanner.snapshot(head.tree if head else None, note.kind if head else "start", scan)
        self._store.objects.flush()
        if self._scanner.cache.unsaved >= SAVE_CACHE_AFTER:
            self._scanner.cache.save()
        if head and head.tree == tree and not note.stands_alone:
            return head, False
        changes = diffs.changes(self._store, self._store.trees.compare(head.tree, tree)) if head else ()
        commit = self._store.prepare(tree, head, note, changes)
        self._store.advance(commit)
        return commit, True

    def _take_persons_edits(self, note: Note) -> Commit:
        return self._take(Note("person", "Your edits", session=note.session, turn=note.turn), scan=True)[0]

    def _find(self, ids: Sequence[str]) -> list[Commit]:
        """Newest first. An id may be cut short."""
        found: dict[str, Commit] = {}
        wanted = {text for text in ids if len(text) >= SHORTEST_ID}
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
        """The plan's tree, unless stale. An ignored file that it leaves alone, such as a log, may have moved on."""
        [base] = self._find([plan.base])
        planned, compare = bytes.fromhex(plan.target), self._store.trees.compare
        if self._store.floor and not self._store.objects.holds(planned):
            raise HistoryError("The history was pruned since this undo was worked out. Try it again.")
        if base.tree == now.tree:
            return planned
        target = Merge(self._store).trees(base.tree, now.tree, planned)
        only_ignored = all(edit.private for edit in diffs.shown(compare(base.tree, now.tree)))
        if not only_ignored or compare(now.tree, target) != compare(base.tree, planned):
            raise HistoryError(
                "Files have changed since this undo was worked out, so nothing was undone. Try it again."
            )
        return target
