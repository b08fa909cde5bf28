"""Writes edits into the working tree: never through a link, and never over bytes that it did not expect."""

import errno
import json
import os
import stat
from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, suppress
from pathlib import Path, PurePosixPath

from sentinel_tui.checkpoints.attachment_kinds import open_kinds
from sentinel_tui.checkpoints.attachments import AttachmentKind, bodies
from sentinel_tui.checkpoints.durable import sync, write_atomically
from sentinel_tui.checkpoints.files import IN_THE_WAY, SharedDrafts, copy_attributes, open_folder, read_entry
from sentinel_tui.checkpoints.read_only_folders import ReadOnlyFolders
from sentinel_tui.checkpoints.records import HistoryError
from sentinel_tui.checkpoints.store import Commit, HistoryStore
from sentinel_tui.checkpoints.trees import Edit, Entry, same
from sentinel_tui.repo import size_limits
from sentinel_tui.repo.files import flush


class TreeWriter:
    """Moves the files from one commit to the next, wholly or not at all. The caller holds the store's lock."""

    def __init__(self, root: Path, store: HistoryStore) -> None:
        self._root = root
        self._store = store
        self._intent = store.folder / "applying"

    def move(self, old: Commit, new: Commit) -> None:
        attached = self._attached(new)
        for kind, body in attached:
            kind.check(body)
        self._store.sync()
        self._store.sync_objects(new)
        write_atomically(self._intent, json.dumps({"from": old.sha.hex(), "to": new.sha.hex()}).encode())
        sync(self._store.folder)
        try:
            writer = self._writer(old, new)
            with writer.writable_folders():
                writer.write(strict=True)
            for kind, body in attached:
                kind.apply(body)
            self._store.advance(new)
        except BaseException:
            self.recover()
            raise
        with suppress(OSError):  # the move has happened, and the next `recover` sees that
            self._store.sync()
            self._intent.unlink()

    def recover(self) -> None:
        """Rolls back a move that did not finish. A file that the person has changed since stays as it is."""
        if not self._intent.exists():
            return
        intent = json.loads(self._intent.read_bytes())
        old, new = (self._store.commit(bytes.fromhex(intent[side])) for side in ("from", "to"))
        head = self._store.head()
        try:
            ReadOnlyFolders(self._root, self._store.folder).restore_modes()
            if head and head.sha == old.sha:
                for kind, body in reversed(self._attached(new)):
                    kind.roll_back(body)
                backwards = self._writer(new, old)
                with backwards.writable_folders():
                    self._writer(old, new).remove_drafts()
                    backwards.remove_drafts()
                    backwards.write(strict=False)
        except OSError as error:
            raise HistoryError(
                f"An undo stopped half-way and cannot be rolled back yet: {error.strerror}. "
                "Nothing is lost. Fix that, and Sentinel rolls it back the next time it uses the history."
            ) from error
        self._store.sync()
        self._intent.unlink()

    def _attached(self, commit: Commit) -> list[tuple[AttachmentKind, bytes]]:
        kinds = open_kinds(self._root, self._store)
        return [(kind, body) for name, kind in kinds.items() for body in bodies(self._store, [commit], name)]

    def _writer(self, old: Commit, new: Commit) -> "_Writer":
        edits = [edit for edit in self._store.trees.compare(old.tree, new.tree) if edit.covered]
        return _Writer(self._root, self._store, edits, new.sha.hex()[:12])


class _Writer:
    def __init__(self, root: Path, store: HistoryStore, edits: Sequence[Edit], token: str) -> None:
        self._root = root
        self._store = store
        self._edits = edits
        self._draft_names = {
            edit.path: f".sentinel-draft-{token}-{number}"
            for number, edit in enumerate(edits)
            if edit.new and not edit.of_folder
        }
        self._draft_folders: dict[str, PurePosixPath] = {}
        self._new_folders = {PurePosixPath(edit.path) for edit in edits if edit.of_folder and not edit.old}
        self._shared_drafts = SharedDrafts(root)
        self._listings: dict[PurePosixPath, set[str]] = {}

    def writable_folders(self) -> AbstractContextManager[None]:
        return ReadOnlyFolders(self._root, self._store.folder).writable_above(
            (edit.path for edit in self._edits),
            apart_from={edit.path for edit in self._edits if edit.of_folder and edit.new},
        )

    def write(self, *, strict: bool) -> None:
        """With `strict`, a path in an unexpected state is an error; without, it is passed over."""
        files = [edit for edit in self._edits if not edit.of_folder and (strict or self._is_due(edit))]
        folders = [edit for edit in self._edits if edit.of_folder]
        steps = [(self._make_writable, edit) for edit in folders if edit.old]
        # Drafts come first, so that a full disk is met while the tree is still whole.
        steps += [(self._draft, edit) for edit in files if edit.new]
        steps += [(self._remove_file, edit) for edit in files if not edit.new]
        steps += [(self._remove_folder, edit) for edit in reversed(folders) if not edit.new]
        steps += [(self._make_folder, edit) for edit in folders if not edit.old]
        steps += [(self._place, edit) for edit in files if edit.new]
        steps += [(self._set_mode, edit) for edit in reversed(folders) if edit.new]
        for step, edit in steps:
            try:
                step(edit)
            except OSError as error:
                if error.errno not in IN_THE_WAY:
                    raise OSError(error.errno, error.strerror, edit.path) from error
                if strict:
                    raise HistoryError(f"{edit.path!r} changed during the undo, so nothing was undone.") from error
        if not strict:
            self.remove_drafts()
        for parent in {PurePosixPath(edit.path).parent for edit in self._edits}:
            with suppress(OSError), self._opened(parent) as folder:
                flush(folder)

    def remove_drafts(self) -> None:
        for path, name in self._draft_names.items():
            for parent in PurePosixPath(path).parents:
                with suppress(OSError), self._opened(parent) as folder:
                    os.unlink(name, dir_fd=folder)

    def _opened(self, path: PurePosixPath) -> AbstractContextManager[int]:
        return open_folder(self._root, path.parts)

    @contextmanager
    def _beside(self, edit: Edit) -> Iterator[tuple[int, str]]:
        path = PurePosixPath(edit.path)
        with self._opened(path.parent) as folder:
            yield folder, path.name

    def _is_due(self, edit: Edit) -> bool:
        """Whether a rollback has to touch this file. Those that it need not touch cost no space and no permission."""
        try:
            if not self._is_listed(PurePosixPath(edit.path)):
                return edit.old is None
            with self._beside(edit) as (folder, name):
                if stat.S_ISDIR(os.lstat(name, dir_fd=folder).st_mode):
                    return edit.old is None
                return same(_on_disk(folder, name), edit.old)
        except OSError:
            return edit.old is None

    def _is_listed(self, path: PurePosixPath) -> bool:
        """Whether it exists with just this spelling. Listings tell `a` from `A` where the file system does not."""
        for parent, name in zip(reversed(path.parents), path.parts, strict=True):
            if parent not in self._listings:
                with self._opened(parent) as folder:
                    self._listings[parent] = set(os.listdir(folder))
            if name not in self._listings[parent]:
                return False
        return True

    def _nearest_folder(self, path: str) -> PurePosixPath:
        for parent in PurePosixPath(path).parents:
            # Where case is folded, a folder yet to be made can open as one that is about to be removed.
            if parent in self._new_folders:
                continue
            with suppress(OSError), self._opened(parent):
                break
        return parent

    def _draft(self, edit: Edit) -> None:
        assert edit.new
        objects, name = self._store.objects, self._draft_names[edit.path]
        parent = self._draft_folders[edit.path] = self._nearest_folder(edit.path)
        with self._opened(parent) as folder:
            if edit.new.kind == "link":
                os.symlink(objects.read(edit.new.sha), name, dir_fd=folder)
                return
            replaced = None
            if edit.old:
                with suppress(OSError):
                    replaced = os.lstat(PurePosixPath(edit.path).name, dir_fd=folder)
            if self._shared_drafts.link(replaced, edit.new[:3], str(parent / name)):
                return
            with open(os.open(name, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600, dir_fd=folder), "wb") as file:
                file.writelines(objects.stream(edit.new.sha))
                file.flush()
                with suppress(OSError):
                    owner = replaced or os.fstat(folder)
                    os.fchown(file.fileno(), owner.st_uid, owner.st_gid)
                if edit.old:
                    copy_attributes(PurePosixPath(edit.path).name, folder, file.fileno())
                os.fchmod(file.fileno(), edit.new.mode)
                flush(file.fileno())

    def _place(self, edit: Edit) -> None:
        if edit.path not in self._draft_folders:
            return
        with self._beside(edit) as (folder, name), self._opened(self._draft_folders[edit.path]) as drafts:
            _expect(folder, name, edit.old)
            os.rename(self._draft_names[edit.path], name, src_dir_fd=drafts, dst_dir_fd=folder)

    def _remove_file(self, edit: Edit) -> None:
        with self._beside(edit) as (folder, name):
            _expect(folder, name, edit.old)
            os.unlink(name, dir_fd=folder)

    def _remove_folder(self, edit: Edit) -> None:
        with self._beside(edit) as (folder, name):
            os.rmdir(name, dir_fd=folder)

    def _make_folder(self, edit: Edit) -> None:
        with self._beside(edit) as (folder, name):
            os.mkdir(name, 0o700, dir_fd=folder)

    def _make_writable(self, edit: Edit) -> None:
        """For a folder that is about to be removed or to get another mode. Its owner must be able to empty it."""
        with suppress(OSError), self._opened(PurePosixPath(edit.path)) as folder:
            mode = stat.S_IMODE(os.fstat(folder).st_mode)
            if not mode & stat.S_IWUSR:
                os.fchmod(folder, mode | stat.S_IWUSR)

    def _set_mode(self, edit: Edit) -> None:
        assert edit.new
        with self._opened(PurePosixPath(edit.path)) as folder:
            if stat.S_IMODE(os.fstat(folder).st_mode) != edit.new.mode:
                os.fchmod(folder, edit.new.mode)


def _on_disk(folder: int, name: str) -> Entry | None:
    try:
        status = os.lstat(name, dir_fd=folder)
    except FileNotFoundError:
        return None
    if status.st_size > size_limits.MAX_STORED_FILE or not (
        stat.S_ISREG(status.st_mode) or stat.S_ISLNK(status.st_mode)
    ):
        return Entry("uncovered")
    try:
        return read_entry(name, status, folder)
    except (FileNotFoundError, PermissionError):
        return Entry("uncovered")


def _expect(folder: int, name: str, entry: Entry | None) -> None:
    if not same(_on_disk(folder, name), entry):
        raise FileExistsError(errno.EEXIST, "not as expected")
