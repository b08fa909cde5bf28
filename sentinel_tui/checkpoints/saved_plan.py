"""Works out how to take saved files back, from their attachments and from what is on the disk now."""

import os
import stat
from collections.abc import Mapping, Sequence

from msgspec.structs import replace

from sentinel_tui.checkpoints import databases, new_caches
from sentinel_tui.checkpoints.attachments import AttachmentPlan, UndoRequest, bodies
from sentinel_tui.checkpoints.diffs import readable
from sentinel_tui.checkpoints.git_state import STORED_EFFECTS
from sentinel_tui.checkpoints.records import OVERWRITTEN, Conflict
from sentinel_tui.checkpoints.saved_disk import Disk
from sentinel_tui.checkpoints.saved_display import attach_items, is_cache, render
from sentinel_tui.checkpoints.saved_items import (
    ABSENT,
    UNKNOWN,
    Item,
    State,
    all_parents,
    as_database,
    decode,
    held_paths,
)
from sentinel_tui.checkpoints.saved_roles import install_command
from sentinel_tui.checkpoints.saved_runs import in_order_of_writing
from sentinel_tui.checkpoints.store import Commit, HistoryStore
from sentinel_tui.checkpoints.trees import within
from sentinel_tui.checkpoints.whole_repositories import git_folder_of, is_as_left, made_or_removed
from sentinel_tui.repo.build_output import is_by_product
from sentinel_tui.repo.paths import parents
from sentinel_tui.repo.worktrees import is_in_admin_folder


class SavedPlanner:
    """Makes one plan."""

    def __init__(self, disk: Disk, store: HistoryStore, request: UndoRequest) -> None:
        self._disk = disk
        self._store = store
        self._request = request
        self._moves: dict[str, Item] = {}
        self._conflicts: list[Conflict] = []
        self._lasting: dict[str, None] = {}
        self._lost: list[str] = []
        self._undone_effects: set[tuple[str, str]] = set()

    def plan(self) -> AttachmentPlan:
        histories = self._histories()
        settled = {folder for folder in made_or_removed(histories) if self._plan_git_folder(folder, histories)}
        above_those_that_stay = all_parents(settled - self._moves.keys())
        for path, history in histories.items():
            if self._is_chosen(history[0]) and git_folder_of(path) not in settled and path not in above_those_that_stay:
                self._plan_path(path, history)
        self._add_new_caches(histories)
        self._check_databases()
        if self._request.prefer != "undo":
            self._check_removals()
        for move in list(self._moves.values()):
            self._check_room(move)
        self._add_missing_folders()
        moves = [self._moves[path] for path in sorted(self._moves)]
        attachment = None
        if not all(map(is_cache, moves)) or (moves and self._changes_tree()):
            attachment = attach_items(self._store, moves)
        return AttachmentPlan(
            attachment=attachment,
            conflicts=tuple(self._conflicts),
            lasting=tuple(self._lasting),
            doubts=tuple(
                f"If another program wrote to {readable(path)} while the command ran, this undoes that too. "
                "A redo brings it back."
                for path in self._moves
                if any(item.was_open for item in histories.get(path, ()))
            ),
            paths=held_paths([item for history in histories.values() for item in history]),
            diff=render(self._disk.root, self._store, moves),
            undone_effects=frozenset(self._undone_effects),
        )

    def _add_new_caches(self, histories: Mapping[str, Sequence[Item]]) -> None:
        for move in new_caches.removals(self._disk, self._store, self._request.commits):
            is_saved = any(item.role != "built" for item in histories.get(move.path, ()))
            if self._is_chosen(move.reversed()) and not is_saved:
                self._moves.setdefault(move.path, move)

    def _changes_tree(self) -> bool:
        return any(not change.private for commit in self._request.commits for change in commit.checkpoint.changes)

    def _histories(self) -> dict[str, list[Item]]:
        """Each path's changes, newest first. Where a commit has no item for such a path, its trees give one."""
        commits = self._request.commits
        attached = [
            [item for body in bodies(self._store, [each], "files") for item in decode(body)] for each in commits
        ]
        roles = {item.path: item.role for items in attached for item in items if not item.is_folder}
        changed = {databases.main_file(change.path) for each in commits for change in each.checkpoint.changes}
        roles.update({path: "database" for path in changed if self._disk.is_database(path)})
        above = all_parents(roles)
        histories: dict[str, list[tuple[Item, float]]] = {}
        attached_later: set[tuple[str, str]] = set()
        for commit, items in zip(commits, attached, strict=True):
            by_path = {item.path: item for item in items}
            step = commit.checkpoint.note.step
            attached_later.update((step, path) for path in by_path if step)
            for change in commit.checkpoint.changes:
                path = change.path
                if roles.get(databases.main_file(path)) == "database":
                    path = databases.main_file(path)
                # A step's attachment starts from its first write that no tree holds.
                if path in by_path or (not change.covered and (step, path) in attached_later):
                    continue
                if roles.get(path) in ("data", "database"):
                    by_path[path] = self._from_trees(commit, path, is_database=roles[path] == "database")
                elif path in above and not change.covered:
                    self._leave(path, "was never stored, so it cannot be brought back")
            for path, item in by_path.items():
                histories.setdefault(path, []).append((item, commit.checkpoint.at))
                if item.role == "database" and item.before not in (item.after, UNKNOWN):
                    self._undone_effects.update((commit.checkpoint.id, each) for each in databases.LASTING_EFFECTS)
                if git_folder_of(path):
                    self._undone_effects.update((commit.checkpoint.id, each) for each in STORED_EFFECTS)
        return {path: in_order_of_writing(history) for path, history in histories.items()}

    def _from_trees(self, commit: Commit, path: str, *, is_database: bool) -> Item:
        assert commit.parent
        trees = self._store.commit(commit.parent).tree, commit.tree
        before, after = (self._in_tree(tree, path, is_database=is_database) for tree in trees)
        if is_database:
            return Item(path, as_database(self._store, before), as_database(self._store, after), "database")
        return Item(path, before, after)

    def _in_tree(self, tree: bytes, path: str, *, is_database: bool) -> State:
        trees, objects = self._store.trees, self._store.objects
        entry = trees.entry(tree, path)
        if trees.uncovered(tree, path):
            return UNKNOWN
        if entry is None:
            return ABSENT
        if entry.kind == "folder":
            return State("folder", entry.mode)
        if entry.kind == "link":
            return State("link", value=os.fsdecode(objects.read(entry.sha)))
        logs = {}
        if is_database:
            for ending in databases.LOGS:
                log = trees.entry(tree, path + ending)
                if log and log.kind != "file":
                    return UNKNOWN
                if log:
                    logs[ending] = objects.stream(log.sha)
        if logs:
            return State("file", entry.mode, databases.store_image(self._store, objects.stream(entry.sha), logs).hex())
        if not entry.is_chunked:
            self._store.chunks.put_bytes(objects.read(entry.sha))
        return State("file", entry.mode, entry.sha.hex())

    def _is_chosen(self, item: Item) -> bool:
        only = self._request.paths
        if only is None or within(item.path, only):
            return True
        # The folders above a chosen file come back with it.
        return item.after == ABSENT and item.is_folder and any(within(path, [item.path]) for path in only)

    def _plan_git_folder(self, folder: str, histories: Mapping[str, Sequence[Item]]) -> bool:
        """Returns False where its files are to be planned one by one, as any others are."""
        own = histories[folder]
        if not self._is_chosen(own[0]) or self._disk.look(folder).kind != "folder":
            return False
        is_unchanged = is_as_left(self._disk, folder, histories)
        if own[-1].before != ABSENT:
            if not is_unchanged:
                self._conflict(folder, "another repository is there now. Move that one away first")
            return not is_unchanged
        if not is_unchanged:
            self._leave(folder, "is a repository that has changed since it was made, so it stays")
            return True
        for path, history in histories.items():
            if git_folder_of(path) == folder and self._disk.look(path) != ABSENT:
                self._moves[path] = Item(path, self._disk.state(path), history[-1].before)
        return True

    def _plan_path(self, path: str, history: Sequence[Item]) -> None:
        roles = {item.role for item in history}
        if "dependencies" in roles:
            self._name_install(path)
        elif roles == {"built"}:
            self._plan_built(path, history)
        elif history[-1].before.kind == "unsaved" and history[-1].role != "built":
            self._plan_lost(path)
        elif "database" in roles:
            self._plan_database(path, history)
        else:
            now = self._disk.look(path)
            if now != history[0].after:
                now = self._disk.state(path)
            move = Item(path, now, history[-1].before, top=history[0].top, is_source=history[0].is_source)
            self._plan_saved(move, history)

    def _plan_lost(self, path: str) -> None:
        self._leave(path, "was never stored, so it cannot be brought back")
        if self._disk.look(path) == ABSENT:
            self._lost.append(path)

    def _plan_database(self, path: str, history: Sequence[Item]) -> None:
        # At some time it may have been saved as an ordinary file.
        history = [
            replace(item, before=as_database(self._store, item.before), after=as_database(self._store, item.after))
            for item in history
        ]
        self._plan_saved(Item(path, self._disk.state(path, "database"), history[-1].before, "database"), history)

    def _plan_built(self, path: str, history: Sequence[Item]) -> None:
        """What was built again since is somebody else's, and stays."""
        oldest, now = history[-1], self._disk.look(path)
        is_ours = now != ABSENT and any(item.after == now for item in history)
        if is_ours and (now.kind != "folder" or oldest.before == ABSENT):
            self._moves[path] = Item(path, now, ABSENT, "built", oldest.top)
        if oldest.before.kind == "unsaved" and (is_ours or now == ABSENT) and not is_cache(oldest):
            self._leave(oldest.top, "held build output, which is not stored. Run the build to make it again")

    def _plan_saved(self, move: Item, history: Sequence[Item]) -> None:
        path, now = move.path, move.before
        if now == move.after or all(item.before == item.after != UNKNOWN for item in history):
            return
        if move.after.kind == "unsaved":  # It began as build output.
            move = Item(path, now, ABSENT)
        why = self._why_not(now, history)
        # Any `git status` rewrites a worktree's index.
        if not why or (is_in_admin_folder(path) and path.endswith("/index")):
            self._moves[path] = move
        elif move.is_folder and all(item.is_folder for item in history):
            return
        elif move.role == "data" and (move.top or is_by_product(path.rpartition("/")[2])):
            self._leave(move.top or path, "is ignored and was changed later, so it stays")
        elif self._request.prefer == "undo" and now.kind != "unsaved":
            self._moves[path] = move
        else:
            self._conflict(path, why)

    def _why_not(self, now: State, history: Sequence[Item]) -> str:
        """Follows the changes back from the present, and says how another writer came between, if one did."""
        state = now
        for item in history:
            if state == item.before or item.role == "built":
                continue
            if item.is_shared and self._is_from_cut_off_step(item.path):
                return OVERWRITTEN
            if item.is_shared:
                return "it was also changed by someone else while the step ran"
            if state == item.after:
                state = item.before
            elif state == ABSENT:
                return "it was deleted later"
            elif item.after == ABSENT:
                return "it was made again later"
            elif item.role == "database":
                return "the database was written to later"
            else:
                return "it was changed later"
        return ""

    def _is_from_cut_off_step(self, path: str) -> bool:
        cut_off = [commit.checkpoint for commit in self._request.commits if commit.checkpoint.note.is_cut_off]
        return any(within(path, [change.path for change in each.changes]) for each in cut_off)

    def _check_databases(self) -> None:
        paths = [path for path, move in self._moves.items() if move.role == "database"]
        users = databases.users(self._disk.root, paths)
        for path in paths:
            wanted = self._moves[path].after
            if path in users:
                self._conflict(path, f"the database is open in {users[path]}. Stop that program first")
            elif (
                wanted.kind == "file"
                and self._request.prefer != "undo"
                and not databases.is_sound(self._store, wanted.id)
            ):
                self._conflict(path, "its earlier version is not a sound database")

    def _check_removals(self) -> None:
        for move in list(self._moves.values()):
            if move.role == "built" or move.is_folder:
                continue
            if move.before.kind == "unsaved" and self._disk.is_file(move.path):
                self._conflict(move.path, "what it holds is not stored, so no redo could bring it back")
            elif self._lost and move.after == ABSENT and not self._request.is_restore:
                why = f"it may be all that is left of {readable(self._lost[0])}, which was never stored"
                self._conflict(move.path, why)

    def _check_room(self, move: Item) -> None:
        if move.after == ABSENT:
            return
        for parent in parents(move.path):
            if parent in self._moves:
                is_free = self._moves[parent].after.kind in ("folder", "absent")
            else:
                status = self._disk.status(parent)
                is_free = status is None or stat.S_ISDIR(status.st_mode)
            if not is_free:
                self._conflict(move.path, f"{readable(parent)} is no longer a folder")
                return
        if move.before.kind == "folder" and move.after.kind != "folder" and not self._is_emptied(move.path):
            self._conflict(move.path, "it is now a folder that holds other files")

    def _add_missing_folders(self) -> None:
        """An ignored folder that is made only to hold what comes back is part of the undo, so a redo removes it."""
        coming = [path for path, move in self._moves.items() if move.after != ABSENT]
        for folder in all_parents(coming) - self._moves.keys():
            if self._disk.status(folder) is None and self._store.trees.uncovered(self._request.now.tree, folder):
                self._moves[folder] = Item(folder, ABSENT, State("folder", 0o755))

    def _is_emptied(self, path: str) -> bool:
        with self._disk.folder(path) as folder:
            children = [self._moves.get(f"{path}/{name}") for name in os.listdir(folder)]
        return all(
            child and child.after == ABSENT and (child.before.kind != "folder" or self._is_emptied(child.path))
            for child in children
        )

    def _name_install(self, folder: str) -> None:
        command = install_command(self._disk.root, folder)
        advice = "Install the dependencies again to rebuild it"
        if command:
            advice = f"To rebuild it, run `{command}`"
            if "/" in folder:
                advice += f" in {readable(folder.rpartition('/')[0])}"
        self._leave(folder, f"is a dependency folder, and stays as it is. {advice}")

    def _conflict(self, path: str, why: str) -> None:
        self._moves.pop(path, None)
        if self._request.prefer == "keep":
            self._leave(path, "is kept as it is now")
        else:
            self._conflicts.append(Conflict(path, why))

    def _leave(self, path: str, why: str) -> None:
        self._lasting[f"{readable(path)} {why}"] = None
