"""Tells a `.env` file that is a test's data from one in which the person has put something of their own.

It is test data if git tracks it and has stored this very text. An agent's edit is stored for that reason.
"""

import os
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

from sentinel_tui.repo.blob_ids import blob_ids
from sentinel_tui.repo.classify import is_env_fixture
from sentinel_tui.repo.git import GitError, run_git, top_of
from sentinel_tui.repo.git_index import index_of


def is_stored_fixture(path: str, content: bytes) -> bool:
    top = _tree_that_tracks(path)
    if top is None:
        return False
    ids = blob_ids(content) | blob_ids(content.replace(b"\r\n", b"\n"))
    if index_of(str(top)).objects.get(os.path.relpath(path, top)) in ids:
        return True
    with suppress(GitError):
        return b" blob " in run_git(top / ".git", "cat-file", "--batch-check", stdin="\n".join(ids).encode()).stdout
    return False


def store_fixtures(paths: Iterable[str]) -> None:
    """For the absolute paths that an agent has written. It changes no ref, and not the index."""
    for path in paths:
        top = _tree_that_tracks(path)
        if top and os.path.isfile(path) and not os.path.islink(path):
            with suppress(GitError):
                run_git(top / ".git", "hash-object", "-w", "--no-filters", "--", path)


def _tree_that_tracks(path: str) -> Path | None:
    """The fixtures' folder must lie inside the repository, and not above it."""
    top = top_of(Path(path).parent)
    if top is None:
        return None
    name = os.path.relpath(path, top)
    return top if is_env_fixture(name) and index_of(str(top)).tracks(name) else None
