"""Keeps an agent's commands from doing what only the person may."""

from sentinel_tui.errors import SessionError
from sentinel_tui.repo.environment import COMMAND_MARK
from sentinel_tui.workspace.workspace import Workspace


def require_person(workspace: Workspace, to: str) -> None:
    """`to` says what is being done, as in "land a worktree"."""
    if COMMAND_MARK in workspace.environment:
        raise SessionError(f"Only a person can {to}, and this command was started by an agent.")
