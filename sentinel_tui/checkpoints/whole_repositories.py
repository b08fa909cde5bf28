"""A git folder that a command made or removed is stored as files, and is undone whole or not at all."""

import os
from collections.abc import Collection, Mapping, Sequence
from pathlib import Path

from sentinel_tui.checkpoints.saved_disk import Disk
from sentinel_tui.checkpoints.saved_items import ABSENT, Item
from sentinel_tui.checkpoints.traces import StepWrites
from sentinel_tui.repo.write_log import Before, Writing, read_records


def git_folder_of(path: str) -> str:
    """The highest `.git` that the path is or lies in, or ''."""
    above, mark, _ = f"/{path}/".partition("/.git/")
    if not mark:
        return ""
    return f"{above}/.git"[1:]


def stored_as_files(root: Path, writes: StepWrites) -> set[str]:
    """The absolute git folders whose changes git's own attachment cannot hold."""
    found, nested = set(), set()
    for folder in set(map(git_folder_of, writes.paths)) - {""}:
        itself = writes.paths.get(folder)
        came_or_went = itself is not None and (itself.before.kind != "folder" or not os.path.isdir(folder))
        if came_or_went or _has_new_config(folder, writes):
            found.add(folder)
        elif folder != f"{root}/.git":
            nested.add(folder)
    if nested:
        nested -= _locked_by_git(writes.folder)
    return found | nested


def _has_new_config(folder: str, writes: StepWrites) -> bool:
    """Only making or removing a repository replaces the file. The tracer changes a branch's settings in place."""
    written = writes.paths.get(f"{folder}/config")
    if written is None:
        return False
    if f"{folder}/objects" in writes.paths or not written.before.stamp or not os.path.isfile(f"{folder}/config"):
        return True
    return written.before.stamp[0] != os.stat(f"{folder}/config").st_ino


def _locked_by_git(trace_folder: Path) -> set[str]:
    """The git folders in which the command made a lock file, as git does before it changes their state."""
    found = set()
    for record, _ in read_records(trace_folder):
        if isinstance(record, Writing) and record.path.endswith(b".lock") and record.before == Before("absent"):
            found.add(git_folder_of(os.fsdecode(record.path)))
    return found


def is_as_left(disk: Disk, folder: str, histories: Mapping[str, Sequence[Item]]) -> bool:
    """Whether the git folder holds only what these changes left there. Each history is newest first."""
    for path in _files_in(disk.root, folder):
        if path not in histories:
            return False
        # `git status` rewrites the index. Staging anything new would also have added an object.
        if os.path.basename(path) != "index" and disk.state(path) != histories[path][0].after:
            return False
    return True


def _files_in(root: Path, folder: str) -> Collection[str]:
    return [os.path.relpath(f"{parent}/{name}", root) for parent, _, names in os.walk(root / folder) for name in names]


def made_or_removed(histories: Mapping[str, Sequence[Item]]) -> list[str]:
    """The git folders that came or went in these changes."""
    folders = [path for path in histories if path == git_folder_of(path)]
    return [path for path in folders if any(_came_or_went(item) for item in histories[path])]


def _came_or_went(item: Item) -> bool:
    return item.role == "data" and item.is_folder and ABSENT in (item.before, item.after)
