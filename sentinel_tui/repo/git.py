"""Runs git so that nothing in the repository can make it start another program, and finds git's folders."""

import os
from collections.abc import Mapping
from contextlib import suppress
from functools import lru_cache
from pathlib import Path
from typing import TYPE_CHECKING

from sentinel_tui.repo.classify import DEPENDENCIES
from sentinel_tui.repo.paths import within

if TYPE_CHECKING:
    from subprocess import CompletedProcess

TIMEOUT_SECONDS = 120
HEAD_FILES = ("HEAD", "logs/HEAD", "reftable/tables.list")
"""One of these changes whenever HEAD or its reflog does."""
_NO_PROGRAMS = ("-c", "core.fsmonitor=", "-c", f"core.hooksPath={os.devnull}")


class GitError(Exception):
    """Git is missing or did not answer. The message names the cause."""


def run_git(
    git_dir: Path | str,
    *arguments: str,
    work_tree: Path | str | None = None,
    user_config: bool = False,
    environment: Mapping[str, str] = os.environ,
    stdin: bytes = b"",
    holding: tuple[int, ...] = (),
    timeout: float = TIMEOUT_SECONDS,
) -> "CompletedProcess[bytes]":
    """Runs git with no hooks, network or inherited `GIT_` variables. The caller checks the exit code.

    `user_config` lets it read the user's and the system's settings. `holding` are descriptors that it keeps open.
    """
    import subprocess  # Most commands never run git, and start sooner without it.

    variables = {name: value for name, value in environment.items() if not name.startswith("GIT_")}
    variables |= {"GIT_OPTIONAL_LOCKS": "0", "GIT_ALLOW_PROTOCOL": "", "LC_ALL": "C"}
    if user_config:
        variables |= {name: value for name, value in environment.items() if name.startswith("GIT_CONFIG_")}
    else:
        variables |= {"GIT_CONFIG_NOSYSTEM": "1", "GIT_CONFIG_GLOBAL": os.devnull}
    command = [git_program(environment.get("PATH", os.defpath)), f"--git-dir={git_dir}"]
    if work_tree:
        command += [f"--work-tree={work_tree}", "-C", str(work_tree)]
    # `git config` runs nothing, and must report the settings as they are.
    if arguments[0] != "config":
        command += _NO_PROGRAMS
    try:
        return subprocess.run(
            [*command, *arguments],
            cwd="/",
            env=variables,
            input=stdin,
            capture_output=True,
            timeout=timeout,
            pass_fds=holding,
        )
    except subprocess.TimeoutExpired as error:
        raise GitError(f"git did not answer within {timeout:.0f} seconds for {git_dir}.") from error


def uses_reftable(git_dir: Path | str) -> bool:
    """Its refs and reflogs are then in no plain files, and its HEAD file names a branch that cannot exist."""
    return os.path.isdir(f"{git_dir}/reftable")


def head_of(git_dir: Path | str) -> str:
    """`ref: refs/heads/NAME` or a commit's id, or '' if there is none to read. Runs git only for a reftable."""
    if uses_reftable(git_dir):
        if branch := run_git(git_dir, "symbolic-ref", "--quiet", "HEAD").stdout:
            return f"ref: {os.fsdecode(branch).strip()}"
        return run_git(git_dir, "rev-parse", "--verify", "--quiet", "HEAD").stdout.decode().strip()
    with suppress(OSError, ValueError):
        if Path(git_dir, "HEAD").is_file():
            return Path(git_dir, "HEAD").read_text("utf-8", "replace").strip()
    return ""


def top_of(folder: Path) -> Path | None:
    """The top of the working tree that holds `folder`, or None outside git."""
    return next((each for each in (folder, *folder.parents) if _is_git_entry(each / ".git")), None)


def _is_git_entry(dot_git: Path) -> bool:
    """git passes over an empty `.git` folder, which other tools leave behind in folders such as /tmp."""
    try:
        return bool(os.listdir(dot_git))
    except OSError:
        return os.path.exists(dot_git)


def own_git_folder(dot_git: Path | str) -> str:
    """Where a `.git` folder, link or file leads. It may not exist."""
    return _pointed_at(str(dot_git), "gitdir:") or os.path.realpath(dot_git)


def git_folders(dot_git: Path | str) -> list[str]:
    """The git folder of a working tree, and last the one that it shares with other worktrees. Empty outside git."""
    own = own_git_folder(dot_git)
    folders = dict.fromkeys((own, _pointed_at(f"{own}/commondir") or own))
    return [folder for folder in folders if os.path.isfile(f"{folder}/HEAD")]


def _pointed_at(file: str, prefix: str = "") -> str | None:
    if not os.path.isfile(file):
        return None
    try:
        target = os.fsdecode(Path(file).read_bytes()).removeprefix(prefix).strip()
        return os.path.realpath(os.path.join(os.path.dirname(file), target))
    except (OSError, ValueError):
        return None


@lru_cache(8)
def git_program(search_path: str) -> str:
    """The first git on PATH that no contained command can have put there."""
    writable = [os.environ.get("TMPDIR") or "/tmp", os.path.expanduser("~/.cache")]
    top = top_of(Path.cwd())
    if top and top not in (Path.home(), Path("/")):
        writable.append(str(top))
    for folder in search_path.split(os.pathsep):
        program = os.path.join(folder, "git")
        if not os.path.isabs(folder) or not DEPENDENCIES.isdisjoint(folder.split("/")):
            continue
        if any(within(os.path.realpath(program), os.path.realpath(each)) for each in writable):
            continue
        if os.path.isfile(program) and os.access(program, os.X_OK):
            return program
    raise GitError("Checkpoints need git, which is not on PATH. Install it.")
