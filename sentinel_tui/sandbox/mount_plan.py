"""Turns a command's sandbox profile into a mount table."""

import os
import re
import shutil
from collections.abc import Callable, Collection, Iterator, Mapping
from pathlib import Path

from sentinel_tui.repo.classify import SELF_IGNORING
from sentinel_tui.repo.git import git_folders
from sentinel_tui.repo.git_config import config_of
from sentinel_tui.repo.paths import Locations, within
from sentinel_tui.repo.protection import indirectly_protected
from sentinel_tui.sandbox.git_backup import GitBackup
from sentinel_tui.sandbox.git_support import GitSupport
from sentinel_tui.sandbox.gitdirs import GitGuard, has_hooks, with_submodules
from sentinel_tui.sandbox.mount_table import MountTable, upwards
from sentinel_tui.sandbox.path_index import HomeSecretIndex, SensitivePathIndex
from sentinel_tui.sandbox.placeholders import Placeholders
from sentinel_tui.sandbox.profile import SandboxProfile
from sentinel_tui.sandbox.sockets import is_socket
from sentinel_tui.sandbox.unsaved import MAX_MOUNTS, Unsaved, protect

_HOME_CACHES = {
    ".cache": "sh",
    ".npm": "npm",
    ".cargo/registry": "cargo",
    ".cargo/git": "cargo",
    "go/pkg": "go",
    ".m2/repository": "mvn",
    ".bun/install/cache": "bun",
    ".local/share/pnpm/store": "pnpm",
    ".yarn/berry": "yarn",
    ".nuget/packages": "dotnet",
    **{f".gradle/{name}": "gradle" for name in ("caches", "daemon", "native", "wrapper", ".tmp")},
}
"""The writable tool caches under the home folder, each with its program. A missing one is made if that is installed."""
_CACHE_VARIABLES = ("XDG_CACHE_HOME", "GOCACHE", "GOMODCACHE", "UV_CACHE_DIR", "PIP_CACHE_DIR", "npm_config_cache")
_NODE_CACHES = (".cache", ".vite", ".vite-temp", ".tmp", ".astro")
_DELETE_REFS = {"refs/heads/": ("branch", "update-ref", "gh", "glab"), "refs/stash": ("stash", "update-ref")}
MAX_DEPENDENCY_FOLDERS = 12
_IN_RUN = ("/etc/resolv.conf", "/run/current-system", "/run/opengl-driver")
real = os.path.realpath


class MountPlanner:
    """Plans the mounts of one session's commands, and makes the placeholders and git backups that they need."""

    def __init__(
        self,
        locations: Locations,
        environment: Mapping[str, str],
        git: GitSupport,
        placeholders: Placeholders,
        path_index: SensitivePathIndex,
    ) -> None:
        self._locations = locations
        self._environment = environment
        self._git = git
        self.path_index = path_index
        self._home = HomeSecretIndex(locations)
        self.guard = GitGuard()
        self.unsaved = Unsaved(locations, self.path_index)
        self._backups: dict[str, list[GitBackup]] = {}
        self.placeholders = placeholders
        self._caches = self._find_caches()

    def mounts(self, command: str, profile: SandboxProfile, mark: str, sockets: Collection[str]) -> MountTable:
        """The mount table for one command. Each stage overrides those before it."""
        mounts, locations = MountTable(), self._locations

        def provide(path: str, is_file: bool = False) -> str:
            self.placeholders.make(path, mark, is_file=is_file)
            return path

        self._open_surroundings(mounts)
        mounts.allow(locations.root)
        if profile.scope is not None:
            self._narrow(mounts, profile, command, provide)
            self._open_builds(mounts, profile, command, provide)
        for path in sorted(profile.writable):
            if mounts.access(path) != "write":
                mounts.allow(provide(path, bool(Path(path).suffix)))
        self._guard_dependencies(mounts, profile, provide)
        mounts.reasons.update(dict.fromkeys(self.unsaved.guard(mounts, profile, mark), "unsaved"))
        for path in profile.withheld:
            for spelling in map(real, _spellings(path, locations.root)):
                # A folder stands in for a missing file too: git does not see an empty one.
                if mounts.access(spelling) == "write":
                    provide(spelling)
                mounts.protect(spelling)
        self._guard_git(mounts, profile, command, mark)
        self._guard_protected(mounts, profile)
        self._hide(mounts, profile, sockets)
        return mounts

    def finish(self, mark: str) -> list[str]:
        """Checks a finished command's git backups, and notes what it made. Returns warnings."""
        warnings = [each for backup in self._backups.pop(mark, ()) for each in backup.finish()]
        self.unsaved.note_made(mark)
        return warnings

    def caches(self) -> list[str]:
        """The tool caches that can be overlaid: those that hold no tree, git folder or temp folder."""
        kept = (self._locations.root, *self._locations.temp, *self._git.folders)
        folders = {
            each for each in self._caches if os.path.isdir(each) and not any(within(path, each) for path in kept)
        }
        return sorted(each for each in folders if folders.isdisjoint(upwards(os.path.dirname(each))))

    def _find_caches(self) -> list[str]:
        locations, on_path = self._locations, self._environment.get("PATH", "")
        caches = {real(f"{locations.home}/{name}"): program for name, program in _HOME_CACHES.items()}
        named = [real(value) for name in _CACHE_VARIABLES if os.path.isabs(value := self._environment.get(name, ""))]
        usual = [path for path, program in caches.items() if os.path.isdir(path) or shutil.which(program, path=on_path)]
        if not os.path.isdir(locations.home):
            return []
        return [path for path in (*usual, *named) if not within(locations.home, path)]

    def _open_surroundings(self, mounts: MountTable) -> None:
        locations = self._locations
        mounts.hide("/run")
        if os.getuid():
            # Root's files seem to be nobody's in here, and ssh refuses to start if it includes one.
            mounts.hide(real("/etc/ssh/ssh_config.d"))
        for path in (*map(real, _IN_RUN), *locations.programs, locations.home):
            mounts.show(path)
        for link in (*_IN_RUN, *self._environment.get("PATH", "").split(os.pathsep)):
            if link.startswith("/run/"):
                mounts.show(link)
        for folder in locations.temp:
            mounts.allow(folder)
        mounts.protect(locations.home)
        for folder in locations.temp:
            if folder.startswith(f"{locations.home}/"):
                mounts.allow(folder)
        for folder in self._caches:
            if not os.path.lexists(folder) and os.access(locations.home, os.W_OK):
                self.placeholders.make(folder, "")
            mounts.allow(folder)
        for folder in self._git.folders[-1:]:
            # The main tree of a worktree is not scratch space, even where it lies in the temp folder.
            if folder.endswith("/.git") and not within(folder, locations.root):
                mounts.protect(os.path.dirname(folder))
        for folder in locations.programs:
            if folder not in locations.temp and not within(folder, locations.root):
                mounts.protect(folder)

    def _narrow(
        self, mounts: MountTable, profile: SandboxProfile, command: str, provide: Callable[[str, bool], str]
    ) -> None:
        root = self._locations.root

        def allow(path: str) -> None:
            name = os.path.basename(path)
            is_file = bool(Path(path).suffix) or path in profile.opened or not name.islower()
            # An empty file can change what a build does, so one is made only for a command that names it.
            if name in command or not is_file:
                provide(path, is_file)
            mounts.allow(path)

        # A link in the tree must not carry a grant elsewhere.
        scope = [path for path in profile.scope or () if within(path, root) and real(path) == path]
        mounts.protect(root)
        for path in sorted(scope):
            allow(path)
        if mounts.access(workflows := f"{root}/.github/workflows") == "write":
            provide(workflows, False)
        for folder in (*self.path_index.all("gated"), workflows):
            mounts.protect(real(folder))
        for path in profile.opened:
            if real(path) == path and any(within(path, top) for top in scope):
                allow(path)

    def _open_builds(
        self, mounts: MountTable, profile: SandboxProfile, command: str, provide: Callable[[str], str]
    ) -> None:
        """Makes the build and cache folders writable, even outside a Write scope."""
        root, path_index = self._locations.root, self.path_index
        builds = [*path_index.all("builds"), *(f"{root}/{name}" for name in SELF_IGNORING)]
        if _installs(profile):
            builds += self.unsaved.folders("dependencies")
            if os.path.exists(f"{root}/package.json"):
                builds += [f"{root}/node_modules"]
            builds += [f"{root}/{name}" for name in (".venv", "venv") if name in command.split()]
            if "uv" in command.split():
                builds += [f"{root}/.venv"]
        closed = {path for path in builds if mounts.access(path) != "write" and real(path) == path}
        closed -= set(self._git.tracked(closed))
        gated = path_index.all("gated")
        for path in sorted(closed):
            if not os.path.isfile(path) and not any(within(path, folder) for folder in gated):
                mounts.allow(provide(path))

    def _guard_dependencies(self, mounts: MountTable, profile: SandboxProfile, provide: Callable[[str], str]) -> None:
        if profile.only_edits or _installs(profile):
            return
        # An install brings these back, so the many of a large workspace are not each worth a mount.
        folders = self.unsaved.folders("dependencies")[: MAX_MOUNTS if profile.is_strict else MAX_DEPENDENCY_FOLDERS]
        guarded = protect(mounts, folders, profile, profile.losable)
        mounts.reasons.update(dict.fromkeys(guarded, "unsaved"))
        for folder in [each for each in guarded if each.endswith("/node_modules")][:MAX_DEPENDENCY_FOLDERS]:
            for cache in (f"{folder}/{name}" for name in _NODE_CACHES):
                if real(cache) == cache:
                    mounts.allow(provide(cache))

    def _guard_git(self, mounts: MountTable, profile: SandboxProfile, command: str, mark: str) -> None:
        own, root = self._git.folders, self._locations.root
        pushed_to = []
        if profile.writes_git and re.search(r"\bpush\b", command):
            pushed_to = self._git.local_remotes()
        is_open = not profile.is_strict and (profile.writes_git or profile.may_run_git)
        if profile.only_edits:
            removed = profile.losable - {root}
        else:
            removed = set()
        self.guard.forget(removed)
        entries = [
            each for each in self.path_index.all("repositories") if not any(within(each, top) for top in removed)
        ]
        tops = {*own, *pushed_to, *(folder for entry in entries for folder in git_folders(entry))}
        # A build or an install makes and removes clones of its own.
        generated = {*self.path_index.all("ignored")} - {*self.unsaved.folders("data")}
        kept = {top for top in tops if top in own or generated.isdisjoint(upwards(top))}
        for folder in sorted(kept):
            if not is_open and not any(top in profile.writable for top in kept if within(folder, top)):
                mounts.protect(folder)
                mounts.reasons[folder] = "git"
            elif folder in (*own, *pushed_to):
                mounts.allow(folder)
        for path in filter(os.path.isfile, entries):
            mounts.protect(real(path))
        self.guard.guard(mounts, (folder for top in tops for folder in with_submodules(top)))
        runs_hooks = config_of(root, self._locations.home).values(r"core\.hookspath") or any(map(has_hooks, kept))
        if runs_hooks or not profile.only_git:
            self._back_up(
                mounts, [folder for folder in kept if mounts.access(folder) == "write"], profile, command, mark
            )

    def _back_up(
        self, mounts: MountTable, folders: Collection[str], profile: SandboxProfile, command: str, mark: str
    ) -> None:
        words = set(re.findall(r"[\w-]+", command))
        may_prune = not words.isdisjoint({"gc", "prune", "repack", "maintenance"})
        # A script that was granted `.git`, or an alias, may well mean to delete a branch.
        deleters = _DELETE_REFS if profile.writes_git and not profile.only_git else {}
        kept_refs = tuple(refs for refs, programs in deleters.items() if words.isdisjoint(programs))
        for folder in folders:
            is_inner = any(within(os.path.dirname(folder), other) for other in folders)
            if not is_inner and os.access(folder, os.W_OK):
                backup = GitBackup(folder, mark, may_prune=may_prune, kept_refs=kept_refs)
                self._backups.setdefault(mark, []).append(backup)
                mounts.protect(str(backup.top))

    def _guard_protected(self, mounts: MountTable, profile: SandboxProfile) -> None:
        tops = {self._locations.root, *map(os.path.dirname, self.path_index.all("repositories"))}
        indirect = {real(path) for top in tops for path in indirectly_protected(top, self._locations)}
        paths = {*map(real, self.path_index.all("protected")), *(indirect - set(self._git.folders))}
        if profile.writes_git:
            # A checkout must be able to change what git tracks.
            paths |= {str(each) for folder in self._git.tracked(paths) for each in Path(folder).glob("*")}
            paths -= set(self._git.tracked(paths))
        for path in sorted(paths):
            mounts.protect(path)

    def _hide(self, mounts: MountTable, profile: SandboxProfile, sockets: Collection[str]) -> None:
        locations, revealed = self._locations, set(self._revealed(profile))
        secrets = {*map(real, (*self.path_index.all("secrets"), *self._home.secrets(), *profile.hidden)), *sockets}
        for path in sorted(secrets):
            if any(within(path, top) for top in revealed):
                mounts.protect(path)
            elif not within(locations.root, path) and mounts.access(path) != "hidden":
                mounts.hide(path, is_socket=path in sockets)
        for path in sorted(revealed):
            mounts.show(path)
        for folder in locations.own:
            if within(locations.root, folder):
                for entry in Path(folder).glob("*"):
                    if not within(locations.root, str(entry)):
                        mounts.hide(str(entry))
            else:
                if mounts.access(folder) == "write":
                    self.placeholders.make(folder, "")
                mounts.hide(folder)

    def _revealed(self, profile: SandboxProfile) -> Iterator[str]:
        for each in profile.revealed:
            if not each.startswith("$"):
                yield real(each)
                if each.endswith("/S.gpg-agent"):
                    yield f"/run/user/{os.getuid()}/gnupg/S.gpg-agent"
            elif named := re.match(r"(?:unix:path=|unix://)?(/[^,]*)", self._environment.get(each[1:], "")):
                path = real(named[1])
                if is_socket(path) or os.path.isfile(path):
                    yield path


def _installs(profile: SandboxProfile) -> bool:
    return (profile.network or profile.installs) and not profile.is_strict


def _spellings(path: str, root: str) -> set[str]:
    """The path as given, and as the tree spells it in any letter case."""
    found = {root}
    for part in Path(path[len(root) + 1 :]).parts:
        there = {str(each) for folder in found for each in Path(folder).glob("*") if each.name.lower() == part.lower()}
        found = there or {f"{folder}/{part}" for folder in found}
    return found
