"""Finds the caches that undone steps made and no attachment lists.

A step that wrote only caches, as a test run does, has a commit but no checkpoint, so nobody can name it in an undo. It
goes with the rest of its turn. An untraced step has no attachment of saved files at all.
"""

import os
from collections.abc import Iterator, Sequence

from sentinel_tui.checkpoints.saved_disk import Disk
from sentinel_tui.checkpoints.saved_items import ABSENT, Item
from sentinel_tui.checkpoints.store import Commit, HistoryStore
from sentinel_tui.checkpoints.trees import IGNORED_FOLDER
from sentinel_tui.repo.classify import CACHES
from sentinel_tui.repo.paths import parents

_BYTECODE_FOLDER = "__pycache__"


def removals(disk: Disk, store: HistoryStore, commits: Sequence[Commit]) -> list[Item]:
    """The moves that remove those caches, and the folders that the steps made above them."""
    steps = [commit for commit in commits if commit.checkpoint.note.kind == "step"]
    trees = {commit.sha: commit.tree for commit in commits}
    caches: dict[str, Commit] = {}
    new_folders = set()
    for commit in (*steps, *_unlisted_steps(store, steps)):
        if commit.parent is None:
            continue
        parent_tree = trees.get(commit.parent) or store.commit(commit.parent).tree
        for edit in store.trees.compare(parent_tree, commit.tree):
            if edit.old is None and edit.of_folder:
                new_folders.add(edit.path)
            elif edit.old is None and edit.new == IGNORED_FOLDER and os.path.basename(edit.path) in CACHES:
                caches.setdefault(edit.path, commit)
    items = [item for top, commit in caches.items() for item in _contents(disk, top, top, commit)]
    above = {parent for item in items for parent in parents(item.top)}
    for folder in above & new_folders:
        items.append(Item(folder, disk.look(folder), ABSENT))
    return items


def _unlisted_steps(store: HistoryStore, undone: Sequence[Commit]) -> list[Commit]:
    """Those of the turns that are undone whole."""
    turns = {_turn(commit) for commit in undone if commit.checkpoint.note.turn}
    if not turns:
        return []
    unseen = {commit.sha for commit in undone}
    found, partly_undone = [], set()
    for commit in store.newest_first():
        if not unseen and _turn(commit) not in turns:
            break
        if commit.sha in unseen:
            unseen.remove(commit.sha)
        elif commit.checkpoint.note.kind == "step" and _turn(commit) in turns:
            if commit.listed:
                partly_undone.add(_turn(commit))
            else:
                found.append(commit)
    return [commit for commit in found if _turn(commit) not in partly_undone]


def _turn(commit: Commit) -> tuple[str, int]:
    return commit.checkpoint.note.session, commit.checkpoint.note.turn


def _contents(disk: Disk, top: str, folder: str, commit: Commit) -> Iterator[Item]:
    try:
        with disk.folder(folder) as descriptor:
            names = os.listdir(descriptor)
    except OSError:
        return
    yield Item(folder, disk.look(folder), ABSENT, "built", top)
    for name in names:
        path = f"{folder}/{name}"
        state = disk.look(path)
        if state.kind == "folder":
            yield from _contents(disk, top, path, commit)
        elif _is_disposable(disk, path, commit):
            yield Item(path, state, ABSENT, "built", top)


def _is_disposable(disk: Disk, path: str, commit: Commit) -> bool:
    """Bytecode always is. Anything else only if a traced step, which saved nothing, left it as it is."""
    if path.endswith(".pyc") and os.path.basename(os.path.dirname(path)) == _BYTECODE_FOLDER:
        return True
    if commit.listed or commit.checkpoint.note.is_wide:
        return False
    status = disk.status(path)
    return status is not None and status.st_ctime <= commit.checkpoint.at
