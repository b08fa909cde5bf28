"""Reads what commits and the index hold, by path and by the id of each file's content."""

import hashlib
import os
import re
from collections.abc import Collection, Iterable
from pathlib import Path
from typing import NamedTuple

from sentinel_tui.checkpoints.git_repository import GitRepository, as_input
from sentinel_tui.repo.blob_ids import blob_ids

ABSENT = ""
"""Stands for the id of a file that is not there."""
_MAX_PATHSPECS = 200
_RAW = ("-r", "-z", "--raw", "--root", "--no-abbrev", "--no-renames", "--ignore-submodules=none")
_ROW = re.compile(r"([0-9a-f]{40,64})\0|:\d+ \d+ (\w+) (\w+) \w+\0([^\0]*)\0")


class Version(NamedTuple):
    """What one commit did to one path, against its first parent."""

    commit: str
    path: str
    old: str
    new: str


def versions_in(repository: GitRepository, commits: Iterable[str], paths: Collection[str] = ()) -> list[Version]:
    """In the order of the commits. With `paths`, others may be left out."""
    commits = list(commits)
    if not commits:
        return []
    listing = repository.run("rev-list", "--no-walk=unsorted", "--parents", "--stdin", stdin=as_input(commits))
    pairs = as_input(" ".join(line.split()[:2]) for line in listing.splitlines())
    printed = repository.run("diff-tree", "--stdin", *_RAW, "--", *_pathspecs(paths), stdin=pairs)
    versions, commit = [], ""
    for row in _ROW.finditer(printed):
        if row[1]:
            commit = row[1]
        else:
            versions.append(Version(commit, row[4], _id(row[2]), _id(row[3])))
    return versions


def versions_of(
    repository: GitRepository, paths: Collection[str], tips: Iterable[str], without: Iterable[str] = ()
) -> set[tuple[str, str]]:
    """Each path with each id that the commits gave it, of those that `tips` reach and `without` do not."""
    revisions = as_input([*tips, *(f"^{id}" for id in without)])
    walk = ("rev-list", "--ignore-missing", "--full-history", "--max-count=1000", "--stdin")
    commits = repository.run(*walk, "--", *_pathspecs(paths), stdin=revisions).split()
    return {(each.path, each.new) for each in versions_in(repository, commits, paths)}


def files_in(repository: GitRepository, commit: str) -> dict[str, str]:
    """The id of each file of a commit. Empty where there is no such commit."""
    listing = repository.try_run("ls-tree", "-r", "-z", "--full-tree", commit) or ""
    rows = (row.partition("\t") for row in listing.split("\0")[:-1])
    return {path: fields.split()[2] for fields, _, path in rows}


def staged_files(repository: GitRepository) -> dict[str, str]:
    rows = (row.partition("\t") for row in repository.index_rows())
    return {path: fields.split()[2] for fields, _, path in rows}


def ids_on_disk(path: Path) -> set[str]:
    """The ids that git may give the file: as it is, with Unix line ends, or as a git-lfs pointer."""
    if path.is_symlink():
        contents = [os.fsencode(os.readlink(path))]
    elif path.is_file() and os.access(path, os.R_OK):
        content = path.read_bytes()
        digest = hashlib.sha256(content).hexdigest()
        pointer = f"version https://git-lfs.github.com/spec/v1\noid sha256:{digest}\nsize {len(content)}\n"
        contents = [content, content.replace(b"\r\n", b"\n"), pointer.encode()]
    elif (path / ".git").exists():
        return set((GitRepository.at(path / ".git").try_run("rev-parse", "HEAD") or "").split())
    else:
        return {ABSENT}
    return set().union(*map(blob_ids, contents))


def text_of(repository: GitRepository, id: str) -> str:
    if id == ABSENT:
        return ""
    return repository.try_run("cat-file", "blob", id) or ""


def _id(printed: str) -> str:
    if printed.strip("0"):
        return printed
    return ABSENT


def _pathspecs(paths: Collection[str]) -> list[str]:
    if len(paths) > _MAX_PATHSPECS:
        return []
    return [f":(literal){path}" for path in paths]
