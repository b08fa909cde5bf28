"""Removes a worktree, with its branch and its record."""

import shutil
from contextlib import suppress
from typing import IO

from sentinel_tui.errors import SessionError
from sentinel_tui.repo.files import is_locked, open_locked
from sentinel_tui.workspace.workspace import Workspace
from sentinel_tui.worktrees.leftovers import leftovers_of
from sentinel_tui.worktrees.plumbing import git
from sentinel_tui.worktrees.records import Worktree, record_file, worktree_at


def hold(workspace: Workspace, tree: Worktree) -> IO[str]:
    """Keeps the worktree from being removed until the result is closed."""
    return open_locked(record_file(workspace, tree.name).with_suffix(".lock"), shared=True)


def is_in_use(workspace: Workspace, tree: Worktree) -> bool:
    """Whether a session is open there, in any process."""
    return is_locked(record_file(workspace, tree.name).with_suffix(".lock"))


def remove(workspace: Workspace, tree: Worktree, *, is_confirmed: bool = False) -> None:
    """Raises SessionError if it is in use, or holds anything whose loss has not been confirmed."""
    record = record_file(workspace, tree.name)
    try:
        with open_locked(record.with_suffix(".lock"), wait=False):
            if (tree.git_folder / "locked").exists():
                raise SessionError(f"{tree.root} is locked. `git worktree unlock` unlocks it.")
            if not is_confirmed and (left := leftovers_of(tree)):
                raise SessionError(f"{tree.root} holds {left.describe()}.")
            _delete(tree)
            record.unlink(missing_ok=True)
            record.with_suffix(".lock").unlink()
    except BlockingIOError:
        raise SessionError(f"A session is open in {tree.root}. Close it first.") from None
    except OSError as error:
        raise SessionError(f"Cannot remove {error.filename or tree.root}: {error.strerror or error}.") from error


def leave(workspace: Workspace) -> str:
    """For when a session has closed. If it had a worktree, removes one that was never used, or says what is left."""
    tree = worktree_at(workspace, workspace.root)
    if tree is None or not tree.root.exists() or is_in_use(workspace, tree):
        return ""
    if left := leftovers_of(tree):
        return f"The worktree {tree.root} holds {left.describe()}. To land its work: sentinel merge {tree.name}"
    if not tree.sessions(workspace):
        with suppress(SessionError):
            remove(workspace, tree)
            return ""
    return f"The worktree {tree.root} holds nothing unlanded. To remove it: sentinel worktrees remove {tree.name}"


def _delete(tree: Worktree) -> None:
    if tree.root.exists():
        shutil.rmtree(tree.root)
    elif tree.git_folder.exists() and (tree.git_folder / "gitdir").read_text().strip() != f"{tree.root}/.git":
        raise SessionError(f"{tree.root} has been moved. Remove it with `git worktree remove`.")
    if tree.git_folder.exists():
        shutil.rmtree(tree.git_folder)
    # git keeps a branch that another tree has checked out.
    with suppress(SessionError):
        git(tree.origin / ".git", "branch", "--delete", "--force", tree.branch)
