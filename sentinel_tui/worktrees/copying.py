"""Brings a new worktree the ignored files that it needs to build."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

from sentinel_tui.errors import SessionError
from sentinel_tui.repo.system_programs import system_program
from sentinel_tui.worktrees.leftovers import digest_of
from sentinel_tui.worktrees.plumbing import git_list
from sentinel_tui.worktrees.repointing import repoint

INCLUDE_FILE = ".worktreeinclude"
_PACKAGE_FOLDERS = ("node_modules", "bower_components", "vendor")


def copy_ignored(origin: Path, root: Path) -> dict[str, str]:
    """Clones the dependency folders, copies what `.worktreeinclude` names, and gives the digest of each such file."""
    dot_git = origin / ".git"
    listed = git_list(dot_git, origin, "ls-files", "--others", "--ignored", "--exclude-standard", "--directory")
    ignored = {Path(path) for path in listed}
    cloned: set[Path] = set()
    for folder in sorted({each for path in ignored for each in (path, path.parent)}):
        is_wanted = (origin / folder / "pyvenv.cfg").is_file() or (
            folder in ignored and folder.name in _PACKAGE_FOLDERS
        )
        if is_wanted and (root / folder.parent).is_dir() and _is_free(root / folder):
            _clone(origin / folder, root / folder)
            repoint(root / folder, origin, root)
            cloned.add(folder)
    digests = {}
    for path in _included(origin):
        places = {path, *path.parents}
        if places & ignored and not places & cloned and _is_free(root / path) and _is_copyable(origin / path):
            (root / path).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy2(origin / path, root / path, follow_symlinks=False)
            digests[str(path)] = digest_of(root / path)
    return digests


def _included(origin: Path) -> list[Path]:
    # Without the scripts that husky generates, a commit in the worktree would skip the repository's hooks.
    named = ["--exclude=/.husky/_/"]
    if (origin / INCLUDE_FILE).is_file():
        named.append(f"--exclude-from={origin / INCLUDE_FILE}")
    return [Path(path) for path in git_list(origin / ".git", origin, "ls-files", "--others", "--ignored", *named)]


def _is_copyable(path: Path) -> bool:
    return path.is_symlink() or path.is_file()


def _is_free(path: Path) -> bool:
    """Nothing is there yet, and no committed link leads the copy somewhere else."""
    return not os.path.lexists(path) and path.resolve() == path


def _clone(source: Path, target: Path) -> None:
    """Shares blocks where the file system can. Never hard links, through which a write would reach the origin."""
    cheaply = "--reflink=auto"
    if sys.platform == "darwin":
        cheaply = "-c"
    done = subprocess.run([system_program("cp"), "-a", cheaply, source.resolve(), target], capture_output=True)
    if done.returncode:
        raise SessionError(f"Cannot copy {source}: {done.stderr.decode(errors='replace').strip()}")
