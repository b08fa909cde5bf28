"""New files that commands make outside the Write scope, at the level `irreversible`.

Many are gone again before the work is done, so their question waits until they go into git or the turn ends.
Build output is asked about only if it goes into git.
"""

from __future__ import annotations

import os
from collections.abc import Callable, Collection, Iterable
from typing import TYPE_CHECKING

from sentinel_tui.policy.verdicts import Requirement
from sentinel_tui.repo.build_output import BUILD_MARKERS, marked_folders
from sentinel_tui.repo.git_index import is_tracked
from sentinel_tui.repo.gitignore import is_ignored
from sentinel_tui.repo.lazy_re import lazy
from sentinel_tui.repo.paths import Locations, within

if TYPE_CHECKING:
    from sentinel_tui.checkpoints.records import Change, Checkpoint

_BUILD_FOLDER = lazy(r"(_?build|target)([-_.].*)?|cmake-build-.*|builddir|out")
_OUTPUT_FILE = lazy(r".*\.(o|gcda|gcno)|\.coverage|lcov\.info|(coverage|clover|junit)\.xml|cover(age)?\.out")
_LOADED_BY_NAME = lazy(
    r"conftest\.py|(site|user)customize\.py|.*\.pth|(pytest|tox)\.ini|setup\.(py|cfg)|pyproject\.toml"
    r"|package\.json|build\.rs|go\.work|GNUmakefile|.*\.config\.\w+|\..*rc(\.\w+)?"
)
"""Tools load these without being told to, so one changes what later commands do even if it is gone in the end."""


def may_judge_afterwards(path: str, root: str, waiting: Collection[str], *, can_ask: bool) -> bool:
    """Whether a command that names this path as its output may run first, and be judged by what it wrote."""
    name = os.path.basename(path)
    if not within(path, root) or path == root or _LOADED_BY_NAME.fullmatch(name) or is_tracked(path, root):
        return False
    if path in waiting or _OUTPUT_FILE.fullmatch(name) or _build_folder_of(path, root):
        return True
    return not os.path.lexists(path) and (can_ask or bool(_BUILD_FOLDER.fullmatch(name)))


class NewFiles:
    """Those of a session whose question waits. Paths are absolute."""

    def __init__(self, locations: Locations) -> None:
        self._locations = locations
        self._root = locations.root
        self.paths: frozenset[str] = frozenset()
        self._checkpoints: list[Checkpoint] = []

    def defer(self, requirements: list[Requirement], made: Iterable[Change], *, can_wait: bool) -> list[Requirement]:
        """Takes on those of a step's requirements that can wait, and returns the rest.

        Without `can_wait`, or if the step must be asked about anyway, it takes only build output.
        """
        changes = {f"{self._root}/{each.path}": each for each in made if each.covered and not each.exposed}
        added = {path for path, change in changes.items() if change.status == "added"}
        beyond_scope = {each.path for each in requirements if each.kind == "scope"}
        beyond_scope -= {each.path for each in requirements if each.kind != "scope"}
        paths = {path for path in beyond_scope if path in changes and self._may_wait(path)}
        mislabelled = self._newly_marked_with_others_files(added)
        output = {
            path
            for path in paths
            if changes[path].status != "deleted"
            and self._is_output(path)
            and _build_folder_of(path, self._root) not in mislabelled
        }
        rest = [each for each in requirements if each.path not in output]
        scratch = {path for path in paths & (added | self.paths) if os.path.basename(path) not in BUILD_MARKERS}
        self.paths |= output
        if can_wait and all(each.path in scratch for each in rest):
            self.paths |= scratch
            return []
        return rest

    def recall(self, checkpoints: list[Checkpoint], is_waiting: Callable[[str], bool]) -> None:
        """Takes on again the files that these steps made, in a turn that was killed before it could ask."""
        changes = (change for each in checkpoints for change in each.changes)
        added = {f"{self._root}/{each.path}" for each in changes if each.status == "added" and not each.private}
        self.paths |= {path for path in added if self._may_wait(path) and is_waiting(path)}
        self.note(checkpoints)

    def note(self, checkpoints: Iterable[Checkpoint]) -> None:
        """Keeps those that changed a waiting file, since an undo must take them all back."""
        self._checkpoints += [each for each in checkpoints if self._changes_any(each, self.paths)]

    def due(self) -> list[str]:
        """Those that still stand and are not build output."""
        return sorted(path for path in self.paths if os.path.lexists(path) and not self._is_output(path))

    def checkpoints_with(self, paths: Collection[str]) -> list[Checkpoint]:
        return [each for each in self._checkpoints if self._changes_any(each, paths)]

    def forget(self, paths: Iterable[str]) -> None:
        self.paths = self.paths.difference(paths)
        self._checkpoints = self.checkpoints_with(self.paths)

    def _changes_any(self, checkpoint: Checkpoint, paths: Collection[str]) -> bool:
        return any(f"{self._root}/{change.path}" in paths for change in checkpoint.changes)

    def _may_wait(self, path: str) -> bool:
        return not (_LOADED_BY_NAME.fullmatch(os.path.basename(path)) or is_tracked(path, self._root))

    def _is_output(self, path: str) -> bool:
        return bool(_OUTPUT_FILE.fullmatch(os.path.basename(path)) or _build_folder_of(path, self._root))

    def _newly_marked_with_others_files(self, added: set[str]) -> set[str]:
        """Putting a build's marker in someone's folder does not make that folder build output."""
        folders = set()
        for folder in marked_folders(added):
            others = _files_in(folder) - added - self.paths
            if not all(is_ignored(path, self._root, self._locations.home) for path in others):
                folders.add(folder)
        return folders


def whole_build_folders(changes: Collection[Change], root: str) -> set[str]:
    """The build folders that these changes made with all that is in them, or removed, as paths from the root."""
    added = {f"{root}/{each.path}" for each in changes if each.status == "added"}
    deleted = {f"{root}/{each.path}" for each in changes if each.status == "deleted"}
    made = [each for each in marked_folders(added) if _files_in(each) <= added]
    removed = [each for each in marked_folders(deleted) if not _files_in(each)]
    builds = [each for each in (*made, *removed) if _BUILD_FOLDER.fullmatch(os.path.basename(each))]
    return {os.path.relpath(each, root) for each in builds if each != root and not is_tracked(each, root)}


def _files_in(folder: str) -> set[str]:
    return {os.path.join(parent, name) for parent, _, names in os.walk(folder) for name in names}


def _build_folder_of(path: str, root: str) -> str:
    """The folder at or above the path that has a build's name and its marker, and nothing tracked. '' if none."""
    folder = root
    for name in os.path.relpath(path, root).split("/"):
        folder = f"{folder}/{name}"
        is_marked = _BUILD_FOLDER.fullmatch(name) and any(os.path.isfile(f"{folder}/{each}") for each in BUILD_MARKERS)
        if is_marked and not is_tracked(folder, root):
            return folder
    return ""
