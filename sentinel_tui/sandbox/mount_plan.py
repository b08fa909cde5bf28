"""Turns the room that the monitor gave a command into walls."""

import os
import re
import shutil
from collections.abc import Callable, Collection, Iterator, Mapping
from pathlib import Path

from sentinel_tui.policy.sandbox_access import Room
from sentinel_tui.repo.classify import SELF_IGNORING
from sentinel_tui.repo.git import git_folders
from sentinel_tui.repo.git_config import config_of
from sentinel_tui.repo.paths import Places, within
from sentinel_tui.repo.protection import indirectly_protected
from sentinel_tui.sandbox.git_backup import GitBackup
from sentinel_tui.sandbox.git_support import GitWork
from sentinel_tui.sandbox.gitdirs import GitGuard, has_hooks, with_submodules
from sentinel_tui.sandbox.mount_table import Walls, upwards
from sentinel_tui.sandbox.path_index import HomeSurvey, Survey
from sentinel_tui.sandbox.placeholders import Placeholders
from sentinel_tui.sandbox.sockets import is_socket
from sentinel_tui.sandbox.unsaved import MOST_MOUNTS, Unsaved, protect

_CACHES = {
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
"""Under the home folder. Each is made when a command needs it, if this program is installed."""
_CACHE_VARIABLES = ("XDG_CACHE_HOME", "GOCACHE", "GOMODCACHE", "UV_CACHE_DIR", "PIP_CACHE_DIR", "npm_config_cache")
_NODE_CACHES = (".cache", ".vite", ".vite-temp", ".tmp", ".astro")
_DELETE_REFS = {"refs/heads/": ("branch", "update-ref", "gh", "glab"), "refs/stash": ("stash", "update-ref")}
MOST_DEPENDENCY_FOLDERS = 12
_IN_RUN = ("/etc/resolv.conf", "/run/current-system", "/run/opengl-driver")
real = os.path.realpath


class Mason:
    def __init__(
        self, places: Places, environment: Mapping[str, str], git: GitWork, placeholders: Placeholders
    ) -> None:
        self._places = places
        self._environment = environment
        self._git = git
        self.survey = Survey(places)
        self._home = HomeSurvey(places)
        self.guard = GitGuard()
        self.unsaved = Unsaved(places, self.survey)
        self._backups: dict[str, list[GitBackup]] = {}
        self.placeholders = placeholders
        self._caches = self._find_caches()

    def walls(self, command: str, room: Room, mark: str, sockets: Collection[str]) -> Walls:
        """Each stage overrides those before it."""
        walls, places = Walls(), self._places

        def provide(path: str, is_file: bool = False) -> str:
            self.placeholders.make(path, mark, is_file=is_file)
            return path

        self._open_surroundings(walls)
        walls.allow(places.root)
        if room.scope is not None:
            self._narrow(walls, room, command, provide)
            self._open_builds(walls, room, command, provide)
        for path in sorted(room.writable):
            if walls.access(path) != "write":
                walls.allow(provide(path, bool(Path(path).suffix)))
        self._guard_dependencies(walls, room, provide)
        walls.reasons.update(dict.fromkeys(self.unsaved.guard(walls, room, mark), "unsaved"))
        for path in room.withheld:
            for spelling in map(real, _spellings(path, places.root)):
                # A folder stands in for a missing file too: git does not see an empty one.
                walls.protect(provide(spelling) if walls.access(spelling) == "write" else spelling)
        self._guard_git(walls, room, command, mark)
        self._guard_protected(walls, room)
        self._hide(walls, room, sockets)
        return walls

    def finish(self, mark: str) -> list[str]:
        """Call it when a command has ended. Returns warnings."""
        warnings = [each for backup in self._backups.pop(mark, ()) for each in backup.finish()]
        self.unsaved.note_made(mark)
        return warnings

    def caches(self) -> list[str]:
        """Those that hold nothing but a cache."""
        kept = (self._places.root, *self._places.temp, *self._git.folders)
        folders = {
            each for each in self._caches if os.path.isdir(each) and not any(within(path, each) for path in kept)
        }
        return sorted(each for each in folders if folders.isdisjoint(upwards(os.path.dirname(each))))

    def _find_caches(self) -> list[str]:
        places, on_path = self._places, self._environment.get("PATH", "")
        caches = {real(f"{places.home}/{name}"): program for name, program in _CACHES.items()}
        named = [real(value) for name in _CACHE_VARIABLES if os.path.isabs(value := self._environment.get(name, ""))]
        usual = [path for path, program in caches.items() if os.path.isdir(path) or shutil.which(program, path=on_path)]
        return (
            [path for path in (*usual, *named) if not within(places.home, path)] if os.path.isdir(places.home) else []
        )

    def _open_surroundings(self, walls: Walls) -> None:
        places = self._places
        walls.hide("/run")
        if os.getuid():
            # Root's files seem to be nobody's in here, and ssh refuses to start if it includes one.
            walls.hide(real("/etc/ssh/ssh_config.d"))
        for path in (*map(real, _IN_RUN), *places.programs, places.home):
            walls.show(path)
        for link in (*_IN_RUN, *self._environment.get("PATH", "").split(os.pathsep)):
            if link.startswith("/run/"):
                walls.show(link)
        for folder in places.temp:
            walls.allow(folder)
        walls.protect(places.home)
        for folder in places.temp:
            if folder.startswith(f"{places.home}/"):
                walls.allow(folder)
        for folder in self._caches:
            if not os.path.lexists(folder) and os.access(places.home, os.W_OK):
                self.placeholders.make(folder, "")
            walls.allow(folder)
        for folder in self._git.folders[-1:]:
            # The main tree of a worktree is not scratch space, even where it lies in the temp folder.
            if folder.endswith("/.git") and not within(folder, places.root):
                walls.protect(os.path.dirname(folder))
        for folder in places.programs:
            if folder not in places.temp and not within(folder, places.root):
                walls.protect(folder)

    def _narrow(self, walls: Walls, room: Room, command: str, provide: Callable[[str, bool], str]) -> None:
        root = self._places.root

        def allow(path: str) -> None:
            name = os.path.basename(path)
            is_file = bool(Path(path).suffix) or path in room.opened or not name.islower()
            # An empty file can change what a build does, so one is made only for a command that names it.
            walls.allow(provide(path, is_file) if name in command or not is_file else path)

        # A link in the tree must not carry a grant elsewhere.
        scope = [path for path in room.scope or () if within(path, root) and real(path) == path]
        walls.protect(root)
        for path in sorted(scope):
            allow(path)
        if walls.access(workflows := f"{root}/.github/workflows") == "write":
            provide(workflows, False)
        for folder in (*self.survey.all("gated"), workflows):
            walls.protect(real(folder))
        for path in room.opened:
            if real(path) == path and any(within(path, top) for top in scope):
                allow(path)

    def _open_builds(self, walls: Walls, room: Room, command: str, provide: Callable[[str], str]) -> None:
        """Outside a Write scope."""
        root, survey = self._places.root, self.survey
        builds = [*survey.all("builds"), *(f"{root}/{name}" for name in SELF_IGNORING)]
        if _installs(room):
            builds += self.unsaved.folders("dependencies")
            builds += [f"{root}/node_modules"] if os.path.exists(f"{root}/package.json") else []
            builds += [f"{root}/{name}" for name in (".venv", "venv") if name in command.split()]
            builds += [f"{root}/.venv"] if "uv" in command.split() else []
        closed = {path for path in builds if walls.access(path) != "write" and real(path) == path}
        closed -= set(self._git.tracked(closed))
        gated = survey.all("gated")
        for path in sorted(closed):
            if not os.path.isfile(path) and not any(within(path, folder) for folder in gated):
                walls.allow(provide(path))

    def _guard_dependencies(self, walls: Walls, room: Room, provide: Callable[[str], str]) -> None:
        if room.only_edits or _installs(room):
            return
        # An install brings these back, so the many of a large workspace are not each worth a mount.
        folders = self.unsaved.folders("dependencies")[: MOST_MOUNTS if room.is_strict else MOST_DEPENDENCY_FOLDERS]
        guarded = protect(walls, folders, room, room.losable)
        walls.reasons.update(dict.fromkeys(guarded, "unsaved"))
        for folder in [each for each in guarded if each.endswith("/node_modules")][:MOST_DEPENDENCY_FOLDERS]:
            for cache in (f"{folder}/{name}" for name in _NODE_CACHES):
                if real(cache) == cache:
                    walls.allow(provide(cache))

    def _guard_git(self, walls: Walls, room: Room, command: str, mark: str) -> None:
        own, root = self._git.folders, self._places.root
        pushed_to = self._git.local_remotes() if room.writes_git and re.search(r"\bpush\b", command) else []
        is_open = not room.is_strict and (room.writes_git or room.may_run_git)
        removed = room.losable - {root} if room.only_edits else set()
        self.guard.forget(removed)
        entries = [each for each in self.survey.all("repositories") if not any(within(each, top) for top in removed)]
        tops = {*own, *pushed_to, *(folder for entry in entries for folder in git_folders(entry))}
        # A build or an install makes and removes clones of its own.
        generated = {*self.survey.all("ignored")} - {*self.unsaved.folders("data")}
        kept = {top for top in tops if top in own or generated.isdisjoint(upwards(top))}
        for folder in sorted(kept):
            if not is_open and not any(top in room.writable for top in kept if within(folder, top)):
                walls.protect(folder)
                walls.reasons[folder] = "git"
            elif folder in (*own, *pushed_to):
                walls.allow(folder)
        for path in filter(os.path.isfile, entries):
            walls.protect(real(path))
        self.guard.guard(walls, (folder for top in tops for folder in with_submodules(top)))
        runs_hooks = config_of(root, self._places.home).values(r"core\.hookspath") or any(map(has_hooks, kept))
        if runs_hooks or not room.only_git:
            self._back_up(walls, [folder for folder in kept if walls.access(folder) == "write"], room, command, mark)

    def _back_up(self, walls: Walls, folders: Collection[str], room: Room, command: str, mark: str) -> None:
        words = set(re.findall(r"[\w-]+", command))
        may_prune = not words.isdisjoint({"gc", "prune", "repack", "maintenance"})
        # A script that was granted `.git`, or an alias, may well mean to delete a branch.
        deleters = _DELETE_REFS if room.writes_git and not room.only_git else {}
        kept_refs = tuple(refs for refs, programs in deleters.items() if words.isdisjoint(programs))
        for folder in folders:
            is_inner = any(within(os.path.dirname(folder), other) for other in folders)
            if not is_inner and os.access(folder, os.W_OK):
                backup = GitBackup(folder, mark, may_prune=may_prune, kept_refs=kept_refs)
                self._backups.setdefault(mark, []).append(backup)
                walls.protect(str(backup.top))

    def _guard_protected(self, walls: Walls, room: Room) -> None:
        tops = {self._places.root, *map(os.path.dirname, self.survey.all("repositories"))}
        indirect = {real(path) for top in tops for path in indirectly_protected(top, self._places)}
        paths = {*map(real, self.survey.all("protected")), *(indirect - set(self._git.folders))}
        if room.writes_git:
            # A checkout must be able to change what git tracks.
            paths |= {str(each) for folder in self._git.tracked(paths) for each in Path(folder).glob("*")}
            paths -= set(self._git.tracked(paths))
        for path in sorted(paths):
            walls.protect(path)

    def _hide(self, walls: Walls, room: Room, sockets: Collection[str]) -> None:
        places, revealed = self._places, set(self._revealed(room))
        secrets = {*map(real, (*self.survey.all("secrets"), *self._home.secrets(), *room.hidden)), *sockets}
        for path in sorted(secrets):
            if any(within(path, top) for top in revealed):
                walls.protect(path)
            elif not within(places.root, path) and walls.access(path) != "hidden":
                walls.hide(path, is_socket=path in sockets)
        for path in sorted(revealed):
            walls.show(path)
        for folder in places.own:
            if within(places.root, folder):
                for entry in Path(folder).glob("*"):
                    if not within(places.root, str(entry)):
                        walls.hide(str(entry))
            else:
                if walls.access(folder) == "write":
                    self.placeholders.make(folder, "")
                walls.hide(folder)

    def _revealed(self, room: Room) -> Iterator[str]:
        for each in room.revealed:
            if not each.startswith("$"):
                yield real(each)
                if each.endswith("/S.gpg-agent"):
                    yield f"/run/user/{os.getuid()}/gnupg/S.gpg-agent"
            elif named := re.match(r"(?:unix:path=|unix://)?(/[^,]*)", self._environment.get(each[1:], "")):
                path = real(named[1])
                if is_socket(path) or os.path.isfile(path):
                    yield path


def _installs(room: Room) -> bool:
    return (room.network or room.installs) and not room.is_strict


def _spellings(path: str, root: str) -> set[str]:
    """The path as given, and as the tree spells it in any letter case."""
    found = {root}
    for part in Path(path[len(root) + 1 :]).parts:
        there = {str(each) for folder in found for each in Path(folder).glob("*") if each.name.lower() == part.lower()}
        found = there or {f"{folder}/{part}" for folder in found}
    return found
