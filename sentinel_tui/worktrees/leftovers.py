"""What would be lost if a worktree were removed."""

import hashlib
import os
from contextlib import suppress
from itertools import pairwise
from pathlib import Path

from msgspec import Struct

from sentinel_tui.clipping import name_some
from sentinel_tui.errors import SessionError
from sentinel_tui.repo.build_output import folder_kind, is_compiled, is_kept_in_build, not_built
from sentinel_tui.repo.classify import TOOL_FOLDERS
from sentinel_tui.worktrees.plumbing import git, git_list, submodules
from sentinel_tui.worktrees.records import Worktree

MAX_NAMED = 3


class Leftovers(Struct, frozen=True):
    """What only the worktree holds."""

    commits: int = 0
    """Those on no other branch."""
    uncommitted: tuple[str, ...] = ()
    ignored: tuple[str, ...] = ()
    """Ignored files that are new or changed, apart from dependencies, caches and build output."""
    doubt: str = ""
    """Why git could not tell."""

    def __bool__(self) -> bool:
        return bool(self.commits or self.uncommitted or self.ignored or self.doubt)

    def describe(self) -> str:
        parts = []
        if self.commits:
            parts.append(f"{self.commits} unlanded commit{'s' * (self.commits > 1)}")
        if self.uncommitted:
            parts.append(f"uncommitted work in {name_some(self.uncommitted, MAX_NAMED)}")
        if self.ignored:
            parts.append(f"ignored data in {name_some(self.ignored, MAX_NAMED)}")
        if self.doubt:
            parts.append(f"files that could not be checked ({self.doubt})")
        return "; ".join(parts) or "nothing unlanded"


def leftovers_of(tree: Worktree) -> Leftovers:
    try:
        commits = _unlanded_commits(tree)
        if not tree.root.exists():
            return Leftovers(commits)
        return Leftovers(commits, _uncommitted(tree), _ignored_data(tree))
    except (SessionError, OSError) as error:
        return Leftovers(doubt=str(error))


def size_of(tree: Worktree) -> int:
    """In bytes. Blocks that a clone shares with the origin count too."""
    total = 0
    for folder, _, names in os.walk(tree.root):
        for name in names:
            with suppress(OSError):
                total += os.lstat(f"{folder}/{name}").st_blocks * 512
    return total


def digest_of(path: Path) -> str:
    if path.is_symlink():
        return f"link to {path.readlink()}"
    if not path.is_file():
        return ""
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def submodule_digest(folder: Path) -> str:
    """Changes with any file, commit or ref there. The index is left out, since `git status` rewrites it."""
    digest = hashlib.sha256()
    for path in sorted(folder.rglob("*")):
        if path.parts[-2:] != (".git", "index"):
            digest.update(os.fsencode(f"{path}\0{path.lstat().st_mode}\0{digest_of(path)}\0"))
    return digest.hexdigest()


def _unlanded_commits(tree: Worktree) -> int:
    folder, tips = tree.origin / ".git", [f"--branches={tree.branch[:-1]}[{tree.branch[-1]}]"]
    if tree.git_folder.exists():
        # Commits made on a detached HEAD are in the worktree's own reflog alone.
        moves = git(tree.git_folder, "log", "--no-show-signature", "--walk-reflogs", "--format=%H %gs", "HEAD")
        lines = moves.splitlines()
        tips += [older.split()[0] for newer, older in pairwise(lines) if " checkout: " in newer]
        tips.append(git(tree.git_folder, "rev-parse", "HEAD"))
    elsewhere = (tree.start, "HEAD", f"--exclude={tree.branch}", "--branches")
    return int(git(folder, "rev-list", "--count", *tips, "--not", *elsewhere))


def _uncommitted(tree: Worktree) -> tuple[str, ...]:
    # git would look into a submodule with the submodule's own settings, so its content is compared instead.
    options = ("--porcelain", "--no-renames", "--untracked-files=all", "--ignore-submodules=all")
    paths = [entry[3:] for entry in git_list(tree.git_folder, tree.root, "status", *options)]
    filled = [path for path in submodules(tree.git_folder, tree.root) if any((tree.root / path).glob("*"))]
    paths += [path for path in filled if tree.copied.get(path) != submodule_digest(tree.root / path)]
    return tuple(paths)


def _ignored_data(tree: Worktree) -> tuple[str, ...]:
    ignored = ("--others", "--ignored", "--exclude-standard")
    skipped = [f":(exclude,glob)**/{name}/**" for name in TOOL_FOLDERS]
    paths = git_list(tree.git_folder, tree.root, "ls-files", *ignored, "--", *skipped)
    changed = []
    by_top_folder: dict[str, list[str]] = {}
    for path in paths:
        file = str(tree.root / path)
        kind = folder_kind(os.path.dirname(file), str(tree.root))
        if kind == "ambiguous":
            by_top_folder.setdefault(path.partition("/")[0], []).append(file)
        elif (kind != "built" and not is_compiled(file)) or is_kept_in_build(file, str(tree.root)):
            changed.append(path)
    for files in by_top_folder.values():
        changed += [os.path.relpath(file, tree.root) for file in not_built(files)]
    return tuple(path for path in sorted(changed) if tree.copied.get(path) != digest_of(tree.root / path))
