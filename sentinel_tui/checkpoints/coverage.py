"""Which paths a checkpoint covers."""

import os
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from sentinel_tui.checkpoints.records import HistoryError
from sentinel_tui.checkpoints.repository import Repository
from sentinel_tui.repo import size_limits
from sentinel_tui.repo.classify import CACHES, TOOL_FOLDERS
from sentinel_tui.repo.gitignore import IgnoreStack

MAX_PATHS_OUTSIDE_GIT = 50_000
MAX_BYTES_OUTSIDE_GIT = 2 << 30


class Scope(NamedTuple):
    """The rules in force inside one folder."""

    repository: Repository | None = None
    ignore_files: IgnoreStack = IgnoreStack()
    tracked_only: bool = False
    """The folder is ignored, and entered only for its tracked and guarded files."""
    rules_changed: bool = False
    is_generated: bool = False
    """It lies in an ignored build or dependency folder."""

    def tracks(self, path: str) -> bool:
        return self.repository is not None and self.repository.tracks(path)

    def skips_by_name(self, name: str) -> bool:
        """Caches are skipped even where no rule ignores them. Outside git there may be no rules at all."""
        if self.repository:
            return name in CACHES
        return name in TOOL_FOLDERS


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
                    if length <= size_limits.MAX_STORED_FILE:
                        size += length
                elif entry.name != ".git" and not Scope().skips_by_name(entry.name):
                    waiting.append(entry.path)
                if paths > MAX_PATHS_OUTSIDE_GIT or size > MAX_BYTES_OUTSIDE_GIT:
                    raise HistoryError(
                        f"{root} is too large to checkpoint: outside a project's git repository the limit is "
                        f"{MAX_PATHS_OUTSIDE_GIT:,} paths and {MAX_BYTES_OUTSIDE_GIT >> 30} GiB. {advice}."
                    )
