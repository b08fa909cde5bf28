"""Puts saved files in place: never through a link, and never over what it did not expect."""

import errno
import os
import stat
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager, suppress

from sentinel_tui.checkpoints import databases
from sentinel_tui.checkpoints.files import IN_THE_WAY, SharedDrafts, copy_attributes
from sentinel_tui.checkpoints.read_only_folders import ReadOnlyFolders
from sentinel_tui.checkpoints.records import HistoryError
from sentinel_tui.checkpoints.saved_disk import Disk
from sentinel_tui.checkpoints.saved_items import Item, State, all_parents
from sentinel_tui.checkpoints.store import HistoryStore
from sentinel_tui.checkpoints.trees import join
from sentinel_tui.repo.files import flush
from sentinel_tui.repo.paths import parents


class SavedWriter:
    """Moves each item from its before state to its after state. `token` names the drafts of this one move."""

    def __init__(self, disk: Disk, store: HistoryStore, items: Sequence[Item], token: str) -> None:
        self._disk = disk
        self._store = store
        self._items = sorted(items, key=lambda item: item.path)
        self._prefix = f".sentinel-draft-{token}-"
        self._drafts: dict[tuple[str, State], str] = {}
        self._shared_drafts = SharedDrafts(disk.root)
        self._stamps: dict[str, list[object]] = {}

    def check(self) -> None:
        """Raises unless every saved file is in its before state, and no database is open."""
        for item in self._items:
            if item.role != "built" and not item.is_folder and not self._is_in_before_state(item):
                raise HistoryError(
                    f"{item.path!r} has changed since this undo was worked out, so nothing was undone. Try it again."
                )
        self._refuse_open_databases(self._items)

    def write(self) -> None:
        """Call `check` first."""
        with self._writable_folders():
            self._write(self._items, strict=True)

    def write_what_is_due(self) -> None:
        """For a rollback. It passes over each item that is not in its before state."""
        with self._writable_folders():
            self._remove_drafts()
            due = [item for item in self._items if item.after.kind != "unsaved" and self._is_due(item)]
            self._refuse_open_databases(due)
            self._write(due, strict=False)
            self._remove_drafts()

    def _writable_folders(self) -> AbstractContextManager[None]:
        return ReadOnlyFolders(self._disk.root, self._store.folder).writable_above(
            (item.path for item in self._items),
            apart_from={item.path for item in self._items if item.after.kind == "folder"},
        )

    def _is_in_before_state(self, item: Item) -> bool:
        self._stamps[item.path] = self._stamp(item)
        if item.before.kind == "unsaved":
            return self._disk.look(item.path) == item.before
        return self._disk.state(item.path, item.role) == item.before

    def _is_due(self, item: Item) -> bool:
        if item.is_folder or self._is_in_before_state(item):
            return True
        # Where a file and a folder change places, there is a moment with neither, and one with an unfinished folder.
        if "folder" not in (item.before.kind, item.after.kind):
            return False
        return self._disk.look(item.path).kind in ("absent", "folder")

    def _stamp(self, item: Item) -> list[object]:
        members = [item.path]
        if item.role == "database":
            members += [item.path + ending for ending in self._disk.logs(item.path)]
        return self._disk.stamps(members)

    def _refuse_open_databases(self, items: Sequence[Item]) -> None:
        users = databases.users(self._disk.root, [item.path for item in items if item.role == "database"])
        for path, user in users.items():
            raise HistoryError(f"The database {path!r} is open in {user}. Stop that program, and try again.")

    def _write(self, items: Sequence[Item], *, strict: bool) -> None:
        placed = [item for item in items if item.after.kind in ("file", "link")]
        was_folder = [item for item in items if item.before.kind == "folder"]
        folders = [item for item in items if item.after.kind == "folder"]
        leaves = [item for item in items if item.before.kind not in ("folder", "absent")]
        steps: list[tuple[Callable[[Item], None], Sequence[Item]]] = [
            (self._make_writable, was_folder),
            # Drafts come first, so that a full disk is met while every file is still whole.
            (self._draft, [item for item in items if item.role != "built" and not item.is_folder]),
            (self._remove_file, [item for item in leaves if item.after.kind in ("folder", "absent")]),
            (self._remove_folder, [item for item in reversed(was_folder) if item.after.kind != "folder"]),
            (self._make_folder, folders),
            (self._place, placed),
            (self._set_mode, folders[::-1]),
        ]
        for step, its_items in steps:
            for item in its_items:
                try:
                    step(item)
                except OSError as error:
                    if error.errno not in IN_THE_WAY:
                        raise OSError(error.errno, error.strerror, item.path) from error
                    if strict and item.role != "built" and not item.is_folder:
                        raise HistoryError(f"{item.path!r} changed during the undo, so nothing was undone.") from error
        for parent in {item.path.rpartition("/")[0] for item in items if item.role != "built"}:
            with suppress(OSError), self._disk.folder(parent) as folder:
                flush(folder)

    def _remove_drafts(self) -> None:
        for parent in {"", *all_parents(item.path for item in self._items if item.role != "built")}:
            with suppress(OSError), self._disk.folder(parent) as folder:
                for name in os.listdir(folder):
                    if name.startswith(self._prefix):
                        os.unlink(name, dir_fd=folder)

    def _draft(self, item: Item) -> None:
        if item.after.kind in ("file", "link"):
            self._draft_state(item.path, item.after)
        if item.role == "database" and item.before.kind == "file" and self._disk.logs(item.path):
            self._draft_state(item.path, item.before)

    def _draft_state(self, path: str, state: State) -> None:
        draft = self._prefix + str(len(self._drafts))
        parent = self._nearest_folder(path)
        self._drafts[path, state] = join(parent, draft)
        with self._disk.folder(parent) as folder:
            if state.kind == "link":
                os.symlink(state.value, draft, dir_fd=folder)
                return
            replaced = self._disk.status(path)
            if self._shared_drafts.link(replaced, state, self._drafts[path, state]):
                return
            with open(os.open(draft, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600, dir_fd=folder), "wb") as file:
                self._store.chunks.write_to(state.id, file)
                file.flush()
                owner = replaced or os.fstat(folder)
                with suppress(OSError):
                    os.fchown(file.fileno(), owner.st_uid, owner.st_gid)
                if self._disk.is_file(path):
                    copy_attributes(path.rpartition("/")[2], folder, file.fileno())
                os.fchmod(file.fileno(), state.mode)
                flush(file.fileno())

    def _nearest_folder(self, path: str) -> str:
        """The nearest folder above the path that exists."""
        for parent in parents(path):
            with suppress(OSError), self._disk.folder(parent):
                return parent
        return ""

    def _clear(self, item: Item) -> None:
        """Makes sure that the path is as it was checked, and leaves a database as one file."""
        if item.role == "built":
            is_as_expected = self._disk.look(item.path) == item.before
        else:
            is_as_expected = self._stamp(item) == self._stamps[item.path]
        if not is_as_expected:
            raise FileExistsError(errno.EEXIST, "not as expected")
        if item.role != "database":
            return
        # With its logs applied, the database means the same with them or without. So a kill here loses nothing.
        if (item.path, item.before) in self._drafts:
            self._rename_draft(item.path, item.before)
        for ending in databases.SIDE_FILES:
            with suppress(FileNotFoundError), self._disk.beside(item.path + ending) as (folder, name):
                os.unlink(name, dir_fd=folder)

    def _place(self, item: Item) -> None:
        if (item.path, item.after) not in self._drafts:
            return
        if item.before.kind == "folder":
            self._stamps[item.path] = [None]
        self._clear(item)
        self._make_parents(item.path)
        self._rename_draft(item.path, item.after)

    def _rename_draft(self, path: str, state: State) -> None:
        with self._disk.beside(self._drafts[path, state]) as (drafts, draft), self._disk.beside(path) as (folder, name):
            os.rename(draft, name, src_dir_fd=drafts, dst_dir_fd=folder)

    def _remove_file(self, item: Item) -> None:
        self._clear(item)
        with self._disk.beside(item.path) as (folder, name):
            os.unlink(name, dir_fd=folder)

    def _remove_folder(self, item: Item) -> None:
        with self._disk.beside(item.path) as (folder, name):
            os.rmdir(name, dir_fd=folder)

    def _make_parents(self, path: str) -> None:
        if self._nearest_folder(path) != path.rpartition("/")[0]:
            for parent in reversed(parents(path)):
                with suppress(FileExistsError), self._disk.beside(parent) as (folder, name):
                    os.mkdir(name, dir_fd=folder)

    def _make_folder(self, item: Item) -> None:
        self._make_parents(item.path)
        with suppress(FileExistsError), self._disk.beside(item.path) as (folder, name):
            os.mkdir(name, 0o700, dir_fd=folder)

    def _make_writable(self, item: Item) -> None:
        if item.before.mode & stat.S_IRWXU != stat.S_IRWXU:
            status = self._disk.status(item.path)
            if status and stat.S_ISDIR(status.st_mode):
                with self._disk.beside(item.path) as (folder, name):
                    os.chmod(name, item.before.mode | stat.S_IRWXU, dir_fd=folder)

    def _set_mode(self, item: Item) -> None:
        with self._disk.folder(item.path) as folder:
            if stat.S_IMODE(os.fstat(folder).st_mode) != item.after.mode:
                os.fchmod(folder, item.after.mode)
