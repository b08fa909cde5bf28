"""Which paths a checkpoint covers, and which of those it keeps from view."""

import os
import re
from contextlib import suppress
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

from sentinel_tui.checkpoints.git import run_git
from sentinel_tui.checkpoints.records import HistoryError
from sentinel_tui.gitignore import Rules

LARGEST_FILE = 32 << 20
LARGEST_IGNORED_FILE = 1 << 20
MOST_PATHS_OUTSIDE_GIT = 50_000
MOST_BYTES_OUTSIDE_GIT = 2 << 30

CACHES = frozenset({"__pycache__", ".pytest_cache", ".mypy_cache", ".ruff_cache", ".hypothesis", ".tox", ".nox"})
"""Skipped even where no rule ignores them."""
DEPENDENCIES = frozenset(
    {"node_modules", "bower_components", ".venv", "venv", ".gradle", ".terraform", ".next", ".nuxt", ".turbo", ".cache"}
)
"""Skipped outside git, where there may be no rules."""
BUILDS = frozenset({"target", "build", "dist", "vendor"})
"""Skipped as soon as a rule ignores them."""
_SECRET = re.compile(
    r"\.env(\..*)?|.*\.(env|pem|key|p12|pfx)|id_(rsa|ecdsa|ed25519)|\.(netrc|npmrc|pypirc)", re.I | re.S
)


def named_like_a_secret(name: str) -> bool:
    return _SECRET.fullmatch(name) is not None


class Repository:
    """A git repository in the tree, only ever read. Paths are relative to the root of the tree."""

    def __init__(self, root: Path, folder: str) -> None:
        self.prefix = f"{folder}/" if folder else ""
        self._top = root / folder
        self._git = self._top / ".git"
        self._tracked: set[str] = set()
        self._index_stamp: tuple[int, ...] | None = None

    @cached_property
    def excludes(self) -> list[Rules]:
        """Weakest first. Read once, so that no step can hide its work by adding to them."""
        usual = Path(os.environ.get("XDG_CONFIG_HOME") or os.path.expanduser("~/.config"), "git/ignore")
        chosen = self._ask("config", "--path", "--get", "core.excludesFile")
        return [Rules.read(self._top / (chosen or usual)), Rules.read(self._git_path("info/exclude"))]

    def tracks(self, path: str) -> bool:
        """True for a tracked file and for each folder above one."""
        return path in self._tracked

    def refresh(self) -> set[str]:
        """Reads the index again if it changed, and returns the paths that are new in it."""
        try:
            status = self._index.stat()
        except OSError:
            return set()
        stamp = (status.st_ino, status.st_size, status.st_ctime_ns)
        if stamp == self._index_stamp:
            return set()
        listing = run_git(self._git, f"--work-tree={self._top}", "-C", str(self._top), "ls-files", "-z").stdout
        tracked = {self.prefix + name for name in os.fsdecode(listing).split("\0") if name}
        folders = tracked
        while folders := {path.rpartition("/")[0] for path in folders} - {""}:
            tracked |= folders
        added, self._tracked, self._index_stamp = tracked - self._tracked, tracked, stamp
        return added

    @cached_property
    def _index(self) -> Path:
        return self._git_path("index")

    def _git_path(self, name: str) -> Path:
        return self._git / (name if self._git.is_dir() else self._ask("rev-parse", "--git-path", name) or name)

    def _ask(self, *arguments: str) -> str:
        return os.fsdecode(run_git(self._git, *arguments, user_config=True).stdout).removesuffix("\n")


class Scope(NamedTuple):
    """The rules in force inside one folder."""

    repository: Repository | None = None
    rules: tuple[tuple[str, Rules], ...] = ()
    """Each with the prefix of the paths that it governs, weakest first."""
    tracked_only: bool = False
    """The folder is ignored, and entered only for its tracked files."""
    rules_changed: bool = False

    def tracks(self, path: str) -> bool:
        return self.repository is not None and self.repository.tracks(path)

    def ignores(self, path: str) -> bool:
        """A folder's path ends in a slash."""
        for prefix, rules in reversed(self.rules):
            verdict = rules.verdict(path[len(prefix) :])
            if verdict is not None:
                return verdict
        return False

    def skips_by_name(self, name: str) -> bool:
        return name in CACHES or (self.repository is None and name in DEPENDENCIES)


def refuse_if_unbounded(root: Path) -> None:
    """A quick count before the first checkpoint of a folder that may be no project at all."""
    advice = "Start Sentinel in a project's folder"
    if root == root.parent:
        raise HistoryError(f"Sentinel cannot checkpoint the whole file system. {advice}.")
    if (root / ".git").exists() and root != Path(os.path.expanduser("~")).resolve():
        return
    paths = size = 0
    waiting = [str(root)]
    while waiting:
        with suppress(OSError), os.scandir(waiting.pop()) as entries:
            for entry in entries:
                paths += 1
                if not entry.is_dir(follow_symlinks=False):
                    length = entry.stat(follow_symlinks=False).st_size
                    size += length if length <= LARGEST_FILE else 0
                elif entry.name != ".git" and not Scope().skips_by_name(entry.name):
                    waiting.append(entry.path)
                if paths > MOST_PATHS_OUTSIDE_GIT or size > MOST_BYTES_OUTSIDE_GIT:
                    raise HistoryError(
                        f"{root} is too large to checkpoint: outside a project's git repository the limit is "
                        f"{MOST_PATHS_OUTSIDE_GIT:,} paths and {MOST_BYTES_OUTSIDE_GIT >> 30} GiB. {advice}."
                    )
