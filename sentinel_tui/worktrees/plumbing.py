"""Runs git for a worktree, with no hook and no filter: either could run what an agent wrote."""

import os
from pathlib import Path

from sentinel_tui.errors import SessionError
from sentinel_tui.repo.git import GitError, run_git


def git(git_folder: Path, *arguments: str, tree: Path | None = None, stdin: bytes = b"") -> str:
    """Gives the output. Raises SessionError."""
    try:
        listed = run_git(git_folder, "config", "-z", "--name-only", "--get-regexp", r"^filter\.", user_config=True)
        filters = {name.rpartition(".")[0] for name in os.fsdecode(listed.stdout).split("\0") if name}
        keys = ("clean=", "smudge=", "process=", "required=false")
        switched_off = [word for name in filters for key in keys for word in ("-c", f"{name}.{key}")]
        done = run_git(git_folder, *switched_off, *arguments, work_tree=tree, user_config=True, stdin=stdin)
    except GitError as error:
        raise SessionError(str(error)) from error
    if done.returncode:
        raise SessionError(f"git {arguments[0]} failed: {done.stderr.decode(errors='replace').strip()}")
    return os.fsdecode(done.stdout).removesuffix("\n")


def git_list(git_folder: Path, tree: Path, command: str, *arguments: str) -> list[str]:
    return [entry for entry in git(git_folder, command, "-z", *arguments, tree=tree).split("\0") if entry]


def submodules(git_folder: Path, tree: Path) -> list[str]:
    entries = git_list(git_folder, tree, "ls-files", "--stage")
    return [entry.partition("\t")[2] for entry in entries if entry.startswith("160000 ")]
