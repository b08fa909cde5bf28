"""Turns the working tree into a stored tree, looking only where something may have changed.

A snapshot starts from the previous stored tree, and rewrites only the folders that differ. It finds them in two ways.

The quick way trusts the watcher. The paths that inotify reported are nested into a `Dirty` tree, with those that can
change without an event: hard links, paths that git began or ceased to track, and what another process stored. Only
those are looked at. A changed `.gitignore` or `.git` has its whole folder listed again.

The full way lists every folder, and is used at first, on request, and when the watcher has lost events. The stat cache
spares it from reading the files whose inode, size and times are as before.

On the way down, a `Scope` carries the ignore rules and the repository in force. What is not stored, such as an ignored
folder or a file past the size limit, still gets an 'uncovered' entry, so that an undo knows to leave it alone.
"""

import errno
import os
import stat
import time
import unicodedata
from collections.abc import Callable, Collection, Sequence
from contextlib import suppress
from pathlib import Path

from sentinel_tui.checkpoints.chunks import CHUNK_BYTES
from sentinel_tui.checkpoints.coverage import Scope
from sentinel_tui.checkpoints.files import store_entry
from sentinel_tui.checkpoints.ignored_scan import Guarded, IgnoredDirScanner
from sentinel_tui.checkpoints.records import Kind
from sentinel_tui.checkpoints.repository import Repository
from sentinel_tui.checkpoints.stat_cache import FolderListing, StatCache
from sentinel_tui.checkpoints.store import HistoryStore
from sentinel_tui.checkpoints.trees import IGNORED_FILE, IGNORED_FOLDER, Entry, Tree, is_kind, join, same
from sentinel_tui.checkpoints.watcher import Dirty, Watcher, nest
from sentinel_tui.repo import size_limits
from sentinel_tui.repo.classify import GENERATED
from sentinel_tui.repo.gitignore import Rules
from sentinel_tui.repo.links import is_secret_in_tree

MAX_DEPTH = 150
MAX_GENERATED_PATHS = 500
MAX_GENERATED_BYTES = 64 << 20
RULES = ".gitignore"
_UNREADABLE = Entry("uncovered", why="unreadable")
_REPLACED = (errno.ENOENT, errno.ENOTDIR, errno.ELOOP, errno.EINVAL)
"""How a read fails when the path stopped being what it was a moment ago."""
_DENIED = (errno.EACCES, errno.EPERM, errno.ENAMETOOLONG)


class Scanner:
    """Takes the snapshots of one tree, and remembers enough to make the next one quick."""

    def __init__(
        self,
        root: Path,
        store: HistoryStore,
        exclude: Sequence[Path],
        progress: Callable[[int], object],
        guarded: Guarded | None,
        repositories: dict[str, Repository],
    ) -> None:
        self._root = str(root)
        self._trees = store.trees
        self._excluded = {os.path.relpath(path.resolve(), root) for path in (store.folder, *exclude)}
        self._progress = progress
        self.watcher = Watcher(root)
        self._ignored_scan = IgnoredDirScanner(root, self.watcher, self._excluded, guarded)
        self.cache = StatCache(store.folder / "stat-cache")
        self._repositories = repositories
        self._rules: dict[bytes, Rules] = {}
        self._linked: set[str] = set()
        self._touched: set[str] = set()
        self._touched_folders: set[str] = set()
        self._kind: Kind = "start"
        self._files_read = 0
        self._last: bytes | None = None
        self._may_defer: Callable[[str, int], bool] | None = None
        self.deferred: dict[str, os.stat_result] = {}
        """The large files that the last snapshot left as they were stored before. The next one looks again."""

    def snapshot(
        self,
        previous: bytes | None,
        kind: Kind,
        scan: bool,
        expected: Collection[str] = (),
        may_defer: Callable[[str, int], bool] | None = None,
    ) -> bytes:
        """The tree as it is now. `previous` is the last one stored, by any process.

        The `expected` paths are looked at even if no event came for them. `may_defer` gets the path and size of each
        large file that has changed, and says whether to leave it for a later snapshot.
        """
        touched = self.watcher.drain()
        if touched is not None:
            touched.update(self.deferred)
        self._may_defer, self.deferred = may_defer, {}
        suspects = [path for repository in self._repositories.values() for path in repository.refresh()]
        self._kind, self._touched, self._files_read = kind, touched or set(), 0
        self._touched_folders = {path.rpartition("/")[0] for path in self._touched}
        if self._last and self._last != previous and not self._trees.objects.holds(self._last):
            self._last = None  # another process pruned it
        if touched is not None and previous and self._last and not scan and kind != "start":
            # Changes may have been left for a running step, and another process may cover more than is watched here.
            suspects += [edit.path for edit in self._trees.differences(self._last, previous)]
            # A write through one name of a hard link raises no event for the others.
            linked = set(self._linked)
            self._last = self._folder("", previous, Scope(), nest([*touched, *expected, *suspects, *linked]))
            if self._linked <= linked:
                return self._last
        self._linked.clear()
        self._last = self._folder("", previous, Scope(), None)
        self.cache.forget_unconfirmed()
        return self._last

    def close(self) -> None:
        self.watcher.close()

    def _folder(self, folder: str, previous: bytes | None, scope: Scope, dirty: Dirty) -> bytes:
        if dirty is not None and previous and RULES not in dirty and ".git" not in dirty:
            return self._updated(folder, previous, scope, dirty, is_listed=False)
        self.watcher.watch(folder)
        listing = FolderListing(f"{self._root}/{folder}")
        is_calm = not (scope.rules_changed or scope.tracked_only or folder in self._touched_folders)
        if previous and is_calm and (others := self.cache.others(listing, previous)) is not None:
            self._count(len(listing.names) - len(others))
            if others:
                return self._updated(folder, previous, scope, dict.fromkeys(others), is_listed=False)
            return previous
        sha = self._updated(folder, previous, scope, dict.fromkeys(listing.names), is_listed=True)
        plain = {
            name: entry.sha
            for name, entry in self._trees.read(sha).items()
            if entry.kind == "file" and not entry.private and join(folder, name) not in self._linked
        }
        self.cache.remember_folder(listing, sha, plain)
        return sha

    def _updated(
        self, folder: str, previous: bytes | None, scope: Scope, dirty: dict[str, Dirty], *, is_listed: bool
    ) -> bytes:
        """With `is_listed`, `dirty` has every name in the folder."""
        old: Tree = {}
        if previous:
            old = self._trees.read(previous)
        tree: dict[str, Entry] = {}
        misspelled: set[str] = set()
        if not is_listed:
            tree.update(old)
            misspelled = _misspelled(f"{self._root}/{folder}", dirty, old)
        if ".git" in dirty or ".git" in tree:
            scope = self._enter_repository(folder, scope)
        if RULES in dirty:
            self._update(tree, folder, RULES, old, scope, None)
        scope = self._add_rules(folder, scope, old.get(RULES), tree.get(RULES))
        for name, below in dirty.items():
            if name in misspelled:
                tree.pop(name, None)
            elif name != RULES:
                self._update(tree, folder, name, old, scope, below)
        if previous and tree == old:
            return previous
        return self._trees.write(tree)

    def _count(self, files: int) -> None:
        before, self._files_read = self._files_read, self._files_read + files
        if before // 1000 < self._files_read // 1000:
            self._progress(self._files_read)

    def _enter_repository(self, folder: str, scope: Scope) -> Scope:
        if folder not in self._repositories:
            self._repositories[folder] = Repository(Path(self._root), folder)
            self._repositories[folder].refresh()
        repository = self._repositories[folder]
        return Scope(repository, repository.excludes, rules_changed=scope.rules_changed)

    def _add_rules(self, folder: str, scope: Scope, old: Entry | None, new: Entry | None) -> Scope:
        if not same(old, new):
            scope = scope._replace(rules_changed=True)
        if new is None or new.kind != "file":
            return scope
        if new.sha not in self._rules:
            self._rules[new.sha] = Rules.read(Path(self._root, folder, RULES))
        return scope._replace(
            ignore_files=scope.ignore_files.with_rules(str(Path(self._root, folder)), self._rules[new.sha])
        )

    def _update(self, tree: dict[str, Entry], folder: str, name: str, old: Tree, scope: Scope, dirty: Dirty) -> None:
        path = join(folder, name)
        location = f"{self._root}/{path}"
        for _ in range(3):
            try:
                entry = self._entry(path, name, old.get(name), scope, dirty)
                if entry:
                    tree[name] = entry
                return
            except OSError as error:
                # A fault of the store, or a passing one, must not pass for a file that cannot be covered.
                if error.filename != location or error.errno not in (*_REPLACED, *_DENIED):
                    raise
                if error.errno in _DENIED:
                    break
                if not os.path.lexists(location):
                    tree.pop(name, None)
                    return
        tree[name] = _UNREADABLE

    def _entry(self, path: str, name: str, old: Entry | None, scope: Scope, dirty: Dirty) -> Entry | None:
        """None for a new file that is left for a later snapshot."""
        status = os.lstat(f"{self._root}/{path}")
        if name == ".git":
            return Entry("uncovered", private=True, why="git")
        # Whatever is covered stays so until the next start, so that new ignore rules can hide no change.
        held = old is not None and old.kind != "uncovered" and self._kind != "start"
        is_folder = stat.S_ISDIR(status.st_mode)
        if path in self._excluded or (
            scope.tracked_only
            and not (held or scope.tracks(path) or self._finds_guarded(path, is_folder, scope, dirty))
        ):
            if is_folder:
                return IGNORED_FOLDER
            return IGNORED_FILE
        if is_folder:
            return self._subfolder(path, name, status, old, scope, dirty, held)
        if not (stat.S_ISREG(status.st_mode) or stat.S_ISLNK(status.st_mode)):
            return Entry("uncovered", private=True, why="special")
        self._count(1)
        if status.st_nlink > 1:
            self._linked.add(path)
        if stat.S_ISLNK(status.st_mode):
            mode = 0
        else:
            mode = stat.S_IMODE(status.st_mode)
        unchanged = old and old.mode == mode and path not in self._touched and self.cache.holds(status, old.sha)
        if old and unchanged and not scope.rules_changed and not old.private:
            return old
        return self._file(path, status, old, scope, bool(unchanged))

    def _subfolder(
        self, path: str, name: str, status: os.stat_result, old: Entry | None, scope: Scope, dirty: Dirty, held: bool
    ) -> Entry:
        if path.count("/") >= MAX_DEPTH:
            return _UNREADABLE
        if not scope.tracked_only and self._skips(path, name, old, scope, held):
            stays = held and old is not None and old.private and old.kind == "folder"
            is_new = old is None and scope.rules_changed and self._kind == "step"
            if not (stays or scope.tracks(path) or self._ignored_scan.finds(path, True, dirty, in_builds=is_new)):
                return IGNORED_FOLDER
            scope = scope._replace(tracked_only=True)
        if scope.tracked_only and name in GENERATED:
            scope = scope._replace(is_generated=True)
        previous = None
        if old and old.kind == "folder":
            previous = old.sha
        if old and old.private != scope.tracked_only:
            dirty = None
        sha = self._folder(path, previous, scope, dirty)
        return Entry("folder", sha, stat.S_IMODE(status.st_mode), private=scope.tracked_only)

    def _finds_guarded(self, path: str, is_folder: bool, scope: Scope, dirty: Dirty) -> bool:
        in_builds = scope.rules_changed and self._kind == "step"
        return (in_builds or not scope.is_generated) and self._ignored_scan.finds(
            path, is_folder, dirty, in_builds=in_builds
        )

    def _is_guarded(self, path: str, old: Entry | None, scope: Scope) -> bool:
        """For a large file. The shell's `checkpoint` knows no gates, so it goes by what a session has stored."""
        if self._ignored_scan.is_blind and old and old.kind == "file" and old.private:
            return self._trees.objects.size(old.sha) > size_limits.MAX_STORED_IGNORED_FILE
        return self._finds_guarded(path, False, scope, None)

    def _skips(self, path: str, name: str, old: Entry | None, scope: Scope, held: bool) -> bool:
        if scope.skips_by_name(name):
            return True
        hidden_by_this_step = old is None and scope.rules_changed and self._kind == "step"
        generated = name in GENERATED
        held_whole = held and old is not None and old.kind == "folder" and not old.private
        if generated:  # covered for the step that ignores it, and no longer
            # It outlasts the checkpoint that an undo takes first, or that step could not be taken back.
            if (held_whole and scope.rules_changed) or not scope.ignore_files.ignores(f"{self._root}/{path}/"):
                return False
            is_wanted = hidden_by_this_step or (held_whole and self._kind != "step")
            return not (is_wanted and _is_small(f"{self._root}/{path}"))
        return not (held_whole or hidden_by_this_step) and scope.ignore_files.ignores(f"{self._root}/{path}/")

    def _file(
        self, path: str, status: os.stat_result, old: Entry | None, scope: Scope, unchanged: bool
    ) -> Entry | None:
        tracked, location = scope.tracks(path), f"{self._root}/{path}"
        ignored = not tracked and (scope.tracked_only or scope.ignore_files.ignores(location))
        was_private = old is not None and old.private and self._kind != "start"
        private = ignored or (not tracked and (was_private or is_secret_in_tree(location, self._root)))
        was_shown = is_kind(old, "file") and not was_private and self._kind != "start"
        if status.st_size > (size_limits.MAX_STORED_IGNORED_FILE if ignored else size_limits.MAX_STORED_FILE):
            is_guarded = ignored and self._is_guarded(path, old, scope)
            if status.st_size > size_limits.MAX_STORED_FILE or (ignored and not was_shown and not is_guarded):
                if ignored and not is_guarded:
                    stamp = b""
                else:
                    stamp = b"%d %d" % (status.st_size, status.st_mtime_ns)
                return Entry("uncovered", stamp, private=private and not is_guarded, why="large")
        if old and unchanged:
            return old._replace(private=private)
        if (old is None or old.kind == "file") and self._defers(path, status):
            self.deferred[path] = status
            return old
        read_at = time.time_ns()
        entry = store_entry(location, status, old, self._trees.objects)
        self.cache.remember(status, entry.sha, read_at)
        if private:
            return entry._replace(private=True)
        return entry

    def _defers(self, path: str, status: os.stat_result) -> bool:
        """Not a file with several names, since a step may write it through another."""
        if self._may_defer is None or status.st_size <= CHUNK_BYTES or status.st_nlink > 1:
            return False
        return self._may_defer(path, status.st_size)


def _misspelled(location: str, names: Collection[str], known: Collection[str]) -> set[str]:
    """Those of `names` that the folder does not list. Where case is folded, they would open as another name."""
    if all(name in known for name in names):
        return set()
    together = {*names, *known}
    if len({unicodedata.normalize("NFD", name).casefold() for name in together}) == len(together):
        return set()
    return set(names).difference(os.listdir(location))


def _is_small(folder: str) -> bool:
    """Stops at the limit, so that an install or a build costs no more than a small folder."""
    paths = size = 0
    waiting = [folder]
    while waiting:
        with suppress(OSError), os.scandir(waiting.pop()) as entries:
            for entry in entries:
                paths += 1
                if entry.is_dir(follow_symlinks=False):
                    waiting.append(entry.path)
                elif (length := entry.stat(follow_symlinks=False).st_size) <= size_limits.MAX_STORED_FILE:
                    size += length
                if paths > MAX_GENERATED_PATHS or size > MAX_GENERATED_BYTES:
                    return False
    return True
