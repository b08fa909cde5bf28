"""Whether a file on disk holds secrets, by its name, its content and what git tracks."""

import os

from sentinel_tui.repo.classify import SNIFFED_BYTES, holds_secret, is_env_fixture, is_secret_name, is_secret_place
from sentinel_tui.repo.env_fixtures import is_stored_fixture
from sentinel_tui.repo.git_index import index_of


def is_secret(path: str) -> bool:
    """Whether the file at this absolute path holds secrets, or would if it were written."""
    if is_secret_place(path):
        return True
    by_name = is_secret_name(path)
    # A virtual environment is often called `.env`, and a package `credentials`.
    if by_name is False or os.path.isdir(path):
        return False
    if by_name or not os.path.isfile(path) or not os.access(path, os.R_OK):
        return True
    with open(path, "rb") as file:
        content = file.read(SNIFFED_BYTES)
    return holds_secret(path, content) or (is_env_fixture(path) and not is_stored_fixture(path, content))


def tracked_secrets(top: str) -> list[str]:
    """The absolute paths of the tracked secret files that are in the tree now."""
    return [path for path in index_of(top).named_like_secrets if os.path.lexists(path) and is_secret(path)]
