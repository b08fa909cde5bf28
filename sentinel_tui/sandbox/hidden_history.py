"""Keeps from a sealed command each git object that holds a live secret or a file that it may not read.

A loose object is hidden. A pack is covered by a copy with placeholders for those objects. So `git describe` in a build
still gives the true version, a commit works, and git fails with an error where it must read a hidden object.
"""

import os
import time
from collections.abc import Collection, Iterator, Mapping
from hashlib import sha256
from pathlib import Path

from sentinel_tui.repo.file_versions import FileVersions
from sentinel_tui.repo.git import GitError, git_folders
from sentinel_tui.repo.lazy_re import lazy
from sentinel_tui.repo.live_secrets import LiveSecrets
from sentinel_tui.repo.object_store import ObjectStore, stores_of, values_in_file
from sentinel_tui.repo.paths import Locations
from sentinel_tui.sandbox.denial import Denial
from sentinel_tui.sandbox.git_backup import runs_hooks
from sentinel_tui.sandbox.gitdirs import with_submodules
from sentinel_tui.sandbox.mount_table import UNSEEN, MountTable
from sentinel_tui.sandbox.profile import SandboxProfile

SEARCH_SECONDS = 120.0
SETTINGS = {"gc.auto": "0", "maintenance.auto": "false", "core.multiPackIndex": "false", "pack.useBitmaps": "false"}
"""For git in a command that is missing objects: it must not repack them, or trust an index of the real packs."""
_GIT_READS_ANYTHING = lazy(r"git (submodule|bisect run|rebase .*(-x|--exec)\b|.*--no-index)")
_READ_ONLY_WHAT_THEY_NAME = ("git", "cd", "echo", "printf", "true", "pwd", "ls", "cat", "head", "tail", "wc", "sort")
_MISSES_OBJECT = lazy(
    r"(fatal|error): .*((bad|invalid|loose|missing) object|(unable to|could not) (read|parse|get object)"
    r"|bad file|is corrupt)"
)
_PLAIN_COPIES = ("*MSG", "logs/**/*", "lost-found/*/*", "rr-cache/*/*", "rebase-*/*", "worktrees/*/*MSG")
"""Where a git folder keeps messages and contents outside its objects."""


class HiddenHistory:
    """For one session's commands."""

    def __init__(self, locations: Locations, environment: Mapping[str, str], session_tmp: Path) -> None:
        self._locations = locations
        self._secrets = LiveSecrets(environment, locations.root, locations.home)
        self._copies = session_tmp
        self._records = session_tmp.parent.parent / "searched-packs"
        self._stores: dict[str, ObjectStore] = {}
        self._versions = FileVersions(locations.root)

    def hide(self, mounts: MountTable, profile: SandboxProfile, repositories: Collection[str]) -> list[str]:
        """`repositories` are the tree's `.git` entries. Returns the sources of the secrets that it hid.

        Raises GitError where it cannot tell, so that the command does not run.
        """
        tops = {folder for entry in repositories for folder in git_folders(entry)}
        folders = sorted({folder for top in tops for folder in with_submodules(top)})
        if not (profile.is_sealed and folders and self._may_read_anything(profile, folders)):
            return []
        deadline = time.monotonic() + SEARCH_SECONDS
        sources = self._live_secrets(deadline)
        wanted = sources.keys() - self._secrets.values_of(profile.revealed | profile.revealed_in_history)
        if not (wanted or profile.forbidden):
            return []
        hidden: set[str] = set()
        try:
            blobs = self._versions.of(profile.forbidden)
            for folder in folders:
                for store in self._stores_of(mounts, folder, frozenset(sources)):
                    hidden |= self._hide_objects(mounts, store, wanted, blobs, deadline)
        except GitError as error:
            raise GitError(f"git's history is not yet checked for live secrets. {error} Try again.") from error
        if hidden:
            for folder in folders:
                _hide_plain_copies(mounts, folder, frozenset(hidden))
        return sorted({*(sources[value] for value in hidden), *blobs.values()})

    def _may_read_anything(self, profile: SandboxProfile, folders: Collection[str]) -> bool:
        """If not, the monitor knows from the words which objects the command reads, and has asked about them."""
        if not profile.only_git:
            return True
        for program in profile.programs:
            if program.words[0] not in _READ_ONLY_WHAT_THEY_NAME or _GIT_READS_ANYTHING.match(" ".join(program.words)):
                return True
        return profile.writes_git and runs_hooks(self._locations.root, self._locations.home, folders)

    def _live_secrets(self, deadline: float) -> dict[str, str]:
        self._secrets.refresh()
        while not self._secrets.is_complete:
            if time.monotonic() > deadline:
                raise GitError("The tree is too large to find its secret files in time.")
            self._secrets.refresh()
        return self._secrets.sources()

    def _stores_of(self, mounts: MountTable, git_folder: str, values: frozenset[str]) -> Iterator[ObjectStore]:
        for folder in stores_of(git_folder):
            if mounts.access(folder) in ("hidden", *UNSEEN):
                continue
            if folder not in self._stores or self._stores[folder].values != values:
                self._stores[folder] = ObjectStore(folder, git_folder, values, self._records)
            yield self._stores[folder]

    def _hide_objects(
        self, mounts: MountTable, store: ObjectStore, wanted: set[str], blobs: Collection[str], deadline: float
    ) -> set[str]:
        """Hides the `blobs`, and the objects that hold a `wanted` value. Returns the values that it hid."""
        hidden: set[str] = set()
        loose = {f"{store.folder}/{name[:2]}/{name[2:]}" for name in blobs}
        packed = store.packed(frozenset(blobs))
        if wanted:
            for path, values in store.loose_holders(deadline).items():
                if values & wanted:
                    loose.add(path)
                    hidden |= values & wanted
            for pack, holders in store.packed_holders(deadline).items():
                if left_out := {name for name, values in holders.items() if values & wanted}:
                    packed[pack] = left_out.union(packed.get(pack, ()))
                    hidden |= wanted & set().union(*holders.values())
        for path in loose:
            mounts.hide(os.path.realpath(path))
        for pack, left_out in packed.items():
            self._cover_pack(mounts, store, pack, left_out)
        if hidden or blobs:
            # What an interrupted repack or fetch left has no index to search by.
            for leftover in Path(store.folder).glob("pack/*tmp[_-]*"):
                mounts.hide(str(leftover))
        return hidden

    def _cover_pack(self, mounts: MountTable, store: ObjectStore, pack: str, left_out: set[str]) -> None:
        name = sha256(os.fsencode(" ".join((pack, *sorted(left_out))))).hexdigest()
        copy, real = f"{self._copies}/{name}", pack.removesuffix(".pack")
        if not os.path.exists(f"{copy}.pack"):
            store.copy_without(pack, left_out, copy)
        for suffix in (".pack", ".idx"):
            mounts.cover(os.path.realpath(real + suffix), copy + suffix)
        mounts.hide(os.path.realpath(f"{real}.rev"))  # git works the order out for itself.


def _hide_plain_copies(mounts: MountTable, git_folder: str, values: frozenset[str]) -> None:
    for pattern in _PLAIN_COPIES:
        for path in Path(git_folder).glob(pattern):
            if path.is_file() and values_in_file(str(path), values):
                mounts.hide(os.path.realpath(path))


def denied_history(output: str, sources: Collection[str]) -> list[Denial]:
    """Also for a command that succeeded, since a pipe or a build may pass over git's error."""
    if sources and _MISSES_OBJECT.search(output):
        return [Denial("secret", source) for source in sources]
    return []
