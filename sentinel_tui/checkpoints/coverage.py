"""Which paths a checkpoint covers, and which of those it keeps from view."""

import os
import re
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from sentinel_tui.checkpoints.records import HistoryError
from sentinel_tui.checkpoints.repository import Repository
from sentinel_tui.repo.gitignore import Rules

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
GENERATED = CACHES | DEPENDENCIES | BUILDS | {"out", "bin", "obj", "_build", ".svelte-kit", ".output", "site-packages"}
"""Where ignored, these are not searched for gated files."""
_SECRET = re.compile(
    r"\.env(\..*)?|.*\.(env|pem|key|p12|pfx)|id_(rsa|ecdsa|ed25519)|\.(netrc|npmrc|pypirc)", re.I | re.S
)


def named_like_a_secret(name: str) -> bool:
    return _SECRET.fullmatch(name) is not None


class Scope(NamedTuple):
    """The rules in force inside one folder."""

    repository: Repository | None = None
    rules: tuple[tuple[str, Rules], ...] = ()
    """Each with the prefix of the paths that it governs, weakest first."""
    tracked_only: bool = False
    """The folder is ignored, and entered only for its tracked and guarded files."""
    rules_changed: bool = False
    is_generated: bool = False
    """It lies in an ignored build or dependency folder."""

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
