"""Fills a new worktree's submodules and Git LFS files from the origin's own copies, with no network."""

import os
import re
import shlex
import shutil
from contextlib import suppress
from pathlib import Path

from sentinel_tui.errors import SessionError
from sentinel_tui.repo.git import git_program, own_git_folder
from sentinel_tui.worktrees.leftovers import digest_of, submodule_digest
from sentinel_tui.worktrees.plumbing import git, git_list, submodules
from sentinel_tui.worktrees.records import Worktree

MAX_POINTER_BYTES = 1024
PATHS_PER_COMMAND = 500
_OBJECT_ID = re.compile(rb"^oid sha256:([0-9a-f]{64})$", re.MULTILINE)


def fill_submodules(git_folder: Path, root: Path, origin: Path) -> dict[str, str]:
    """Gives the digest of each that was filled. One whose commit the origin lacks stays empty."""
    filled = {}
    for path in submodules(git_folder, root):
        source, target = origin / path, root / path
        if source.resolve() != source or not (source / ".git").exists():
            continue
        try:
            _check_out(source, target, git(git_folder, "rev-parse", f"HEAD:{path}"))
        except SessionError:
            shutil.rmtree(target)
            target.mkdir()
        else:
            filled[path] = submodule_digest(target)
    return filled


def fill_large_files(tree: Worktree, search_path: str) -> None:
    """A file whose content the origin lacks stays a pointer."""
    paths = git_list(tree.git_folder, tree.root, "ls-files", "--", ":(attr:filter=lfs)")
    # Only a git-lfs that is installed with git is run, since an agent may have written to other folders on PATH.
    trusted = os.pathsep.join([os.path.dirname(git_program(search_path)), "/usr/local/bin", os.defpath])
    if not paths or not shutil.which("git-lfs", path=trusted):
        return
    common = git(tree.git_folder, "rev-parse", "--path-format=absolute", "--git-common-dir")
    filled = [path for path in paths if _replace_pointer(tree.root / path, Path(common, "lfs/objects"))]
    # The index must learn the new sizes, or git would call the files modified.
    process = f"filter.lfs.process=PATH={shlex.quote(trusted)} git-lfs filter-process"
    for start in range(0, len(filled), PATHS_PER_COMMAND):
        some = filled[start : start + PATHS_PER_COMMAND]
        git(tree.git_folder, "-c", process, "-c", "filter.lfs.required", "update-index", "--", *some, tree=tree.root)


def _check_out(source: Path, target: Path, commit: str) -> None:
    folder = target / ".git"
    git(folder, "init", "--quiet", "--template=", tree=target)
    pack = str(folder / "objects/pack/pack")
    git(source / ".git", "pack-objects", "--quiet", "--revs", pack, stdin=f"{commit}\n".encode())
    with suppress(FileNotFoundError):
        shutil.copyfile(Path(own_git_folder(source / ".git"), "shallow"), folder / "shallow")
    git(folder, "update-ref", "--no-deref", "HEAD", commit)
    git(folder, "read-tree", "--reset", "-u", "--no-recurse-submodules", "HEAD", tree=target)
    with suppress(SessionError):
        git(folder, "remote", "add", "--", "origin", git(source / ".git", "config", "remote.origin.url"))
    fill_submodules(folder, target, source)


def _replace_pointer(file: Path, store: Path) -> bool:
    if file.is_symlink() or not file.is_file() or file.stat().st_size > MAX_POINTER_BYTES:
        return False
    found = _OBJECT_ID.search(file.read_bytes())
    if not found:
        return False
    name = found[1].decode()
    content = store / name[:2] / name[2:4] / name
    if digest_of(content) != name:
        return False
    shutil.copyfile(content, file)
    # git reads a file again if it is as new as the index, and Sentinel's own git has no filter to read it with.
    earlier = file.stat().st_mtime - 2
    os.utime(file, (earlier, earlier))
    return True
