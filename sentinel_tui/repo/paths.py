"""The folders that decide what a path means, and how paths are compared."""

import os
from collections.abc import Collection, Iterator
from unicodedata import normalize

from msgspec import Struct, structs

from sentinel_tui.repo.lazy_re import lazy

# Installed packages, agents' skills and other systems' scratch space: nobody wants a question for each part of these.
_STORES = lazy(
    r"(~/(go/pkg/mod|\.cargo/(registry|git)|\.rustup|\.nuget/packages|\.m2/repository|\.gradle/caches|\.nvm|\.pyenv"
    r"|\.local/share/(mise|uv|pnpm)|\.(claude|codex|agents|cursor)/(plugins|skills)|\.claude/projects/[^/]+"
    r"|AppData/Local/Temp)|/private/tmp|(/private)?/var/folders/[^/]+/[^/]+/T|/usr/(local/)?(lib|share|include)"
    r"|/opt/homebrew/(Cellar|bin|lib|opt|share)|/nix/store)(?=/|$)"
)

Stamp = tuple[int, int, int] | None
"""Changes whenever a file, or a folder's list of names, does. None where there is nothing."""


class Locations(Struct, frozen=True):
    """All absolute, with links resolved."""

    root: str
    cwd: str
    home: str
    temp: tuple[str, ...]
    own: tuple[str, ...] = ()
    """Sentinel's own state."""
    programs: tuple[str, ...] = ()
    """The folders on PATH."""
    exported: frozenset[str] = frozenset()
    """The names of the environment's variables."""
    folds_case: bool = False
    """The tree's file system finds a name in any letter case."""
    gates: tuple[tuple[str, tuple[str, ...]], ...] = ()
    """The gates that the user and the repository add: each kind of file, and its patterns."""

    def tree_of(self, path: str, worktrees: Collection[str]) -> "Locations":
        """With the worktree that holds the path as the root, if one does."""
        for top in worktrees:
            if within(path, top):
                return structs.replace(self, root=top)
        return self

    def shown(self, path: str) -> str:
        """As a person would write it, and as rules store it."""
        if within(path, self.root):
            relative = path[len(self.root) :].lstrip("/") or "."
            if relative[0] in "~$":
                return f"./{relative}"
            return relative
        if self.home != "/" and within(path, self.home):
            return "~" + path[len(self.home) :]
        return path

    def absolute(self, shown: str) -> str:
        """The reverse of `shown`."""
        if shown[:2] in ("~", "~/"):
            return os.path.normpath(os.path.join(self.root, self.home + shown[1:]))
        return os.path.normpath(os.path.join(self.root, shown))

    def folder_of(self, path: str, *, is_folder: bool = False) -> str:
        """The folder that one answer about an outside path covers."""
        store = _STORES.match(self.shown(path))
        if store:
            return self.absolute(store[0])
        if is_folder or os.path.isdir(path):
            folder = path
        else:
            folder = os.path.dirname(path)
        # A sibling repository counts whole. One that holds this tree or the home folder would be too much.
        tops = (each for each in upwards(folder) if not within(self.home, each) and not within(self.root, each))
        return next((top for top in tops if os.path.lexists(f"{top}/.git")), folder)

    def is_inside(self, path: str) -> bool:
        """In the tree or in scratch space. A home folder that lies in the temp folder is not scratch."""
        if within(path, self.root):
            return True
        return any(
            within(path, folder) and not (within(self.home, folder) and within(path, self.home)) for folder in self.temp
        )


def within(path: str, folder: str) -> bool:
    return path == folder or (path.startswith(folder) and (folder == "/" or path[len(folder)] == "/"))


def within_any(path: str, folders: Collection[str]) -> bool:
    """For an absolute path. It runs several times for each traced write, so it does without a generator."""
    while folders and path:
        if path in folders:
            return True
        path = path.rpartition("/")[0]
    return "/" in folders


def upwards(path: str, top: str = "/") -> Iterator[str]:
    """The path, then each folder above it as far as `top`. A relative path ends at its first name."""
    yield path
    while path not in (top, "/") and "/" in path:
        path = path.rpartition("/")[0] or "/"
        yield path


def parents(path: str) -> list[str]:
    """The folders above a path, nearest first."""
    return list(upwards(path))[1:]


def folded(path: str) -> str:
    """One spelling for all that a file system such as APFS takes for the same name: any case, accent or ligature."""
    if path.isascii():
        return path.lower()
    return normalize("NFC", normalize("NFD", path).casefold())


def stamp_of(path: str) -> Stamp:
    try:
        status = os.stat(path)
    except OSError:
        return None
    return status.st_ino, status.st_size, status.st_ctime_ns
