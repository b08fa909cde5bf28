"""Turns a step's write log into its attachment of saved files: the paths that its trees do not hold in full."""

import json
import os
import stat
import time
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, suppress
from functools import cached_property
from pathlib import Path

from msgspec.structs import replace

from sentinel_tui.checkpoints import databases, diffs, pruning
from sentinel_tui.checkpoints.attachments import bodies
from sentinel_tui.checkpoints.durable import write_atomically
from sentinel_tui.checkpoints.records import Attachment
from sentinel_tui.checkpoints.saved_disk import Disk, in_chunks
from sentinel_tui.checkpoints.saved_display import attach_items, is_cache
from sentinel_tui.checkpoints.saved_items import ABSENT, UNKNOWN, Item, State, all_parents, as_database, decode
from sentinel_tui.checkpoints.saved_roles import Generated, find_generated
from sentinel_tui.checkpoints.saved_runs import RunFinder
from sentinel_tui.checkpoints.store import HistoryStore
from sentinel_tui.checkpoints.traces import StepWrites, Trace
from sentinel_tui.checkpoints.whole_repositories import git_folder_of, stored_as_files
from sentinel_tui.checkpoints.worktree_files import WorktreeFiles
from sentinel_tui.repo import size_limits
from sentinel_tui.repo.worktrees import is_in_admin_folder
from sentinel_tui.repo.write_log import Before, Writing, read_records

COLLECTED = "collected"
"""In a trace's folder: which earlier states have gone into an attachment, and since when."""


def collect(
    root: Path, store: HistoryStore, writes: StepWrites, others: Sequence[Trace], old_tree: bytes, new_tree: bytes
) -> Attachment | None:
    """The attachment for a commit that goes from `old_tree` to `new_tree`, or None if those hold all that it wrote.

    `others` are the traces of the other commands.
    """
    items = _Collector(root, store, writes, others, (old_tree, new_tree)).items()
    is_worth_a_checkpoint = any(
        item.role == "dependencies" or (item.is_change and not is_cache(item)) for item in items
    )
    if is_worth_a_checkpoint or (items and diffs.shown(store.trees.compare(old_tree, new_tree))):
        return attach_items(store, items)
    return None


class _Collector:
    def __init__(
        self, root: Path, store: HistoryStore, writes: StepWrites, others: Sequence[Trace], trees: tuple[bytes, bytes]
    ) -> None:
        self._disk = Disk(root, store)
        self._store = store
        self._folder = writes.folder
        self._trees = trees
        self._runs = RunFinder(store, writes, others, self._saved_state)
        self._git_folders_as_files = stored_as_files(root, writes)
        prefix = f"{root}/"
        self._worktrees = WorktreeFiles(root, writes)
        self._written = {}
        for path, each in writes.paths.items():
            if path.startswith(prefix):
                self._written[path.removeprefix(prefix)] = each
            elif self._worktrees.lies_outside(path):
                self._written[os.path.relpath(path, root)] = each

    def items(self) -> list[Item]:
        paths = [path for path in self._written if not self._is_gits(path)]
        reasons = {path: self._why_not_held(path) for path in paths}
        ignored = [path for path in paths if "ignored" in reasons[path] and not is_in_admin_folder(path)]
        sources = {path for path in ignored if self._worktrees.is_source(self._absolute(path))}
        generated = self._generated([path for path in ignored if path not in sources])
        unsaved = {path for path, each in generated.items() if each.role != "data"}
        found = {databases.main_file(path) for path in paths if path not in unsaved}
        found = {path for path in found if self._is_database(path)}
        items = [self._database(path) for path in found]
        folders = {generated[path].top for path in unsaved if generated[path].role == "dependencies"}
        items += [Item(folder, UNKNOWN, UNKNOWN, "dependencies") for folder in folders]
        for path in paths:
            role, top = generated.get(path, Generated("data", ""))
            if reasons[path] and role != "dependencies" and databases.main_file(path) not in found:
                items.append(replace(self._item(path, Generated(role, top)), is_source=path in sources))
        items += self._worktrees.top_folders(self._disk)
        # A tree cannot remove a folder while it holds a saved file.
        for path in all_parents(item.path for item in items):
            if path in reasons and not reasons[path]:
                items.append(self._item(path, Generated("data", "")))
        items = self._after_earlier_commits([self._with_runs(item) for item in items])
        kept = [item for item in items if item.is_change or item.role in ("database", "dependencies")]
        return sorted(kept, key=lambda item: item.path)

    def _is_gits(self, path: str) -> bool:
        """Git's own attachment has a repository's changes. One in the tree that came or went whole is only files."""
        git_folder = git_folder_of(path)
        if not git_folder or self._worktrees.is_admin_file(self._absolute(path)):
            return False
        return self._absolute(git_folder) not in self._git_folders_as_files

    def _absolute(self, path: str) -> str:
        return os.path.normpath(f"{self._disk.root}/{path}")

    def _why_not_held(self, path: str) -> set[str]:
        entries = (self._store.trees.uncovered(tree, path) for tree in self._trees)
        reasons = {entry.why for entry in entries if entry}
        if not reasons and self._is_anothers_new_large_file(path):
            return {"large"}
        return reasons

    def _is_anothers_new_large_file(self, path: str) -> bool:
        """The command that made it is still running, so no tree names it yet."""
        before = self._written[path].before
        if before.kind != "file" or any(self._store.trees.entry(tree, path) for tree in self._trees):
            return False
        status = self._disk.status(path)
        return status is not None and status.st_size > size_limits.MAX_STORED_FILE

    def _generated(self, ignored: list[str]) -> dict[str, Generated]:
        return find_generated(self._disk.root, {path: self._written[path].before for path in ignored})

    def _item(self, path: str, generated: Generated) -> Item:
        written, (role, top) = self._written[path], generated
        before = self._state(written.before)
        if role == "built" and before.kind == "link":
            before = UNKNOWN
        if role == "data" and self._fits(path):
            after = self._disk.state(path)
        else:
            after = self._disk.look(path)
        if role == "built" and not written.is_as_left:
            after = before
        is_shared = written.had_other_writer or not written.is_as_left or written.claims[0].is_shared
        return Item(path, before, after, role, top, is_shared=is_shared)

    def _with_runs(self, item: Item) -> Item:
        is_one_file = item.role == "data" or (item.role == "database" and self._is_without_logs(item))
        if item.path not in self._written or not is_one_file:
            return item
        return replace(item, runs=self._runs.runs(item, self._absolute(item.path)))

    def _is_without_logs(self, database: Item) -> bool:
        """Whether its main file held all its data, both before the step and after."""
        logs = [database.path + ending for ending in databases.LOGS]
        if database.was_open or self._disk.logs(database.path) or any(log in self._written for log in logs):
            return False
        return all(before is None or before.kind == "absent" for before in map(self._before, logs))

    def _fits(self, path: str) -> bool:
        """Whether the history has room for a file. One that was saved before costs only what changed."""
        status = self._disk.status(path)
        if status is None or status.st_size <= size_limits.MAX_STORED_IGNORED_FILE:
            return True
        if pruning.has_room(self._store, status.st_size, with_reserve=True):
            return True
        with suppress(OSError), self._disk.file(path) as file:
            return pruning.has_room(self._store, self._store.chunks.size_of_new_chunks(file), with_reserve=True)
        return False

    def _state(self, before: Before) -> State:
        return self._saved_state(self._folder, before)

    def _saved_state(self, folder: Path, before: Before) -> State:
        if before.kind == "absent":
            return ABSENT
        if before.kind == "link":
            return State("link", value=os.fsdecode(before.target))
        assert before.stamp
        mode = stat.S_IMODE(before.stamp[1])
        if before.kind == "folder":
            return State("folder", mode)
        if not _has_copy(folder, before):
            return UNKNOWN
        with (folder / before.saved).open("rb") as file:
            return State("file", mode, self._store.chunks.put_file(file).id.hex())

    def _is_database(self, path: str) -> bool:
        if path in self._written and _has_copy(self._folder, self._written[path].before):
            with (self._folder / self._written[path].before.saved).open("rb") as file:
                if file.read(len(databases.HEADER)) == databases.HEADER:
                    return True
        return self._disk.is_database(path)

    def _database(self, path: str) -> Item:
        logs = [self._written[path + ending] for ending in databases.LOGS if path + ending in self._written]
        main = self._written.get(path)
        is_shared = any(each.had_other_writer for each in logs)
        # A writer that has closed the database leaves no log, so a changed main file is all that tells of it.
        if main and (main.had_other_writer or not main.is_as_left):
            is_shared = True
        if self._disk.logs(path) and not all(each.is_as_left for each in logs):
            is_shared = True
        earlier = self._before(path)
        if earlier and earlier.kind == "file" and not _has_copy(self._folder, earlier):
            return Item(path, UNKNOWN, self._disk.look(path), "database")
        after = self._disk.state(path, "database")
        before = as_database(self._store, self._database_before(path, after))
        was_open = before != after and bool(databases.users(self._disk.root, [path]))
        return Item(path, before, after, "database", is_shared=is_shared, was_open=was_open)

    def _database_before(self, path: str, after: State) -> State:
        """Puts it together from the copies of the files that the step opened, and the others as they are now."""
        main = self._before(path)
        if main and not _has_copy(self._folder, main):
            return self._state(main)
        with ExitStack() as stack:
            contents: dict[str, Iterator[bytes]] = {}
            for ending in ("", *databases.LOGS):
                before = self._before(path + ending)
                if before is None and self._disk.is_file(path + ending):
                    contents[ending] = in_chunks(stack.enter_context(self._disk.file(path + ending)))
                elif before and _has_copy(self._folder, before):
                    contents[ending] = in_chunks(stack.enter_context((self._folder / before.saved).open("rb")))
                elif before and before.kind == "file":
                    return UNKNOWN
            if main and len(contents) == 1:
                return self._state(main)
            mode = after.mode
            if main and main.stamp:
                mode = stat.S_IMODE(main.stamp[1])
            return State("file", mode, databases.store_image(self._store, contents.pop(""), contents).hex())

    def _before(self, path: str) -> Before | None:
        if path in self._written:
            return self._written[path].before
        return self._logged.get(os.fsencode(self._absolute(path)))

    @cached_property
    def _logged(self) -> dict[bytes, Before]:
        """It has the files that the step opened and did not change, which another program may have changed since."""
        found: dict[bytes, Before] = {}
        for record, _ in read_records(self._folder):
            if isinstance(record, Writing) and record.before:
                found.setdefault(record.path, record.before)
        return found

    def _after_earlier_commits(self, items: list[Item]) -> list[Item]:
        """A log repeats a path's first state. Where a commit has saved the path since, its change starts from that."""
        stamps = {}
        for item in items:
            if item.role in ("data", "database"):
                before = self._before(item.path)
                stamps[item.path] = str(before and before.stamp)
        if not stamps:
            return items
        try:
            since, known = json.loads((self._folder / COLLECTED).read_bytes())
        except (FileNotFoundError, ValueError):
            since, known = time.time(), {}
        repeated = {path for path, stamp in stamps.items() if known.get(path) == stamp}
        latest = self._latest_states(repeated, since)
        write_atomically(self._folder / COLLECTED, json.dumps([since, known | stamps]).encode(), durable=False)
        return [_starting_from(latest.get(item.path), item) for item in items]

    def _latest_states(self, paths: set[str], since: float) -> dict[str, State]:
        latest: dict[str, State] = {}
        for commit in self._store.newest_first():
            if len(latest) == len(paths) or commit.checkpoint.at < since:
                break
            for body in bodies(self._store, [commit], "files"):
                for item in decode(body):
                    if item.path in paths:
                        latest.setdefault(item.path, item.after)
        return latest


def _starting_from(state: State | None, item: Item) -> Item:
    if state is None:
        return item
    first_run = [replace(run, before=state) for run in item.runs[:1]]
    return replace(item, before=state, runs=(*first_run, *item.runs[1:]))


def _has_copy(folder: Path, before: Before) -> bool:
    return bool(before.saved) and os.access(folder / before.saved, os.R_OK)
