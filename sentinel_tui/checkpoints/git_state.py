"""Finds what a step did to git's state: HEAD, branches, tags, the stash, the index and an operation in progress.

The state before and after is laid out as two small copies of the git folder, which git then reads. With a write log,
the copies differ only in what the command itself wrote. Without one, the first copy is made before the step, in the
history's folder, where it outlasts a kill. Hold the store's lock for every call.
"""

import hashlib
import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from msgspec.structs import replace

from sentinel_tui.checkpoints import disk_usage, git_repair
from sentinel_tui.checkpoints.git_changes import GitChange, attach_changes, commits_made, difference, files_stashed
from sentinel_tui.checkpoints.git_copy import copy_in, copy_state, link_objects, place_in, put_file, state_files
from sentinel_tui.checkpoints.git_log import GitLog, written_repositories
from sentinel_tui.checkpoints.git_packs import with_packs
from sentinel_tui.checkpoints.git_repository import GitRepository
from sentinel_tui.checkpoints.leases import StepLease
from sentinel_tui.checkpoints.records import Attachment, HistoryError
from sentinel_tui.checkpoints.store import HistoryStore
from sentinel_tui.checkpoints.traces import StepWrites
from sentinel_tui.checkpoints.whole_repositories import git_folder_of, stored_as_files
from sentinel_tui.repo.git import head_of, own_git_folder
from sentinel_tui.repo.write_log import DOUBTED_REMOTES

STORED_EFFECTS = ("made a commit", "rewrote git history", "moved the branch")
"""The grader's notes of what lasts, which are untrue of a step whose git state is stored."""
_MAIN = ".git"
_NOTES = "git/steps"
_LINKS = "git/objects"
_DRAFTS = "git/drafts"


def note(root: Path, store: HistoryStore, lease: StepLease) -> None:
    """Copies the state before a step that may write git and may have no log. Runs no git."""
    repository = GitRepository.at(root / _MAIN)
    if lease.reach.git == "cannot" or not repository.exists:
        return
    folder = _note_folder(store, lease.note.step)
    if folder.exists():
        return
    folder.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
    links = store.folder / _LINKS
    link_objects(repository.common / "objects", links, may_drop=not any(folder.parent.iterdir()))
    with _drafts(store) as drafts:
        copy_state(repository, drafts / "note", [repository.common / "objects", links])
        (drafts / "note").rename(folder)


def current_head(root: Path) -> str:
    """As `GitSide.head` spells it, or '' if there is none to read."""
    return head_of(own_git_folder(root / _MAIN))


def space_taken(store: HistoryStore) -> int:
    """By the copies from before running steps, and by the objects that the repository itself no longer has."""
    objects = sum(disk_usage.in_whole_blocks(size) for _, size in _last_links(store))
    return disk_usage.measure(store.folder / _NOTES) + objects


def free_space(store: HistoryStore) -> None:
    """Removes the objects that the repository no longer has, unless a running step may need them."""
    if not any((store.folder / _NOTES).glob("*")):
        for path, _ in _last_links(store):
            os.unlink(path)


def _last_links(store: HistoryStore) -> Iterator[tuple[str, int]]:
    for parent, _, names in os.walk(store.folder / _LINKS):
        for name in names:
            status = os.lstat(f"{parent}/{name}")
            if status.st_nlink == 1:
                yield f"{parent}/{name}", status.st_size


def forget(store: HistoryStore, step: str) -> None:
    """Removes what `note` made, once the step's last checkpoint is stored."""
    shutil.rmtree(_note_folder(store, step), ignore_errors=True)


def collect(root: Path, store: HistoryStore, lease: StepLease, writes: StepWrites | None) -> Attachment | None:
    """The attachment for a step's commit. A git folder that the step damaged is put back first.

    Without `writes`, call it only once the step has ended or been cut off.
    """
    collector = _Collector(root, store, lease)
    try:
        if writes:
            as_files = stored_as_files(root, writes)
            paths = [path for path in writes.paths if git_folder_of(path) not in as_files]
            for name, repository in written_repositories(root, paths).items():
                collector.add_logged(name, repository, writes)
        elif _note_folder(store, lease.note.step).exists():
            collector.add_unlogged()
    except (HistoryError, OSError) as error:
        # A repository that git cannot read must not keep the step's files out of the history.
        collector.warnings.append(f"No undo takes back this step's changes to git: {error}")
    if not (collector.changes or collector.warnings):
        return None
    return replace(attach_changes(store, collector.changes), warnings=tuple(collector.warnings))


class _Collector:
    def __init__(self, root: Path, store: HistoryStore, lease: StepLease) -> None:
        self._root = root
        self._store = store
        self._lease = lease
        self._doubts_remotes = lease.reach.doubts_remotes
        self.changes: list[GitChange] = []
        """Oldest first."""
        self.warnings: list[str] = []

    def add_logged(self, name: str, repository: GitRepository, writes: StepWrites) -> None:
        log = GitLog(writes.folder, repository)
        self._doubts_remotes |= (writes.folder / DOUBTED_REMOTES).exists()
        if self._may_repair(name) and git_repair.repair_from_log(repository, log):
            self._warn_of_repair(repository)
            return
        runs = {path: each for path, each in log.runs.items() if place_in(repository, repository, path)}
        is_new = any(each[0].before.kind == "absent" for path, each in runs.items() if path == repository.own / "HEAD")
        if is_new or not repository.exists or not any(str(path) in writes.paths for path in runs):
            return
        # Where someone else wrote between the command's writes, each stretch is a change of its own.
        for number in range(max((len(each) for path, each in runs.items() if not _is_table(path)), default=0)):
            with _drafts(self._store) as drafts:
                objects = [repository.common / "objects", _removed_objects(repository, log, drafts / "objects")]
                old, new = (copy_state(repository, drafts / side, objects) for side in ("old", "new"))
                is_exact = _lay_out(repository, log, number, old, new)
                self._add(name, repository, old, new, is_doubtful=not is_exact)

    def add_unlogged(self) -> None:
        repository, links = GitRepository.at(self._root / _MAIN), self._store.folder / _LINKS
        folder = _note_folder(self._store, self._lease.note.step)
        old = copy_in(folder, is_linked=(folder / "own").exists())
        if self._may_repair(_MAIN) and git_repair.repair_from_copy(repository, old, links):
            self._warn_of_repair(repository)
        # What happens to git during a command that does not run it is the person's.
        if self._lease.reach.git != "does" or not repository.exists or _is_unchanged(repository, old):
            return
        with _drafts(self._store) as drafts:
            new = copy_state(repository, drafts / "new", [repository.common / "objects", links])
            for path in self._written_by_others(repository):
                earlier, target = place_in(old, repository, path), place_in(new, repository, path)
                if earlier and target:
                    target.unlink(missing_ok=True)
                    put_file(earlier, target)
            self._add(_MAIN, repository, old, new, is_doubtful=True)

    def _written_by_others(self, repository: GitRepository) -> list[Path]:
        """The branches of other worktrees, and what changed after the step was cut off."""
        paths = [repository.common / branch for branch in repository.branches_elsewhere()]
        if self._lease.until:
            paths += [path for path in state_files(repository) if path.stat().st_mtime > self._lease.until]
        return [path for path in paths if path.is_file()]

    def _add(self, name: str, live: GitRepository, old: GitRepository, new: GitRepository, is_doubtful: bool) -> None:
        old_files, new_files = _contents(old), _contents(new)
        if old_files == new_files:
            return
        index = str(old.own.relative_to(old.common.parent) / "index")
        config = f"{old.common.name}/config"
        change = difference(
            name,
            old,
            new,
            compare_index=old_files.get(index) != new_files.get(index),
            compare_settings=old_files.get(config) != new_files.get(config),
            compare_remotes=self._doubts_remotes,
        )
        if change.is_empty:
            return
        after = replace(change.after, made=commits_made(change, old, live), stashed=files_stashed(change, new))
        change = replace(change, after=after, is_doubtful=is_doubtful)
        self.changes.append(with_packs(change, old, new, self._store.chunks))

    def _may_repair(self, name: str) -> bool:
        """Not what the command named and was allowed to write. Builds make and remove nested clones of their own."""
        return name == _MAIN and not self._lease.reach.names_git

    def _warn_of_repair(self, repository: GitRepository) -> None:
        self.warnings.append(f"A command removed or overwrote part of {repository.common}. It has been put back.")


def _lay_out(repository: GitRepository, log: GitLog, number: int, old: GitRepository, new: GitRepository) -> bool:
    """Makes the two copies show the state around each path's run of that number. False if some is not known."""
    is_exact = True
    for path, runs in log.runs.items():
        old_path, new_path = place_in(old, repository, path), place_in(new, repository, path)
        if not (old_path and new_path):
            continue
        if _is_table(path):
            # A table never changes, and only those that the list names are read.
            for run in runs:
                for target in (old_path, new_path):
                    if not target.exists():
                        log.put_before(run, target)
                    if not target.exists():
                        log.put_after(path, run, target)
        elif number < len(runs):
            is_exact &= log.put_before(runs[number], old_path)
            is_exact &= log.put_after(path, runs[number], new_path)
    return is_exact


def _is_table(path: Path) -> bool:
    return path.suffix == ".ref" and path.parent.name == "reftable"


def _removed_objects(repository: GitRepository, log: GitLog, folder: Path) -> Path:
    """Lays out the saved copies of the objects that the command removed, as `git gc` does, for git to read."""
    objects = repository.common / "objects"
    folder.mkdir()
    for path, runs in log.runs.items():
        if runs[0].before.saved and path.is_relative_to(objects) and path.parent.name != "info":
            target = folder / path.relative_to(objects)
            target.parent.mkdir(parents=True, exist_ok=True)
            os.link(log.folder / runs[0].before.saved, target)
    return folder


def _is_unchanged(repository: GitRepository, copy: GitRepository) -> bool:
    """Most commands that name git only read, and need no second copy."""
    with suppress(FileNotFoundError):  # git is at work
        now = {place_in(copy, repository, path): path.read_bytes() for path in state_files(repository)}
        return now == {path: path.read_bytes() for path in state_files(copy)}
    return False


def _contents(copy: GitRepository) -> dict[str, bytes]:
    top = copy.common.parent
    return {str(path.relative_to(top)): path.read_bytes() for path in state_files(copy)}


def _note_folder(store: HistoryStore, step: str) -> Path:
    return store.folder / _NOTES / hashlib.sha256(os.fsencode(step)).hexdigest()[:16]


@contextmanager
def _drafts(store: HistoryStore) -> Iterator[Path]:
    folder = store.folder / _DRAFTS
    with suppress(FileNotFoundError):  # what a kill left
        shutil.rmtree(folder)
    folder.mkdir(mode=0o700, parents=True)
    try:
        yield folder
    finally:
        shutil.rmtree(folder)
