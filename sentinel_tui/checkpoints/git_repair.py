"""Puts back a git folder that a hook, or other code in a command, has damaged."""

import os
import shutil
import stat
from pathlib import Path

from sentinel_tui.checkpoints.git_copy import place_in, state_files
from sentinel_tui.checkpoints.git_log import GitLog
from sentinel_tui.checkpoints.git_repository import GitRepository, plain_files
from sentinel_tui.repo.write_log import Before

_LOCKED = ("HEAD", "index", "config", "packed-refs", "refs/", "logs/", "reftable/tables.list")
"""git changes these only while it holds a lock file."""


def repair_from_log(repository: GitRepository, log: GitLog) -> bool:
    """If the command did damage, takes back all that it did in the git folders. Its new objects stay."""
    written = [path for path in log.runs if log.is_as_left(path)]
    befores = {path: log.runs[path][-1].before for path in written}
    lost = [path for path, before in befores.items() if before.kind == "file" and _was_lost(path, before, log)]
    if not any(_is_by_other_code(path, repository, log) for path in lost):
        lost_objects = any(path.is_relative_to(repository.common / "objects") for path in lost)
        was_there = repository.exists or any(before.kind != "absent" for before in befores.values())
        if not was_there or (repository.exists and (not lost_objects or _has_all_objects(repository))):
            return False
    for path in sorted(written, reverse=True):
        if befores[path].kind == "absent" and not path.is_relative_to(repository.common / "objects"):
            _remove(path)
    for path in sorted(written):
        _put_back(path, befores[path], log.folder)
    return True


def repair_from_copy(repository: GitRepository, copy: GitRepository, links: Path) -> bool:
    """Without a log, only a repository that git can no longer read is known to be damaged."""
    if repository.exists and not _objects_went(repository, links):
        return False
    if repository.exists and _has_all_objects(repository):
        return False
    for name in ("objects", "refs"):
        (repository.common / name).mkdir(parents=True, exist_ok=True)
    for link in plain_files(links):
        target = repository.common / "objects" / link.relative_to(links)
        if not target.exists():
            target.parent.mkdir(exist_ok=True)
            os.link(link, target)
    for path in state_files(copy):
        original = place_in(repository, copy, path)
        if original and not original.exists():
            original.parent.mkdir(parents=True, exist_ok=True)
            shutil.copyfile(path, original)
    return True


def _objects_went(repository: GitRepository, links: Path) -> bool:
    """Looks only in the folders that have changed since they were linked."""
    for linked in os.scandir(links):
        folder = repository.common / "objects" / linked.name
        if not folder.is_dir():
            return True
        if folder.stat().st_mtime_ns != linked.stat().st_mtime_ns and set(os.listdir(linked)) - set(os.listdir(folder)):
            return True
    return False


def _was_lost(path: Path, before: Before, log: GitLog) -> bool:
    """Whether the command removed or changed the file, rather than only opening it."""
    written = log.runs[path][-1].written
    return written is None or written.stamp != before.stamp


def _is_by_other_code(path: Path, repository: GitRepository, log: GitLog) -> bool:
    folder = repository.common
    if path.is_relative_to(repository.own):
        folder = repository.own
    name = str(path.relative_to(folder))
    if not name.startswith(_LOCKED) or path.suffix == ".lock" or name.startswith("index."):
        return False
    # A ref's log is written under the ref's lock, and HEAD's also when its branch moves.
    if name == "logs/HEAD" and path.exists() and path.stat().st_size:
        return False
    return not any(folder / f"{each}.lock" in log.runs for each in (name, name.removeprefix("logs/")))


def _has_all_objects(repository: GitRepository) -> bool:
    everything = ("--all", "--reflog", "--indexed-objects", "--missing=allow-promisor")
    # A ref whose object has gone is only a warning to the walk, and an error to the listing.
    checks = (("for-each-ref",), ("rev-list", "--objects", "--quiet", *everything))
    return all(repository.try_run(*check) is not None for check in checks)


def _put_back(path: Path, before: Before, saved_in: Path) -> None:
    if before.kind in ("absent", "special") or (before.kind == "file" and not before.saved):
        return
    if path.parent.resolve() != path.parent:
        raise OSError(f"{path} is behind a link")
    path.parent.mkdir(parents=True, exist_ok=True)
    if before.kind == "folder":
        if path.is_symlink() or not path.is_dir():
            _remove(path)
            path.mkdir()
    elif before.kind == "link":
        _remove(path)
        path.symlink_to(os.fsdecode(before.target))
        return
    else:
        _remove(path)
        shutil.copyfile(saved_in / before.saved, path)
    if before.stamp:
        path.chmod(stat.S_IMODE(before.stamp[1]))


def _remove(path: Path) -> None:
    """A folder that still holds something stays."""
    if path.is_symlink() or path.is_file():
        path.unlink()
    elif path.is_dir() and not any(path.iterdir()):
        path.rmdir()
