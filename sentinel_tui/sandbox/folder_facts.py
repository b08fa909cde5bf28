"""What kind of folder a command writes in. Each is looked at once, before the command's first write there."""

import os
from collections.abc import Collection
from contextlib import suppress
from typing import Literal

from msgspec import Struct, structs

from sentinel_tui.repo.build_output import (
    BUILD_MARKERS,
    DEPENDENCY_CACHES,
    DEPENDENCY_MARKERS,
    FolderKind,
    is_ambiguous_name,
    kind_by_name,
)
from sentinel_tui.repo.classify import CACHES, DEPENDENCIES
from sentinel_tui.repo.gitignore import IgnoreStack, any_file_in
from sentinel_tui.repo.paths import within

_NEED_NO_IGNORE_RULE = (CACHES | DEPENDENCIES) - {"venv"}  # A project's own package may be called venv.


class Folder(Struct, frozen=True):
    """What holds for all that lies directly in one folder."""

    ignores: IgnoreStack
    kind: FolderKind | Literal["source"] = "source"
    """'source' is a folder that git does not ignore."""
    top: str = ""
    """The dependency folder or marked build folder that it is, or lies in."""
    marked_at: int = 0
    """When a tool marked it as its own, in nanoseconds. 0 where its name says so."""
    git_folder: str = ""
    """The git folder that it is, or lies in."""
    is_new_repository: bool = False
    """The command made that git folder."""


class FolderFacts:
    """For one command. Since a folder is judged only once, a command cannot mark it as disposable and then empty it."""

    def __init__(self, root: str, home: str, git_folders: Collection[str]) -> None:
        self._root = root
        self._home = home
        self._git_folders = git_folders
        self._known: dict[str, Folder | None] = {"/": None}
        self._new: set[str] = set()

    def around(self, path: str, *, is_folder: bool) -> Folder | None:
        """The facts that govern a path: a folder's own, or those of a file's folder. None outside the tree."""
        if is_folder or path.endswith("/.git"):
            return self._of(path)
        return self._of(os.path.dirname(path))

    def is_new(self, folder: str) -> bool:
        """Whether it was not there when the command first wrote to it."""
        return folder in self._new

    def forget(self, folder: str) -> None:
        """For a folder that is being removed. One that is made in its place is new."""
        self._known = {path: facts for path, facts in self._known.items() if not within(path, folder)}

    def ignores(self, path: str, *, is_folder: bool) -> bool:
        """Whether git's rules ignore the path, by its own name or a folder's."""
        folder = self.around(path, is_folder=is_folder)
        if folder is None:
            return False
        return folder.kind != "source" or (not is_folder and folder.ignores.ignores(path))

    def _of(self, path: str) -> Folder | None:
        if path not in self._known:
            unknown = [path]
            while os.path.dirname(unknown[-1]) not in self._known:
                unknown.append(os.path.dirname(unknown[-1]))
            for each in reversed(unknown):
                self._known[each] = self._look_at(each, self._known[os.path.dirname(each)])
        return self._known[path]

    def _look_at(self, path: str, above: Folder | None) -> Folder | None:
        if path == self._root:
            return Folder(IgnoreStack.of_repository(path, self._home).with_gitignore(path))
        if above is None:
            if path in self._git_folders:
                return Folder(IgnoreStack(), git_folder=path)
            return None
        is_new = not os.path.lexists(path)
        if is_new:
            self._new.add(path)
        name = os.path.basename(path)
        if above.git_folder or above.kind == "built":
            return above
        if above.kind == "dependencies":
            is_cache = name in CACHES or (name in DEPENDENCY_CACHES and os.path.dirname(path).endswith("/node_modules"))
            return structs.replace(above, kind="built") if is_cache else above
        if name.lower() == ".git" or path in self._git_folders:
            return structs.replace(above, git_folder=path, is_new_repository=is_new)
        ignores = above.ignores
        if os.path.lexists(f"{path}/.git"):
            ignores = IgnoreStack.of_repository(path, self._home)
        ignores = ignores.with_gitignore(path)
        # Rules such as `dist/*`, and the `*` that tools put in their own folders, ignore only a folder's content.
        is_ignored = above.ignores.ignores(f"{path}/") or ignores.ignores(any_file_in(path))
        if above.kind == "source" and not is_ignored and name not in _NEED_NO_IGNORE_RULE:
            return Folder(ignores)
        return _ignored_folder(path, above, ignores)


def _ignored_folder(path: str, above: Folder, ignores: IgnoreStack) -> Folder:
    name = os.path.basename(path)
    kind = kind_by_name(path, is_highest=above.kind == "source")
    if kind == "dependencies":
        marked_at = 0 if name in DEPENDENCIES else _marked_at(path, DEPENDENCY_MARKERS)
        return Folder(ignores, kind, top=path, marked_at=marked_at)
    if kind == "built" or (name == "cache" and above.kind == "ambiguous"):
        return Folder(ignores, "built")
    if above.kind != "ambiguous" and not is_ambiguous_name(name):
        return Folder(ignores, "data")
    marked_at = _marked_at(path, BUILD_MARKERS)
    if marked_at:
        return Folder(ignores, "built", top=path, marked_at=marked_at)
    return Folder(ignores, "ambiguous")


def _marked_at(folder: str, markers: Collection[str]) -> int:
    times = []
    for marker in markers:
        with suppress(OSError):
            times.append(os.lstat(f"{folder}/{marker}").st_ctime_ns)
    return min(times, default=0)
