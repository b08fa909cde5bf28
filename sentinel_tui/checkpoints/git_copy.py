"""Copies of the few files that hold a repository's state. git reads a copy as it does the repository itself."""

import os
import shutil
from collections.abc import Iterable, Iterator
from contextlib import suppress
from pathlib import Path

from sentinel_tui.checkpoints.git_repository import OPERATION_FILES, OPERATION_REFS, GitRepository, plain_files

_OWN = ("HEAD", "index", "refs", "reftable", *OPERATION_REFS, *OPERATION_FILES)
_COMMON = ("HEAD", "config", "shallow", "packed-refs", "refs", "reftable", "logs/refs/stash")
_SHARED_INDEX = "sharedindex."


def copy_in(folder: Path, *, is_linked: bool) -> GitRepository:
    """Where the git folders of a copy in `folder` lie."""
    if is_linked:
        return GitRepository(folder / "own", folder / "common")
    return GitRepository(folder / "common", folder / "common")


def copy_state(source: GitRepository, folder: Path, objects: Iterable[Path]) -> GitRepository:
    """Runs no git. The copy finds its objects in the folders `objects`."""
    copy = copy_in(folder, is_linked=source.own != source.common)
    for name in ("refs", "objects/info"):
        (copy.common / name).mkdir(parents=True)
    (copy.common / "objects/info/alternates").write_bytes(b"".join(bytes(each) + b"\n" for each in objects))
    if copy.own != copy.common:
        copy.own.mkdir()
        (copy.own / "commondir").write_text("../common\n")
    for path in state_files(source):
        target = place_in(copy, source, path)
        if target:
            put_file(path, target)
    return copy


def state_files(repository: GitRepository) -> Iterator[Path]:
    tops = {repository.own / name for name in _OWN} | {repository.common / name for name in _COMMON}
    for top in (*tops, *repository.own.glob(f"{_SHARED_INDEX}*")):
        yield from (path for path in plain_files(top) if path.suffix != ".lock")


def place_in(copy: GitRepository, source: GitRepository, path: Path) -> Path | None:
    """Where the copy keeps this path of the repository. None if the path holds none of git's state."""
    for source_folder, copy_folder, names in ((source.own, copy.own, _OWN), (source.common, copy.common, _COMMON)):
        if path.is_relative_to(source_folder) and path.suffix != ".lock":
            name = str(path.relative_to(source_folder))
            if name.startswith(_SHARED_INDEX) or any(name == top or name.startswith(f"{top}/") for top in names):
                return copy_folder / name
    return None


def put_file(source: Path, target: Path) -> None:
    """Passes over a source that has just gone, since git may be at work."""
    if target.is_dir():
        shutil.rmtree(target)
    for parent in target.parents:
        if parent.is_dir():
            break
        parent.unlink(missing_ok=True)  # the branch `a` makes way for `a/b`
    target.parent.mkdir(parents=True, exist_ok=True)
    with suppress(FileNotFoundError):
        shutil.copyfile(source, target)


def link_objects(source: Path, links: Path, *, may_drop: bool) -> None:
    """Keeps a hard link in `links` to each object file, which costs no space and outlasts the file's removal.

    With `may_drop`, the links to files that have gone are removed. A folder that has not changed is not read.
    """
    links.mkdir(parents=True, exist_ok=True)
    if links.stat().st_dev != source.stat().st_dev:
        return
    folders = {entry.name: entry.stat().st_mtime_ns for entry in os.scandir(source) if entry.is_dir()}
    if may_drop:
        for name in set(os.listdir(links)) - folders.keys():
            shutil.rmtree(links / name)
    for name, changed_at in folders.items():
        linked = f"{links}/{name}"
        if name == "info" or _changed_at(linked) == changed_at:
            continue
        os.makedirs(linked, exist_ok=True)
        with suppress(FileNotFoundError):
            present, known = set(os.listdir(source / name)), set(os.listdir(linked))
            for file in present - known:
                with suppress(OSError):  # another user's file cannot be linked
                    os.link(source / name / file, f"{linked}/{file}", follow_symlinks=False)
            if may_drop:
                for file in known - present:
                    os.unlink(f"{linked}/{file}")
            if may_drop or known <= present:
                os.utime(linked, ns=(changed_at, changed_at))


def _changed_at(path: str) -> int | None:
    try:
        return os.stat(path).st_mtime_ns
    except FileNotFoundError:
        return None
