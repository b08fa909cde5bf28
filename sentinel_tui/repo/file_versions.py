"""Finds the git objects that hold some tracked files, as they are now and as they have been."""

import os
from collections.abc import Collection
from hashlib import sha1, sha256

from sentinel_tui.repo.git import GitError, own_git_folder, run_git
from sentinel_tui.repo.git_index import GitIndex, index_of

_EMPTY = {sha1(b"blob 0\0").hexdigest(), sha256(b"blob 0\0").hexdigest()}


class FileVersions:
    """The history of each file is walked once. Later versions are taken from the index."""

    def __init__(self, root: str) -> None:
        self._root = root
        self._versions: dict[str, set[str]] = {}
        self._last: tuple[GitIndex, set[str], dict[str, str]] | None = None

    def of(self, paths: Collection[str]) -> dict[str, str]:
        """The absolute path for each object. One that another tracked file holds too is left out. Raises GitError."""
        names = {path.removeprefix(f"{self._root}/") for path in paths}
        index = index_of(self._root)
        names = set(filter(index.tracks, names))
        if not names:
            return {}
        if not self._last or self._last[:2] != (index, names):
            self._last = index, names, self._find(index, names & index.files)
        return self._last[2]

    def _find(self, index: GitIndex, names: set[str]) -> dict[str, str]:
        if new := names - self._versions.keys():
            self._versions |= self._walk(new)
        for name in names:
            self._versions[name].add(index.objects[name])
        shared = {blob for name, blob in index.objects.items() if name not in names} | _EMPTY
        return {blob: f"{self._root}/{name}" for name in names for blob in self._versions[name] - shared}

    def _walk(self, names: set[str]) -> dict[str, set[str]]:
        words = ("log", "--all", "--reflog", "--full-history", "-m", "--root", "--no-renames", "--no-show-signature")
        paths = (f":(literal){name}" for name in names)
        folder = own_git_folder(f"{self._root}/.git")
        ran = run_git(folder, *words, "--format=", "--raw", "--no-abbrev", "-z", "--", *paths)
        if ran.returncode:
            raise GitError("git cannot list the versions of the files that may not be read.")
        versions: dict[str, set[str]] = {name: set() for name in names}
        fields = os.fsdecode(ran.stdout).split("\0")
        for change, name in zip(fields[::2], fields[1::2], strict=False):
            versions.get(name, set()).update(change.split()[2:4])
        return versions
