"""Keeps a contained git from adding, or failing on, the secret files that the sandbox hides."""

import os
from contextlib import suppress
from pathlib import Path

from sentinel_tui.repo.git import git_folders
from sentinel_tui.repo.paths import within
from sentinel_tui.sandbox.git_support import GitSupport, exclusions
from sentinel_tui.sandbox.mount_plan import MountPlanner
from sentinel_tui.sandbox.mount_table import MountTable, Option
from sentinel_tui.sandbox.profile import SandboxProfile

EXCLUSIONS_FILE = "/dev/git-exclusions"
"""The sandbox has a /dev of its own, so a mount point there leaves nothing behind."""


class GitExclusions:
    """Writes each command's lists of exclusions in `folder`, and gives the mounts for them."""

    def __init__(self, git: GitSupport, planner: MountPlanner, folder: Path) -> None:
        self._git = git
        self._planner = planner
        self._folder = folder

    def for_repositories(self, mounts: MountTable, profile: SandboxProfile, mark: str) -> list[Option]:
        """Has git pass over the secrets that it cannot read. Returns mounts that add them to each `info/exclude`."""
        path_index = self._planner.path_index
        hidden = self._unreadable(mounts, profile)
        self._git.mark(hidden, mark)
        options = []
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
                    options.append(Option(["--ro-bind", str(copy), file]))
        return options

    def for_new_repository(self, mounts: MountTable, profile: SandboxProfile, mark: str) -> Option:
        """A repository that does not exist yet has no `info/exclude` to mount over."""
        hidden = self._unreadable(mounts, profile)
        file = self._folder / f"{mark}.exclusions"
        file.write_bytes(self._git.exclusions_for_new_repository(hidden))
        return Option(["--ro-bind", str(file), EXCLUSIONS_FILE])

    def _unreadable(self, mounts: MountTable, profile: SandboxProfile) -> list[str]:
        return sorted(filter(mounts.is_unreadable, {*self._planner.path_index.all("secrets"), *profile.hidden}))
