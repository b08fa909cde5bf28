"""Chooses the tree that a session works in, and the environment that it has in a worktree."""

import os
from pathlib import Path

from msgspec.structs import replace

from sentinel_tui.journal.options import Options
from sentinel_tui.workspace.workspace import Workspace
from sentinel_tui.worktrees.records import Worktree, workspace_to_resume

_SEARCH_PATHS = ("PATH", "VIRTUAL_ENV", "PYTHONPATH", "NODE_PATH", "UV_PROJECT_ENVIRONMENT", "PWD")


def workspace_for(origin: Workspace, options: Options, resume: str | None) -> Workspace:
    """Makes a worktree if the options ask for one, which can take seconds. Raises SessionError."""
    if resume is not None:
        return workspace_to_resume(origin, resume)
    if not options.worktree:
        return origin
    from sentinel_tui.worktrees.making import add_worktree

    root = add_worktree(origin).root
    same_folder = root / origin.cwd.relative_to(origin.root)
    if same_folder.is_dir() and same_folder.resolve() == same_folder:
        return Workspace.find(same_folder, origin.environment)
    return Workspace.find(root, origin.environment)


def with_own_environment(workspace: Workspace, tree: Worktree, *, has_own_loopback: bool) -> Workspace:
    """An active virtual environment of the origin's would test the origin's code, so its copy takes its place."""
    environment = {**workspace.environment, "SENTINEL_PORT": str(tree.port)}
    if not has_own_loopback:
        environment["PORT"] = str(tree.port)
    for name in environment.keys() & _SEARCH_PATHS:
        environment[name] = os.pathsep.join(_moved(entry, tree) for entry in environment[name].split(os.pathsep))
    return replace(workspace, environment=environment)


def _moved(entry: str, tree: Worktree) -> str:
    if Path(entry).is_relative_to(tree.origin):
        copy = tree.root / Path(entry).relative_to(tree.origin)
        if copy.exists():
            return str(copy)
    return entry
