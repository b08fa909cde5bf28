"""The shadow history of one working tree: takes checkpoints, reads them, and plans and applies undos.

Making a History touches no disk. Each call imports and opens only what it needs, so that a session draws its first
frame, and `sentinel checkpoint list` prints, without loading the scanner or the planner.
"""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from itertools import islice, takewhile
from pathlib import Path
from typing import TYPE_CHECKING

from msgspec.structs import replace

from sentinel_tui.checkpoints.history_access import HistoryAccess
from sentinel_tui.checkpoints.leases import ANYWHERE, StepLease, WriteSet
from sentinel_tui.checkpoints.records import (
    PERSONS_EDITS,
    Checkpoint,
    CheckpointMetadata,
    HistoryError,
    Plan,
    Prefer,
    sha256_blob_id,
)
from sentinel_tui.repo.worktrees import AgentWorktrees

if TYPE_CHECKING:
    from sentinel_tui.checkpoints.conflict_file import ConflictFile
    from sentinel_tui.checkpoints.git_changes import GitChange
    from sentinel_tui.checkpoints.planner import Planner
    from sentinel_tui.checkpoints.store import Commit, HistoryStore
    from sentinel_tui.checkpoints.trees import Edit, Entry

UNDO = CheckpointMetadata("undo")
PathFilter = Sequence[str] | None
"""Files or folders, relative to the root. None is everything."""


class History(HistoryAccess):
    """The checkpoints of one tree. Every call blocks, and raises only HistoryError. Processes may share a store."""

    has_deferred_edits = False
    """Whether a large edit was ever left for a later checkpoint, because the history was full."""

    def take(self, note: CheckpointMetadata, *, scan: bool = False, whole: bool = False) -> Checkpoint | None:
        """Stores the tree as it is now. Returns None when no file changed, with two exceptions.

        The first checkpoint is always made, and so is one whose note stands alone.
        `scan` trusts no watcher. `whole` also stores what running steps have done so far, in their names.
        """
        disturbed = WriteSet()
        if whole or note.stands_alone:
            disturbed = ANYWHERE
        with self._writing("take a checkpoint"):
            self._sessions.add(note.session)
            made = self._recorder.record(note, scan=scan, disturbed=disturbed)
            self._make_room()
            is_first = any(not commit.parent for commit in made)
            self._recorder.sync(at_once=scan or is_first or note.kind not in ("step", "person"))
        listed = [each.checkpoint for each in made if each.listed]
        return next((each for each in listed if replace(each.note, git_head=note.git_head) == note), None)

    def begin_step(self, lease: StepLease, note: CheckpointMetadata = PERSONS_EDITS) -> StepLease:
        """Stores what has changed so far, under `note` unless a step made it. Returns the lease as it is held."""
        with self._writing("take a checkpoint"):
            self._sessions.add(lease.note.session)
            return self._recorder.begin(lease, note)

    def end_step(self, step: str, note: CheckpointMetadata = PERSONS_EDITS, *, scan: bool = False) -> None:
        """After this, all that the step could have changed is in checkpoints whose notes hold its id."""
        with self._writing("take a checkpoint"):
            self._recorder.record(note, scan=scan, disturbed=WriteSet(), ending=step)
            self.leases.give_up(step, is_stored=True)
            self._recorder.sync(at_once=scan)
            self._make_room()

    def running_steps(self) -> list[CheckpointMetadata]:
        """The steps that any process is running. Those that were cut off get their checkpoints first."""
        with self._reading():
            leases = self.leases.read().values()
            if any(lease.until for lease in leases) and self._store.is_writable:
                self._recorder.record(PERSONS_EDITS, scan=True, disturbed=WriteSet())
                self._recorder.sync(at_once=True)
            return [lease.note for lease in leases if not (lease.until or lease.is_standing or lease.has_ended)]

    def log(self, limit: int | None = None, *, after: str | None = None) -> list[Checkpoint]:
        """The latest `limit` checkpoints, oldest first."""
        with self._reading():
            listed = (commit.checkpoint for commit in self._store.newest_first() if commit.listed)
            return list(islice(takewhile(lambda each: each.id != after, listed), limit))[::-1]

    def diff(self, id: str, until: str | None = None, paths: PathFilter = None) -> str:
        """What `id` changed, or all from `id` to `until`, both included."""
        from sentinel_tui.checkpoints import diffs, saved_display
        from sentinel_tui.checkpoints.saved_items import held_paths, net_items
        from sentinel_tui.checkpoints.trees import is_attached, within

        with self._reading():
            commits = self._span(id, until or id)
            items = net_items(self._store, commits)
            held = held_paths(items)
            edits = [
                each for each in self._edits(id, until or id, paths) if not is_attached(each.path, each.sides, held)
            ]
            chosen = [item for item in items if paths is None or within(item.path, paths)]
            return diffs.render(self._root, self._store, edits) + saved_display.render(self._root, self._store, chosen)

    def texts(self, id: str, until: str, paths: Sequence[str]) -> list[tuple[str, str | None, str | None]]:
        """The text of each of these files before `id` and after `until`, if it changed. Secrets are left out."""
        from sentinel_tui.checkpoints import diffs

        with self._reading():
            return diffs.texts(self._root, self._store, self._edits(id, until, paths))

    def file_ids(self, id: str, until: str, *, in_sha256: bool = False) -> dict[str, tuple[str, str]]:
        """Git's id for each changed file's content, before `id` and after `until`. '' where there was no such file."""

        def id_of(entry: "Entry | None") -> str:
            if entry and in_sha256:
                return sha256_blob_id(self._store.objects.read(entry.sha))
            return entry.sha.hex() if entry else ""

        with self._reading():
            edits = [edit for edit in self._edits(id, until, None) if edit.covered and not edit.of_folder]
            return {each.path: (id_of(each.old), id_of(each.new)) for each in edits}

    def written_ids(self, id: str) -> dict[str, tuple[str, str]]:
        """Like `file_ids` for one checkpoint, with its saved files too."""
        from sentinel_tui.checkpoints.saved_items import net_items

        with self._reading():
            items = net_items(self._store, self._store.find([id]))
        saved = {each.path: (each.before.value, each.after.value) for each in items if each.before.kind != "unsaved"}
        return self.file_ids(id, id) | saved

    def saved_ids(self, checkpoint: Checkpoint) -> dict[str, tuple[str, str]]:
        """Like `file_ids`, for its ignored files. Its `changes` show only the folders where there are many."""
        from sentinel_tui.checkpoints.attachments import read_body
        from sentinel_tui.checkpoints.saved_items import decode

        attached = [each for each in checkpoint.attachments if each.kind == "files"]
        if not attached:
            return {}
        with self._reading():
            items = [item for each in attached for item in decode(read_body(self._store, each))]
        files = (each for each in items if each.role == "data" and each.before != each.after and not each.is_folder)
        return {each.path: (each.before.content_id, each.after.content_id) for each in files}

    def worktrees(self) -> tuple[str, ...]:
        """Those of the agents, whose files this history holds too."""
        return AgentWorktrees(self._folder).present()

    def git_changes(self, checkpoint: Checkpoint) -> list["GitChange"]:
        """What it did to git's state, oldest first."""
        from sentinel_tui.checkpoints.attachments import read_body
        from sentinel_tui.checkpoints.git_changes import read_changes

        attached = [each for each in checkpoint.attachments if each.kind == "git"]
        if not attached:
            return []
        with self._reading():
            return [change for each in attached for change in read_changes(read_body(self._store, each))]

    def at_risk(self, paths: Sequence[str], whole_tree: bool = False) -> list[str]:
        """What exists at or beneath these absolute paths and the latest checkpoint does not hold, and why."""
        from sentinel_tui.checkpoints import risk

        with self._reading():
            head = next(self._store.newest_first(), None)
            if head is None:
                raise HistoryError("There is no checkpoint of this folder yet.")
            return risk.at_risk(self._root, self._store.trees, head.tree, paths, whole_tree)

    def plan_undo(
        self,
        ids: Sequence[str],
        note: CheckpointMetadata = UNDO,
        paths: PathFilter = None,
        prefer: Prefer | None = None,
    ) -> Plan:
        """Checkpoints the person's pending edits, then works out how to take back `ids` and keep the rest."""
        if not ids:
            raise HistoryError("There is nothing to undo.")
        with self._writing("work out the undo"):
            return self._planner(note, paths, prefer).undo(self._store.find(ids))

    def plan_restore(
        self, id: str, note: CheckpointMetadata = UNDO, paths: PathFilter = None, prefer: Prefer | None = None
    ) -> Plan:
        """Like `plan_undo`, but back to the state at `id`."""
        with self._writing("work out the restore"):
            return self._planner(note, paths, prefer).restore(self._store.find([id])[0])

    def plan_redo(self, note: CheckpointMetadata = UNDO, prefer: Prefer | None = None) -> Plan:
        """Like `plan_undo`, of the latest undo or restore that still stands."""
        with self._writing("work out the redo"):
            return self._planner(note, None, prefer).redo()

    @contextmanager
    def opened(self) -> Iterator[tuple[Path, "HistoryStore"]]:
        """The root and the locked store, for a reader that walks the history itself."""
        with self._reading():
            yield self._root, self._store

    @contextmanager
    def planning(self, note: CheckpointMetadata) -> Iterator[tuple[Path, "HistoryStore"]]:
        """Like `opened`, once the latest checkpoint holds the tree as it stands."""
        with self._writing("work out the undo"):
            self._recorder.record_persons_edits(note)
            yield self._root, self._store

    def conflict_files(self, plan: Plan) -> list["ConflictFile"]:
        """Those of an undo's conflicts that the person can settle one by one."""
        from sentinel_tui.checkpoints.conflicts import conflict_files

        with self._writing("work out the conflicts"):
            return conflict_files(self._root, self._store, plan)

    def plan_settled(self, note: CheckpointMetadata, files: Sequence["ConflictFile"]) -> Plan:
        """The undo whose plan had this `note`, with `files` as settled. What else is in conflict stays as it is."""
        from sentinel_tui.checkpoints.conflicts import settled_plan

        with self._writing("work out the undo"):
            plan = self._planner(note, note.only or None, "keep").undo(self._store.find(note.undoes), note.kind)
            return settled_plan(self._root, self._store, plan, files)

    def apply(self, plan: Plan) -> Checkpoint:
        """Changes the files as the plan says, all or none, and returns the checkpoint that records it."""
        from sentinel_tui.checkpoints.planner import prepare_commit

        if plan.conflicts:
            reasons = "; ".join(f"{conflict.path!r}: {conflict.why}" for conflict in plan.conflicts[:5])
            raise HistoryError(f"Nothing was changed, because of a conflict in {reasons}.")
        if plan.is_empty:
            raise HistoryError("There is nothing to undo: the files are already as they would be.")
        with self._writing("undo"):
            now = self._recorder.record_persons_edits(plan.note)
            commit = prepare_commit(self._store, plan, now)
            self._tree_writer.move(now, commit)
        with suppress(HistoryError), self._writing("take a checkpoint"):  # the undo stands either way
            self._store_saved_paths(commit)
        checkpoint = commit.checkpoint
        if any(Path(change.path).name == ".gitignore" for change in checkpoint.changes):
            with suppress(HistoryError):  # stores what the restored rules no longer skip; the undo stands either way
                self.take(replace(PERSONS_EDITS, session=plan.note.session, turn=plan.note.turn), scan=True)
        return checkpoint

    def prune(self) -> None:
        """Drops what is too old, and measures the rest. It looks once a day, and costs next to nothing otherwise."""
        with self._exclusive("prune the history"):
            if self._pruner.is_due:
                with self._locked_for_writing():
                    self._pruner.prune()

    def space_left(self) -> int:
        """How many bytes a command may save before the size limit is reached. It prunes first if that is little."""
        with self._writing("measure the history"):
            return self._pruner.space_left()

    def watch(self) -> int | None:
        """A descriptor, for the caller to close, that is readable once a file changes. None without inotify."""
        with self._exclusive("watch the files"):
            if not self._is_loaded("_recorder"):
                raise HistoryError("Nothing is watched before the first checkpoint.")
            return self._recorder.scanner.watcher.descriptor()

    def _make_room(self) -> None:
        """Also for the largest edit that did not fit, so that a later checkpoint can store it."""
        sizes = [status.st_size for status in self._recorder.scanner.deferred.values()]
        room = max(sizes, default=0)
        if not self._pruner.make_room(room) and sizes:
            self.has_deferred_edits = True

    def _planner(self, note: CheckpointMetadata, paths: PathFilter, prefer: Prefer | None) -> "Planner":
        from sentinel_tui.checkpoints.planner import Planner

        now = self._recorder.record_persons_edits(note)
        return Planner(root=self._root, store=self._store, now=now, note=note, paths=paths, prefer=prefer)

    def _span(self, first: str, last: str) -> list["Commit"]:
        """Newest first, with both ends."""
        ends = self._store.find([first, last])
        commits = [ends[0]]
        while commits[-1].sha != ends[-1].sha and commits[-1].parent:
            commits.append(self._store.commit(commits[-1].parent))
        return commits

    def _store_saved_paths(self, commit: "Commit") -> None:
        """Brings the latest tree up to date with what an undo's saved files changed, or it would pass for an edit."""
        from sentinel_tui.checkpoints.saved_items import held_paths, net_items
        from sentinel_tui.checkpoints.tree_update import TreeUpdate

        held, trees = held_paths(net_items(self._store, [commit])), self._store.trees
        if held and self._store.head() == commit:
            present = self._recorder.scanner.snapshot(commit.tree, "undo", True)
            entries = {edit.path: edit.new for edit in trees.differences(commit.tree, present) if edit.path in held}
            tree = TreeUpdate(trees, entries, ()).apply(commit.tree, present)
            self._store.objects.flush()
            if tree != commit.tree:
                self._store.advance(self._store.prepare(tree, commit, PERSONS_EDITS, ()))

    def _edits(self, first: str, last: str, paths: PathFilter) -> list["Edit"]:
        from sentinel_tui.checkpoints.trees import within

        commits = self._store.find([first, last])
        before = self._store.commit(commits[-1].parent or commits[-1].sha)
        edits = self._store.trees.compare(before.tree, commits[0].tree)
        return [edit for edit in edits if paths is None or within(edit.path, paths)]
