"""What a write log says of git's folders."""

import os
import re
from collections.abc import Iterable
from pathlib import Path
from typing import NamedTuple

from sentinel_tui.checkpoints.git_copy import put_file
from sentinel_tui.checkpoints.git_repository import GitRepository
from sentinel_tui.checkpoints.traces import stamp_of
from sentinel_tui.repo.paths import within
from sentinel_tui.repo.write_log import Before, Writing, Written, read_records

_GIT_FOLDER = re.compile(r"(.*?/\.git(?:/modules/.+?)??)/(?:HEAD|index|packed-refs|(?:logs|refs|reftable)/.*)")


class Run(NamedTuple):
    """A command's writes to one path, with no other writer in between."""

    before: Before
    written: Written | None = None
    """None while the command may still be writing."""


class GitLog:
    """The runs of one command's writes in some git folders."""

    def __init__(self, folder: Path, repository: GitRepository) -> None:
        self.folder = folder
        self.runs: dict[Path, list[Run]] = {}
        tops = (bytes(repository.own) + b"/", bytes(repository.common) + b"/")
        for record, _ in read_records(folder):
            if isinstance(record, Writing | Written) and (record.path + b"/").startswith(tops):
                self._add(Path(os.fsdecode(record.path)), record)

    def is_as_left(self, path: Path) -> bool:
        written = self.runs[path][-1].written
        return written is None or written.stamp == stamp_of(str(path))

    def put_before(self, run: Run, target: Path) -> bool:
        """Makes `target` what the path was before the run. False if that was not saved."""
        if run.before.kind != "file":
            _remove_file(target)
        elif run.before.saved:
            put_file(self.folder / run.before.saved, target)
        return run.before.kind != "file" or bool(run.before.saved)

    def put_after(self, path: Path, run: Run, target: Path) -> bool:
        """Makes `target` what the run left. False if only a later state is known, which is then used."""
        written = run.written
        if written and written.stamp and written.saved and (self.folder / written.saved).exists():
            put_file(self.folder / written.saved, target)
            os.truncate(target, written.stamp[2])  # git appends to the stash's log in place
            return True
        _remove_file(target)
        if written and written.stamp is None:
            return True
        if path.is_file() and not path.is_symlink():
            put_file(path, target)
        return written is None or written.stamp == stamp_of(str(path))

    def _add(self, path: Path, record: Writing | Written) -> None:
        if isinstance(record, Writing) and record.before:
            self.runs.setdefault(path, []).append(Run(record.before))
        elif path in self.runs:
            last = self.runs[path].pop()
            if isinstance(record, Written):
                self.runs[path].append(Run(last.before, record))
            else:
                self.runs[path].append(Run(last.before))


def written_repositories(root: Path, paths: Iterable[str]) -> dict[str, GitRepository]:
    """The tree's repository, its submodules and nested ones, if written. Each is keyed by its path from the root."""
    main = GitRepository.at(root / ".git")
    common, found = str(main.common), {}
    for path in paths:
        if within(path, common) or within(path, str(main.own)):
            found[".git"] = main
        matched = "/.git/" in path and _GIT_FOLDER.fullmatch(path)
        if matched and matched[1] != common and (within(path, str(root)) or within(path, common)):
            folder = Path(matched[1])
            found[os.path.relpath(folder, root)] = GitRepository(folder, folder)
    return found


def _remove_file(path: Path) -> None:
    if path.is_file():
        path.unlink()
