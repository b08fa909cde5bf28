"""The files of the agent's worktrees, which the main tree's history holds as saved files.

One beside the tree has a path such as `../x/a.py`. So one undo takes back a turn's work in every tree, or none of it.
"""

import os
import shutil
import stat
from collections.abc import Iterable, Iterator
from functools import cache
from pathlib import Path

from sentinel_tui.checkpoints.saved_disk import Disk
from sentinel_tui.checkpoints.saved_items import ABSENT, Item, State
from sentinel_tui.checkpoints.traces import StepWrites, stamp_of
from sentinel_tui.repo.classify import is_secret_name
from sentinel_tui.repo.git import own_git_folder
from sentinel_tui.repo.gitignore import is_ignored
from sentinel_tui.repo.paths import upwards, within
from sentinel_tui.repo.worktrees import is_in_admin_folder, is_worktree
from sentinel_tui.repo.write_log import LOG, Before, Ended, Record, Writing, Written, encode


class WorktreeFiles:
    """For one step's writes. Its methods take absolute paths."""

    def __init__(self, root: Path, writes: StepWrites) -> None:
        self._root = str(root)
        self._writes = writes
        self._own_git_folder = own_git_folder(root / ".git")
        self._top_of = cache(self._find_top)

    def is_admin_file(self, path: str) -> bool:
        return is_in_admin_folder(path) and not (is_in_admin_folder(self._own_git_folder) and self._is_own(path))

    def lies_outside(self, path: str) -> bool:
        """Beside the tree, the tracer logs only worktrees and the tree's own git folders."""
        if within(path, self._root):
            return False
        return self.is_admin_file(path) or bool(self._top_of(path))

    def is_source(self, path: str) -> bool:
        """Whether it is a worktree's file that the main tree would have shown and counted."""
        top = self._top_of(os.path.dirname(path))
        if not top or path == f"{top}/.git" or is_secret_name(f"/.{path[len(top) :]}") is not False:
            return False
        if os.path.isdir(path) or not os.path.lexists(f"{top}/.git"):
            return False
        return not is_ignored(path, top, os.path.expanduser("~"))

    def top_folders(self, disk: Disk) -> Iterator[Item]:
        """Sentinel makes and removes the folder of a worktree beside the tree, so no log has that."""
        for path, written in self._writes.paths.items():
            top = os.path.dirname(path)
            if path.endswith("/.git") and self.lies_outside(path) and top not in self._writes.paths:
                name = os.path.relpath(top, self._root)
                before = ABSENT if written.before.kind == "absent" else State("folder", 0o755)
                yield Item(name, before, disk.look(name))

    def _is_own(self, path: str) -> bool:
        return within(path, self._own_git_folder)

    def _find_top(self, folder: str) -> str:
        if folder in (self._root, "/"):
            return ""
        pointer = self._writes.paths.get(f"{folder}/.git")
        if is_worktree(folder) or (pointer and pointer.before.kind == "file"):
            return folder
        return self._top_of(os.path.dirname(folder))


class NamedWrites:
    """The write log of a step that no tracer follows, but that names all that it writes, as a file tool does."""

    def __init__(self, folder: Path, paths: Iterable[str]) -> None:
        """Saves what is there now."""
        self._folder = folder
        named = {each for path in paths for each in _with_contents(path)}
        missing = {each for path in named for each in upwards(path) if not os.path.lexists(each)}
        self._paths = sorted(named | missing)
        self._append(Writing(os.fsencode(path), self._save(path, str(n))) for n, path in enumerate(self._paths))

    def end(self) -> None:
        self._append([*(Written(os.fsencode(path), stamp_of(path)) for path in self._paths), Ended()])

    def _save(self, path: str, name: str) -> Before:
        stamp = stamp_of(path)
        if stamp is None:
            return Before("absent")
        if stat.S_ISDIR(stamp[1]):
            return Before("folder", stamp)
        if stat.S_ISLNK(stamp[1]):
            return Before("link", stamp, target=os.readlink(os.fsencode(path)))
        if not stat.S_ISREG(stamp[1]):
            return Before("special", stamp)
        shutil.copyfile(path, self._folder / name)
        return Before("file", stamp, name)

    def _append(self, records: Iterable[Record]) -> None:
        data = b"".join(map(encode, records))
        with (self._folder / LOG).open("ab") as log:
            log.write(data)


def _with_contents(path: str) -> Iterator[str]:
    yield path
    if not os.path.islink(path):
        for folder, folders, files in os.walk(path):
            yield from (f"{folder}/{name}" for name in (*folders, *files))
