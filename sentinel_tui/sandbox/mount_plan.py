"""Turns a command's sandbox profile into a mount table, and into the rules for its tracer."""

import os
import re
import shutil
from collections.abc import Collection, Iterator, Mapping
from contextlib import suppress
from pathlib import Path

from sentinel_tui.repo.build_output import folder_kind
from sentinel_tui.repo.git import git_folders
from sentinel_tui.repo.paths import Locations, folded, upwards, within, within_any
from sentinel_tui.repo.protection import indirectly_protected
from sentinel_tui.sandbox.git_backup import GitBackup, runs_hooks
from sentinel_tui.sandbox.git_support import GitSupport
from sentinel_tui.sandbox.gitdirs import GitGuard, with_submodules
from sentinel_tui.sandbox.mount_table import MountTable
from sentinel_tui.sandbox.path_index import HomeSecretIndex, SensitivePathIndex
from sentinel_tui.sandbox.profile import SandboxProfile
from sentinel_tui.sandbox.sockets import is_socket
from sentinel_tui.sandbox.toolchains import read_text
from sentinel_tui.sandbox.untraced_mounts import UntracedMounts, highest, worth_mounts
from sentinel_tui.sandbox.worktrees import WorktreeMounts, admin_folders
from sentinel_tui.sandbox.write_rules import WriteRules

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
CACHE_VARIABLES = ("XDG_CACHE_HOME", "GOCACHE", "GOMODCACHE", "UV_CACHE_DIR", "PIP_CACHE_DIR", "npm_config_cache")
_DELETE_REFS = {"refs/heads/": ("branch", "update-ref", "gh", "glab"), "refs/stash": ("stash", "update-ref")}
MAX_SECRET_MOUNTS = 36
"""With more secrets than this in the tree, the tracer rules on reads, and those at the tree's top alone get mounts."""
_IN_RUN = ("/etc/resolv.conf", "/run/current-system", "/run/opengl-driver")
real = os.path.realpath


class MountPlanner:
    """Plans the mounts of one session's commands, and makes the git backups that they need."""

    def __init__(
        self,
        locations: Locations,
        environment: Mapping[str, str],
        git: GitSupport,
        path_index: SensitivePathIndex,
        folder: Path,
    ) -> None:
        """`folder` ends with the session."""
        self._locations = locations
        self._environment = environment
        self._git = git
        self.path_index = path_index
        self._home = HomeSecretIndex(locations)
        self.guard = GitGuard()
        self.worktrees = WorktreeMounts(locations)
        self.untraced = UntracedMounts(locations, git, path_index, folder)
        self._backups: dict[str, list[GitBackup]] = {}
        self._made_outside: dict[str, list[str]] = {}
        """For each command, the empty files and folders that were made for what it was granted outside the tree."""
        self._caches = self._find_caches()

    def mounts(
        self,
        command: str,
        profile: SandboxProfile,
        mark: str,
        sockets: Collection[str],
        *,
        is_traced: bool = False,
        sealed: MountTable | None = None,
        log: Path | None = None,
    ) -> MountTable:
        """The mount table for one command. Each stage overrides those before it. A `sealed` one is added to.

        For an untraced command, `log` is the folder for copies of what it may change and no checkpoint holds.
        """
        if sealed:
            mounts = sealed
            self._open_through_seal(mounts, profile, command)
        else:
            mounts = MountTable()
            self._open_surroundings(mounts)
        mounts.allow(self._locations.root)
        self._made_outside[mark] = self.worktrees.open(mounts, profile.worktrees)
        if not is_traced:
            self.untraced.narrow(mounts, profile)
        self._open_granted(mounts, profile, mark)
        if not is_traced:
            self.untraced.guard(mounts, profile, mark, log)
        self._guard_git(mounts, profile, command, mark, is_traced=is_traced)
        self._guard_protected(mounts, profile, is_traced=is_traced)
        self._hide(mounts, profile, sockets, is_traced=is_traced)
        return mounts

    def write_rules(self, profile: SandboxProfile, mounts: MountTable) -> WriteRules:
        """For a traced command, whose `mounts` leave the tree writable."""
        locations = self._locations
        own = [folder for folder in locations.own if not within(locations.root, folder)]
        rules = WriteRules(
            root=locations.root,
            git_folders=tuple(self._git.folders),
            checks_reads=len(mounts.traced_secrets) > MAX_SECRET_MOUNTS,
            home=locations.home,
            secrets=mounts.traced_secrets,
            revealed=frozenset(self._revealed(profile)),
            protected=frozenset((*self._indirectly_protected(), *own)),
            granted=frozenset(profile.writable),
            named=frozenset(profile.losable),
            removed_git_folders=frozenset(profile.removed_git_folders),
            may_remove_protected=not (profile.guards_gates or profile.only_edits),
            runs_git=profile.may_write_git,
            lists_git_writes=profile.is_sealed,
            prunes_git=profile.prunes_git,
            guards_loopback=profile.guards_loopback,
            installs=profile.may_install,
            holds_installs=bool(profile.installers),
            opened=frozenset(profile.opened),
            opened_under=frozenset(profile.opened_under),
            defers_migrations=profile.defers_migrations,
            withheld=frozenset(map(folded, profile.withheld)),
            fixed=mounts.fixed(),
            untrusted=(locations.root, *locations.temp, *self._caches, *profile.writable),
        )
        self.worktrees.add_rules(rules, profile.worktrees, rules.revealed)
        if profile.trusts_remotes:
            rules.trusted_fetch = (locations, profile.programs)
        if profile.guards_gates:
            rules.gates = locations.gates
        if profile.scope is not None:
            rules.scope = frozenset(profile.scope)
        return rules

    def finish(self, mark: str) -> list[str]:
        """Checks a finished command's git backups, and notes what it made. Returns warnings."""
        warnings = [each for backup in self._backups.pop(mark, ()) for each in backup.finish()]
        self.untraced.unsaved.note_made(mark)
        for path in self._made_outside.pop(mark, ()):
            with suppress(OSError):
                if os.path.isdir(path):
                    os.rmdir(path)
                elif not os.path.getsize(path):
                    os.unlink(path)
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
        named = [real(value) for name in CACHE_VARIABLES if os.path.isabs(value := self._environment.get(name, ""))]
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
            self._make_folder(folder)
            mounts.allow(folder)
        for folder in self._git.folders[-1:]:
            # The main tree of a worktree is not scratch space, even where it lies in the temp folder.
            if folder.endswith("/.git") and not within(folder, locations.root):
                mounts.protect(os.path.dirname(folder))
        for folder in locations.programs:
            if folder not in locations.temp and not within(folder, locations.root):
                mounts.protect(folder)

    def _open_through_seal(self, mounts: MountTable, profile: SandboxProfile, command: str) -> None:
        paths = [*map(real, profile.readable), *self._git.folders]
        for folder in self._git.folders:
            listed = read_text(f"{folder}/objects/info/alternates").splitlines()
            borrowed = (os.path.join(folder, "objects", line) for line in listed)
            paths += [path for path in map(real, borrowed) if os.path.isdir(f"{path}/pack")]
        if profile.writes_git and re.search(r"\b(fetch|pull|ls-remote|remote)\b", command):
            paths += self._git.local_remotes()
        for path in sorted(paths):
            mounts.unseal(path)

    def _make_folder(self, folder: str) -> None:
        """A mount needs its path to exist. Nothing is ever made in the tree."""
        if not os.path.lexists(folder) and not within(folder, self._locations.root):
            with suppress(OSError):
                os.makedirs(folder)

    def _open_granted(self, mounts: MountTable, profile: SandboxProfile, mark: str) -> None:
        for path in sorted(profile.writable):
            if mounts.access(path) == "write":
                mounts.allowed |= {path}
                continue
            if not within(path, self._locations.root):
                missing = [each for each in upwards(path) if not os.path.lexists(each)]
                self._made_outside.setdefault(mark, []).extend(missing)
                if missing and Path(path).suffix:
                    self._make_folder(os.path.dirname(path))
                    with suppress(OSError):
                        Path(path).touch()
                self._make_folder(path)
            mounts.allow(path)

    def _guard_git(
        self, mounts: MountTable, profile: SandboxProfile, command: str, mark: str, *, is_traced: bool
    ) -> None:
        own, root = self._git.folders, self._locations.root
        pushed_to = []
        if profile.writes_git and re.search(r"\bpush\b", command):
            pushed_to = self._git.local_remotes()
        removed = set(profile.removed_git_folders)
        if profile.only_edits:
            removed |= profile.losable - {root}
        own = [folder for folder in own if folder not in profile.removed_git_folders]
        self.guard.forget(removed)
        # The tracer guards the nested repositories.
        entries = [f"{root}/.git"] if is_traced else worth_mounts(self.path_index.all("repositories"), profile)
        entries = [each for each in entries if not any(within(each, top) for top in removed)]
        tops = {*own, *pushed_to, *(folder for entry in entries for folder in git_folders(entry))}
        kept = {top for top in tops if top in (*own, *pushed_to) or not self._is_generated(top)}
        for folder in sorted(kept):
            if not profile.may_write_git and not any(top in profile.writable for top in kept if within(folder, top)):
                mounts.protect(folder)
                if not is_traced:
                    mounts.reasons[folder] = "git"
            elif folder in (*own, *pushed_to):
                mounts.allow(folder)
        for path in filter(os.path.isfile, entries):
            mounts.protect(real(path))
        self.guard.guard(
            mounts, (folder for top in tops for folder in with_submodules(top)), admin_folders(profile.worktrees.tops)
        )
        if not profile.only_git or runs_hooks(root, self._locations.home, kept):
            # The tracer saves what is written in the tree's own git folders.
            unsaved = kept - set(own) if is_traced else kept
            writable = [folder for folder in unsaved if mounts.access(folder) == "write"]
            self._back_up(mounts, writable, profile, command, mark)

    def _is_generated(self, git_folder: str) -> bool:
        """A build or an install makes and removes clones of its own."""
        ignored = set(self.path_index.all("ignored")).intersection(upwards(git_folder))
        return any(folder_kind(folder, self._locations.root) != "data" for folder in ignored)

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
                # It holds links to objects that may be hidden.
                mounts.hide(str(backup.top))

    def _indirectly_protected(self) -> set[str]:
        """The protected paths that have ordinary names, apart from git's own folders."""
        tops = {self._locations.root, *map(os.path.dirname, highest(self.path_index.all("repositories")))}
        indirect = {real(path) for top in tops for path in indirectly_protected(top, self._locations)}
        linked = {real(path) for path in highest(self.path_index.all("protected")) if os.path.islink(path)}
        return (indirect | linked) - set(self._git.folders)

    def _guard_protected(self, mounts: MountTable, profile: SandboxProfile, *, is_traced: bool) -> None:
        paths = self._indirectly_protected()
        if is_traced:
            paths = {path for path in paths if not within(path, self._locations.root)}
        else:
            paths.update(map(real, worth_mounts(self.path_index.all("protected"), profile)))
        if profile.writes_git:
            # A checkout must be able to change what git tracks.
            paths |= {str(each) for folder in self._git.tracked(paths) for each in Path(folder).glob("*")}
            paths -= set(self._git.tracked(paths))
        for path in sorted(paths | profile.protected):
            mounts.protect(path)

    def _hide(self, mounts: MountTable, profile: SandboxProfile, sockets: Collection[str], *, is_traced: bool) -> None:
        locations, revealed = self._locations, set(self._revealed(profile))
        secrets = {*self.path_index.secret_targets(), *map(real, (*self._home.secrets(), *profile.hidden)), *sockets}
        secrets = {path for path in secrets if path in sockets or not within_any(path, profile.worktrees.tops)}
        if is_traced:
            secrets -= self._leave_to_tracer(mounts, secrets - set(sockets), revealed)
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
                    self._make_folder(folder)
                mounts.hide(folder)

    def _leave_to_tracer(self, mounts: MountTable, secrets: set[str], revealed: set[str]) -> set[str]:
        """Notes the tree's secrets for the tracer. Returns those that need no mount."""
        root = self._locations.root
        inside = {path for path in secrets if path.startswith(f"{root}/")}
        for top in revealed:
            inside = {path for path in inside if not within(path, top)}
        mounts.traced_secrets = frozenset(inside)
        if len(inside) <= MAX_SECRET_MOUNTS:
            return set()
        at_top = [path for path in inside if path.rfind("/") == len(root)]
        return inside.difference(highest(at_top, MAX_SECRET_MOUNTS))

    def _revealed(self, profile: SandboxProfile) -> Iterator[str]:
        for each in profile.revealed:
            if not each.startswith("$"):
                yield real(each)
            elif named := re.match(r"(?:unix:path=|unix://)?(/[^,]*)", self._environment.get(each[1:], "")):
                path = real(named[1])
                if is_socket(path) or os.path.isfile(path):
                    yield path
