"""Runs git for a worktree, with no hook and no filter: either could run what an agent wrote."""

import os
import re
from collections.abc import Iterable, Iterator
from pathlib import Path

from sentinel_tui.errors import SessionError
from sentinel_tui.repo.git import GitError, run_git
from sentinel_tui.repo.system_programs import system_program


def git(git_folder: Path, *arguments: str, tree: Path | None = None, stdin: bytes = b"") -> str:
    """Gives the output. Raises SessionError."""
    try:
        listed = run_git(git_folder, "config", "-z", "--name-only", "--get-regexp", r"^filter\.", user_config=True)
        switched_off = without_programs(os.fsdecode(listed.stdout).split("\0"))
        done = run_git(git_folder, *switched_off, *arguments, work_tree=tree, user_config=True, stdin=stdin)
    except GitError as error:
        raise SessionError(str(error)) from error
    if done.returncode:
        raise SessionError(f"git {arguments[0]} failed: {done.stderr.decode(errors='replace').strip()}")
    return os.fsdecode(done.stdout).removesuffix("\n")


def without_programs(settings: Iterable[str]) -> Iterator[str]:
    """Options that switch off each filter, and have each merge driver take the incoming file, so that it is listed."""
    for name in settings:
        if re.fullmatch(r"filter\..*\.(clean|smudge|process|required)", name):
            value = ""
        elif re.fullmatch(r"merge\..*\.driver", name):
            value = f"{system_program('cp')} %B %A"
        else:
            continue
        if "=" in name:
            raise SessionError(f"Git's setting {name} cannot be switched off, since its name holds `=`. Rename it.")
        yield from ("-c", f"{name}={value}")


def git_list(git_folder: Path, tree: Path, command: str, *arguments: str) -> list[str]:
    return [entry for entry in git(git_folder, command, "-z", *arguments, tree=tree).split("\0") if entry]


def submodules(git_folder: Path, tree: Path) -> list[str]:
    entries = git_list(git_folder, tree, "ls-files", "--stage")
    return [entry.partition("\t")[2] for entry in entries if entry.startswith("160000 ")]
