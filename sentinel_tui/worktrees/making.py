"""Makes a worktree and a branch for a session."""

import os
from pathlib import Path
from secrets import token_hex
from time import time

from msgspec.structs import replace

from sentinel_tui.errors import SessionError
from sentinel_tui.repo.files import open_locked
from sentinel_tui.repo.git import GitError, own_git_folder, run_git
from sentinel_tui.workspace.workspace import Workspace
from sentinel_tui.worktrees.copying import copy_ignored
from sentinel_tui.worktrees.filling import fill_large_files, fill_submodules
from sentinel_tui.worktrees.plumbing import git
from sentinel_tui.worktrees.records import Worktree, record_file, worktrees_of
from sentinel_tui.worktrees.removal import hold, remove

PORTS = range(20_000, 30_000, 10)


def add_worktree(origin: Workspace) -> Worktree:
    """Checks out the latest commit beside the repository, and copies what it needs to build. Raises SessionError."""
    origin.prepare()
    lock_file = record_file(origin, "any").with_name("making.lock")
    lock_file.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
    with open_locked(lock_file):
        tree = _register(origin)
    try:
        with hold(origin, tree):
            git(tree.git_folder, "read-tree", "--reset", "-u", "--no-recurse-submodules", "HEAD", tree=tree.root)
            fill_large_files(tree, origin.environment.get("PATH", os.defpath))
            filled = fill_submodules(tree.git_folder, tree.root, origin.root)
            tree = replace(tree, copied=filled | copy_ignored(origin.root, tree.root))
            tree.save(origin)
    except BaseException as error:
        remove(origin, tree, is_confirmed=True)
        if isinstance(error, OSError):
            raise SessionError(f"Cannot fill the worktree {tree.root}: {error}.") from error
        raise
    return tree


def _register(origin: Workspace) -> Worktree:
    """Adds the worktree with no files in it yet."""
    dot_git = origin.root / ".git"
    try:
        start = run_git(dot_git, "rev-parse", "--verify", "HEAD^{commit}").stdout.decode().strip()
    except GitError as error:
        raise SessionError(str(error)) from error
    if not start:
        raise SessionError("A git worktree needs a repository with a commit. Commit something first.")
    name = token_hex(3)
    root, branch = origin.repository.parent / f"{origin.repository.name}-{name}", f"sentinel/{name}"
    taken = {each.port for each in worktrees_of(origin)}
    git(dot_git, "worktree", "add", "--quiet", "--no-checkout", "-b", branch, str(root), start)
    tree = Worktree(
        name=name,
        root=root,
        branch=branch,
        git_folder=Path(own_git_folder(root / ".git")),
        origin=origin.root,
        origin_branch=git(dot_git, "branch", "--show-current"),
        start=start,
        made=time(),
        port=next((port for port in PORTS if port not in taken), 0),
    )
    tree.save(origin)
    return tree
