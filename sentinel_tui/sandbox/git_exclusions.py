"""Keeps a contained git from adding, or failing on, the secret files that the sandbox hides."""

import os
from contextlib import suppress
from pathlib import Path

from sentinel_tui.repo.git import git_folders
from sentinel_tui.repo.lazy_re import lazy
from sentinel_tui.repo.paths import within
from sentinel_tui.sandbox.git_support import GitSupport, exclusions
from sentinel_tui.sandbox.mount_plan import MountPlanner
from sentinel_tui.sandbox.mount_table import MountTable
from sentinel_tui.sandbox.profile import SandboxProfile

_RECORDS_CHANGES = lazy(r"\bgit\b.* (add|stage|commit)\b")


class GitExclusions:
    """Writes each command's lists of exclusions in `folder`."""

    def __init__(self, git: GitSupport, planner: MountPlanner, folder: Path) -> None:
        self._git = git
        self._planner = planner
        self._folder = folder

    def mark_tracked(self, mounts: MountTable, profile: SandboxProfile, mark: str) -> None:
        """Has git take the tracked secrets as unchanged."""
        self._git.mark(self._unreadable(mounts, profile), mark)

    def passed_over(self, command: str, mounts: MountTable, profile: SandboxProfile) -> list[str]:
        """A sentence for each changed secret that the command's git left out. Git itself says nothing of it."""
        if not _RECORDS_CHANGES.search(command):
            return []
        return [
            f"Git passed over {name}, which may hold a secret. Its changes can be committed only outside Sentinel."
            for name in self._git.unstaged(self._unreadable(mounts, profile))
        ]

    def cover_exclude_files(self, mounts: MountTable, profile: SandboxProfile, mark: str) -> None:
        """Has git pass over the secrets that it cannot read, by adding them to each `info/exclude`."""
        path_index = self._planner.path_index
        hidden = self._unreadable(mounts, profile)
        for number, entry in enumerate(path_index.all("repositories")):
            top = os.path.dirname(entry)
            inside = [path for path in hidden if within(path, top)]
            if not inside or not (folders := git_folders(entry)):
                continue
            file = f"{folders[-1]}/info/exclude"
            if os.path.realpath(file) != file or mounts.access(file) == "hidden":
                continue
            copy = self._folder / f"{mark}.{number}"
            with suppress(OSError):
                if not os.path.lexists(file):  # `git init` makes it, unless its template is empty.
                    Path(file).parent.mkdir(exist_ok=True)
                    Path(file).touch()
                if os.path.isfile(file):
                    copy.write_bytes(exclusions(file, top, inside))
                    mounts.shared[file] = str(copy)

    def excludes_file(self, mounts: MountTable, profile: SandboxProfile, mark: str) -> Path:
        """For `core.excludesFile`, where `info/exclude` does not exist yet or cannot be covered."""
        hidden = self._unreadable(mounts, profile)
        file = self._folder / f"{mark}.exclusions"
        file.write_bytes(self._git.exclusions_for_new_repository(hidden))
        return file

    def _unreadable(self, mounts: MountTable, profile: SandboxProfile) -> list[str]:
        return sorted(filter(mounts.is_unreadable, {*self._planner.path_index.all("secrets"), *profile.hidden}))
