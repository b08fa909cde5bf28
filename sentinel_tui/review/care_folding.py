"""The files that a review folds, since a program wrote them. A change cannot fold a file by calling it generated."""

import os
from collections.abc import Sequence
from pathlib import Path

from sentinel_tui.checkpoints.hunks import ChangedFile
from sentinel_tui.repo.classify import CACHES, PACKAGE_FOLDERS
from sentinel_tui.repo.git import GitError, git_folders, run_git
from sentinel_tui.repo.lazy_re import lazy
from sentinel_tui.repo.lock_files import MANIFEST_OF
from sentinel_tui.review.care_types import Versions

LOCK_FILE = "lock file"
GENERATED = "generated"
HEADER_LENGTH = 600

_GENERATED_NAME = lazy(
    r"(\.min\.(js|css)|\.([cm]?js|css|ts)\.map|_pb2(_grpc)?\.pyi?|\.pb\.(go|cc|h)|\.(g|freezed)\.dart|\.Designer\.cs)$"
)
_GENERATED_HEADER = lazy(r"(?im)^\W{1,8}(@generated\b|.{0,100}generated\b.{0,200}\bdo not (edit|modify))")
_WRITTEN_BY_TOOLS = CACHES | PACKAGE_FOLDERS


def is_attributes_file(path: str) -> bool:
    return path.rpartition("/")[2].lower() == ".gitattributes"


def by_name(files: Sequence[ChangedFile], root: Path) -> dict[str, str]:
    """Why each is folded, by path."""
    folded = {}
    for file in files:
        *folders, name = file.in_its_tree(file.path).split("/")
        if name in MANIFEST_OF or name.endswith(".lock"):
            folded[file.path] = LOCK_FILE
        elif _GENERATED_NAME.search(name) or not _WRITTEN_BY_TOOLS.isdisjoint(folders):
            folded[file.path] = GENERATED
    if any(is_attributes_file(file.path) for file in files):
        return folded
    for path, value in _attributes([file.path for file in files if not file.worktree], root):
        if value in ("set", "true"):
            folded.setdefault(path, GENERATED)
        elif value in ("unset", "false"):
            folded.pop(path, None)
    return folded


def by_header(versions: Sequence[Versions]) -> dict[str, str]:
    """Those that say at their top that they are generated, and said so before."""
    return {each.file.path: GENERATED for each in versions if _has_header(each.before) and _has_header(each.after)}


def _has_header(text: str) -> bool:
    return _GENERATED_HEADER.search(text[:HEADER_LENGTH]) is not None


def _attributes(paths: Sequence[str], root: Path) -> list[tuple[str, str]]:
    """Each path with its `linguist-generated`. Where git cannot tell, there are none, and more files are shown."""
    folders = git_folders(root / ".git")
    if not (folders and paths):
        return []
    stdin = b"".join(os.fsencode(path) + b"\0" for path in paths)
    try:
        done = run_git(folders[0], "check-attr", "-z", "--stdin", "linguist-generated", work_tree=root, stdin=stdin)
    except GitError:
        return []
    fields = os.fsdecode(done.stdout).split("\0")
    return list(zip(fields[0::3], fields[2::3], strict=False))
