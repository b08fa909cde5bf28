"""The mounts that guard the tree where writes cannot be traced. They can cover only what exists, and only so much."""

import os
from collections.abc import Collection, Iterable
from pathlib import Path

from sentinel_tui.repo.build_output import DEPENDENCY_CACHES
from sentinel_tui.repo.paths import Locations, within
from sentinel_tui.sandbox.clones import Clones
from sentinel_tui.sandbox.git_support import GitSupport
from sentinel_tui.sandbox.mount_table import MountTable
from sentinel_tui.sandbox.path_index import SensitivePathIndex
from sentinel_tui.sandbox.profile import SandboxProfile
from sentinel_tui.sandbox.unsaved import MAX_MOUNTS, Unsaved, protect

MAX_DEPENDENCY_FOLDERS = 12
real = os.path.realpath


class UntracedMounts:
    """For one session. What these mounts leave writable is judged by the after-check."""

    def __init__(self, locations: Locations, git: GitSupport, path_index: SensitivePathIndex, folder: Path) -> None:
        self._root = locations.root
        self._git = git
        self._path_index = path_index
        self.unsaved = Unsaved(locations, path_index, Clones(folder / "clones"))

    def why_too_many(self) -> str:
        """Why sealed commands would need more mounts than they can start quickly with, or ''."""
        found = {
            "dependency folders": self.unsaved.folders("dependencies"),
            "repositories": self._path_index.all("repositories"),
            "protected paths": self._path_index.all("protected"),
        }
        for kind, paths in found.items():
            if len(paths) > MAX_MOUNTS:
                return f"The tree has more than {MAX_MOUNTS} {kind}, too many to guard without tracing."
        return ""

    def narrow(self, mounts: MountTable, profile: SandboxProfile) -> None:
        """Holds the command to its Write scope and its gates, if the sandbox is to do that."""
        scope = [self._root]
        if profile.scope is not None:
            # A link in the tree must not carry a grant elsewhere.
            scope = [path for path in profile.scope if within(path, self._root) and real(path) == path]
            mounts.protect(self._root)
            for path in sorted(scope):
                mounts.allow(path)
            self._open_builds(mounts, profile)
        if profile.guards_gates:
            gated = self._path_index.all("gated")
            for path in highest(gated):
                mounts.protect(real(path))
            beneath = [top for top in gated if any(within(top, each) for each in profile.opened_under)]
            for path in (*profile.opened, *profile.opened_under, *beneath):
                is_gated = any(within(path, top) for top in gated)
                if is_gated and real(path) == path and any(within(path, top) for top in scope):
                    mounts.allow(path)

    def guard(self, mounts: MountTable, profile: SandboxProfile, mark: str, log: Path | None) -> None:
        """Makes read-only what could not be saved before a write, and the withheld paths."""
        self._guard_dependencies(mounts, profile)
        mounts.reasons.update(dict.fromkeys(self.unsaved.guard(mounts, profile, mark, log), "unsaved"))
        for path in profile.withheld:
            for spelling in _spellings(path, self._root):
                mounts.protect(real(spelling))

    def _open_builds(self, mounts: MountTable, profile: SandboxProfile) -> None:
        """Makes the build and cache folders writable, even outside a Write scope."""
        builds = [path for path in self._path_index.all("builds") if os.path.isdir(path)]
        if profile.may_install:
            builds += self.unsaved.folders("dependencies")
        closed = {path for path in highest(builds) if mounts.access(path) != "write" and real(path) == path}
        for path in sorted(closed - set(self._git.tracked(closed))):
            mounts.allow(path)

    def _guard_dependencies(self, mounts: MountTable, profile: SandboxProfile) -> None:
        if profile.only_edits or profile.may_install:
            return
        # An install brings these back, so for approved code the many of a large workspace are not each worth a mount.
        count = MAX_MOUNTS if profile.is_strict else MAX_DEPENDENCY_FOLDERS
        folders = worth_mounts(self.unsaved.folders("dependencies"), profile, count)
        guarded = protect(mounts, folders, profile, profile.losable)
        mounts.reasons.update(dict.fromkeys(guarded, "unsaved"))
        for folder in [each for each in guarded if each.endswith("/node_modules")][:MAX_DEPENDENCY_FOLDERS]:
            for cache in (f"{folder}/{name}" for name in DEPENDENCY_CACHES):
                if real(cache) == cache:
                    mounts.allow(cache)


def worth_mounts(paths: Collection[str], profile: SandboxProfile, count: int = MAX_MOUNTS) -> list[str]:
    """For a sealed command, which may run unasked, that is all of them."""
    return highest(paths, len(paths) if profile.is_sealed else count)


def highest(paths: Iterable[str], count: int = MAX_MOUNTS) -> list[str]:
    """Those nearest to the root, where there are too many to give each a mount."""
    return sorted(paths, key=lambda path: (path.count("/"), path))[:count]


def _spellings(path: str, root: str) -> set[str]:
    """The path as the tree spells it, in any letter case."""
    found = {root}
    for part in Path(path[len(root) + 1 :]).parts:
        found = {str(each) for folder in found for each in Path(folder).glob("*") if each.name.lower() == part.lower()}
    return found
