"""Keeps a command from changing what git runs outside the sandbox."""

import os
import re
from collections.abc import Collection, Iterable, Iterator
from contextlib import suppress
from pathlib import Path
from uuid import uuid4

from sentinel_tui.repo.git import git_folders
from sentinel_tui.repo.lazy_re import lazy
from sentinel_tui.repo.paths import within
from sentinel_tui.sandbox.mount_table import MountTable
from sentinel_tui.sandbox.paused_git import disarm_paused

_CONTROL_FILES = ("hooks", "config", "config.worktree", "commondir", "gitdir")
"""What, in a git folder, decides which programs git runs."""
_CONTROL_FILE = lazy(
    rf"((?:/modules/.+?)?(?:/worktrees/[^/]+)?/(?:{'|'.join(map(re.escape, _CONTROL_FILES))}))(?:\.lock)?(?:/.*)?"
)
_OBJECT_FILE = lazy(r"(?:/modules/.+)?/objects/(?:[0-9a-f]{2}/[0-9a-f]{38,62}|pack/pack-\w+\.(?:pack|idx))")
_STATE_FILE = lazy(r"/(HEAD|index|packed-refs|tables\.list|refs/.+)$")

# All that `git init`, `git clone` and naming an author write. None of it names a program.
_PLAIN_SETTING = lazy(
    r"""\s*(\[(core|user|init|extensions|lfs|submodule|(remote|branch|submodule) "[\w./@+-]+")\]|[#;][^\\]*"""
    r"|(repositoryformatversion|filemode|bare|logallrefupdates|ignorecase|precomposeunicode|symlinks|name|email"
    r"|defaultbranch|objectformat|refstorage|fetch|remote|merge|tagopt|active|promisor|partialclonefilter"
    r"|worktreeconfig|sparsecheckout|sparsecheckoutcone)\s*=[^\\]*|url\s*=(?!.*::)[^\\]*)?\s*",
    re.IGNORECASE,
)


def with_submodules(folder: str) -> Iterator[str]:
    yield folder
    for current, below, files in os.walk(f"{folder}/modules"):
        if "HEAD" in files:
            below.clear()
            yield from with_submodules(current)


def control_file(path: str, git_folder: str) -> str:
    """The settings file or hooks folder that a path inside `git_folder` belongs to, or ''. No grant opens these."""
    found = _CONTROL_FILE.fullmatch(path.removeprefix(git_folder))
    if not found:
        return ""
    return git_folder + found[1]


def overwrites_object(path: str, git_folder: str) -> bool:
    """Whether changing this path would alter a stored object. git only ever adds and removes those."""
    return bool(_OBJECT_FILE.fullmatch(path.removeprefix(git_folder))) and os.path.isfile(path)


def is_in_git_folder(path: str, git_folders: Collection[str]) -> bool:
    """Whether it lies in one of `git_folders` or in any `.git`."""
    return "/.git/" in path or any(within(path, folder) for folder in git_folders)


def holds_git_state(path: str, git_folders: Collection[str]) -> bool:
    """Whether it is a ref, the index or the stash's list, in one of `git_folders` or in any `.git`."""
    return bool(_STATE_FILE.search(path)) and not path.endswith(".lock") and is_in_git_folder(path, git_folders)


def has_hooks(folder: str) -> bool:
    return any(hook.suffix != ".sample" for hook in Path(folder).glob("hooks/*"))


def disarm(dot_git: str, root: str, template: str) -> list[str]:
    """Sets aside whatever would make git run a program in a repository that a command made. Returns warnings."""
    suspects = []
    for folder in (each for each in git_folders(dot_git) if each.startswith(f"{root}/")):
        suspects += [str(hook) for hook in Path(folder).glob("hooks/*") if hook.suffix != ".sample"]
        for config in (Path(folder, "config"), Path(folder, "config.worktree")):
            with suppress(OSError):
                lines = []
                if config.is_file():
                    lines = config.read_text(errors="replace").split("\n")
                if not all(map(_PLAIN_SETTING.fullmatch, lines)):
                    suspects.append(str(config))
    if dot_git != f"{root}/.git":
        # A new `.git` file may lead to the tree's own repository.
        suspects = [path for path in suspects if not path.startswith(f"{root}/.git/")]
    warnings = [warning for path in suspects if not _is_from_template(path, template) for warning in _set_aside(path)]
    if os.path.isdir(dot_git) and not os.path.islink(dot_git):
        warnings += disarm_paused([dot_git], earlier=())
    return warnings


def _is_from_template(path: str, template: str) -> bool:
    """Whether it is a copy of a hook that the person has git put in each new repository."""
    hook, original = Path(path), Path(template, "hooks", os.path.basename(path))
    if not template or hook.parent.name != "hooks" or hook.resolve() not in (hook, original.resolve()):
        return False
    with suppress(OSError):
        return hook.is_file() and hook.read_bytes() == original.read_bytes()
    return False


def _set_aside(path: str) -> list[str]:
    aside = f"{path}.blocked-{uuid4().hex[:6]}"
    with suppress(OSError):
        os.chmod(os.path.dirname(path), os.stat(os.path.dirname(path)).st_mode | 0o700)
        os.rename(path, aside)
        return [f"A command wrote {path}, which can make git run programs. It is now {aside}."]
    return []


class GitGuard:
    """What exists is made read-only. No mount can forbid a new name, so one that appears is set aside."""

    def __init__(self) -> None:
        self._unguarded: dict[str, str | None] = {}
        self._known: set[str] = set()

    def guard(self, mounts: MountTable, folders: Iterable[str], traced: Collection[str] = ()) -> None:
        """The tracer guards the `traced` folders of worktrees."""
        # One that a command has disguised, say by moving its HEAD, is still a git folder.
        self._known.update(folders)
        for folder in sorted(self._known):
            if mounts.access(folder) != "write":
                continue
            if not os.access(folder, os.R_OK | os.X_OK):
                mounts.protect(folder)
                continue
            if not os.path.exists(f"{folder}/commondir"):
                with suppress(OSError):
                    os.mkdir(f"{folder}/hooks")
            for other in Path(folder).glob("worktrees/*"):
                if str(other) not in self._known and str(other) not in traced:
                    mounts.protect(str(other))
            for path in (f"{folder}/{name}" for name in _CONTROL_FILES):
                mounts.protect(os.path.realpath(path))
                if os.path.islink(path) or not os.path.exists(path):
                    self._unguarded.setdefault(path, _link(path))
            for hook in Path(folder).glob("hooks/*"):
                if hook.is_symlink():
                    mounts.protect(os.path.realpath(hook))

    def forget(self, removed: Collection[str]) -> None:
        """For folders that a person agreed to remove."""
        self._known = {folder for folder in self._known if not any(within(folder, top) for top in removed)}

    def sweep(self, *, is_idle: bool = False) -> list[str]:
        """Returns a warning for each. Between commands the person may be at work, so only `commondir` is watched."""
        warnings = []
        for path, link in list(self._unguarded.items()):
            if is_idle and not path.endswith("/commondir"):
                del self._unguarded[path]
            elif _has_changed(path, link):
                warnings += _set_aside(path)
                if link:
                    with suppress(OSError):
                        os.symlink(link, path)
        return warnings


def _has_changed(path: str, link: str | None) -> bool:
    """`link` is where the path led before, or None if it did not exist."""
    if link:
        return _link(path) != link
    return os.path.lexists(path)


def _link(path: str) -> str | None:
    if not os.path.islink(path):
        return None
    return os.readlink(path)
