"""Works out which files a recursive reader would open, to find the secrets among them."""

import os
import re
from collections.abc import Callable, Iterator
from fnmatch import fnmatchcase, translate
from functools import lru_cache
from pathlib import Path

from sentinel_tui.repo.classify import is_secret
from sentinel_tui.repo.gitignore import Rules
from sentinel_tui.repo.lazy_re import lazy
from sentinel_tui.repo.paths import Places, within
from sentinel_tui.shell.files import LONGEST_PATTERN, is_odd
from sentinel_tui.shell.reading import Search

MOST_ENTRIES = 300_000
MOST_ENTRIES_IN_ALL = 600_000
# Other people's code: the keys in it are public test data.
_DEPENDENCIES = frozenset(("node_modules", "site-packages", "__pycache__", ".git"))
_INDEXED_PATH = lazy(rb"(?<=[\x00-\x0f][\x00-\xff])[\x20-\xff]{2,}(?=\x00)")
# An index entry with a link's mode: then its owner and size, a SHA-1 or SHA-256, its flags and its path.
_INDEXED_LINK = lazy(rb"\0\0\xa0\0(?=.{34}([^\0]+)\0)(?=.{46}([^\0]*))", re.DOTALL)
_Ignores = tuple[tuple[str, Rules], ...]


class TooManyFiles(Exception):
    pass


class Walks:
    """The walks of one verdict. None is made twice, and together they are bounded."""

    def __init__(self, places: Places) -> None:
        self._places = places
        self._left = MOST_ENTRIES_IN_ALL
        self._files: dict[tuple[str, Search], list[str]] = {}
        self._exposed: dict[tuple[str, Search], list[tuple[str, str]]] = {}

    def spend(self, entries: int) -> None:
        self._left -= entries
        if self._left < 0:
            raise TooManyFiles

    def files(self, folder: str, search: Search) -> list[str]:
        if (folder, search) not in self._files:
            found = opened_files(folder, search, self._places, spend=self.spend)
            self._files[folder, search] = [entry.path for entry in found]
        return self._files[folder, search]

    def exposed(self, folder: str, search: Search) -> list[tuple[str, str]]:
        """What the search reaches that needs a closer look: ('secret' | 'tracked' | 'link' | 'odd', its path)."""
        if (folder, search) not in self._exposed:
            self._exposed[folder, search] = list(_exposed(folder, search, self._places, self.spend))
        return self._exposed[folder, search]


def opened_files(
    folder: str,
    search: Search,
    places: Places,
    is_wanted: Callable[[str], object] = bool,
    spend: Callable[[int], object] = bool,
) -> Iterator[os.DirEntry[str]]:
    """Errs towards too many: it may give a file that the reader skips, never the reverse."""
    patterns = [pattern for each in search.include for pattern in _name_patterns(each)]
    includes = re.compile("|".join(map(translate, patterns))).match if patterns else None
    ignores = () if search.ignored else _ignores_above(folder, places.root)
    pending, seen, count = [(folder, ignores, search, not includes)], {folder}, 0
    while pending:
        current, ignores, rules, takes_all = pending.pop()
        spend(1)
        try:
            entries = list(os.scandir(current))
        except OSError:
            continue
        if (count := count + len(entries)) > MOST_ENTRIES:
            raise TooManyFiles
        spend(len(entries))
        names = {entry.name for entry in entries}
        if ".ignore" in names or ".rgignore" in names:
            # These can bring back any file that is hidden or ignored.
            rules, ignores = Search(follows_links=rules.follows_links, exclude=rules.exclude), ()
        elif ".git" in names and current != folder:
            ignores = ()
        if not rules.ignored and ".gitignore" in names:
            ignores = (*ignores, (current, _spec(f"{current}/.gitignore")))
        for entry in entries:
            is_link = entry.is_symlink()
            # What finds names does not go through a link, though what is handed the link may.
            is_folder = os.path.isdir(entry.path) and not search.as_words if is_link else entry.is_dir()
            is_included = bool(includes and includes(entry.name.lower()))
            if (is_link and not rules.follows_links) or not (is_included or takes_all or is_folder):
                continue
            if not (is_folder or is_link or is_wanted(entry.path)):
                continue
            if not is_included and _is_skipped(entry, is_folder, rules, ignores):
                continue
            if not is_folder or is_link:
                yield entry
            real = os.path.realpath(entry.path) if is_link else entry.path
            if (
                is_folder
                and entry.name not in _DEPENDENCIES
                and real not in seen
                and (not is_link or places.is_inside(real))
            ):
                seen.add(real)
                pending.append((real, ignores, rules, takes_all or (is_included and search.as_words)))


def _exposed(folder: str, search: Search, places: Places, spend: Callable[[int], None]) -> Iterator[tuple[str, str]]:
    if not search.untracked and not search.as_words:
        yield from (("tracked", path) for path in _tracked_secrets(places.root) if within(path, folder))
        return
    for entry in opened_files(folder, search, places, bool if search.as_words else is_secret, spend):
        if search.as_words and is_odd(entry.path[len(folder) + 1 :]):
            yield "odd", entry.path
        elif entry.is_symlink():
            if search.untracked or os.fsencode(entry.name) in _index(places.root):
                yield "link", os.path.realpath(entry.path)
        elif is_secret(entry.path):
            if entry.path in _tracked_secrets(places.root):
                yield "tracked", entry.path
            elif search.untracked:
                yield "secret", entry.path


def is_ignored(path: str, root: str) -> bool:
    """For a file that git does not track either."""
    verdicts = (spec.verdict(path[len(top) + 1 :]) for top, spec in reversed(_ignores_above(path, root)))
    is_matched = next((verdict for verdict in verdicts if verdict is not None), False)
    return is_matched and os.fsencode(os.path.basename(path)) not in _index(root)


def _is_skipped(entry: os.DirEntry[str], is_folder: bool, search: Search, ignores: _Ignores) -> bool:
    name = entry.name + "/" * is_folder
    if any(fnmatchcase(name, pattern) for pattern in search.exclude if pattern.endswith("/") == is_folder):
        return True
    for top, spec in reversed(ignores):
        is_ignored = spec.verdict(entry.path[len(top) + 1 :] + "/" * is_folder)
        if is_ignored is not None:
            return is_ignored
    return not search.hidden and entry.name.startswith(".")


def _name_patterns(glob: str) -> list[str]:
    if len(glob) > LONGEST_PATTERN:
        return ["*"]
    if braces := re.fullmatch(r"([^{}]*)\{([^{}]*)\}([^{}]*)", glob):
        return [pattern for each in braces[2].split(",") for pattern in _name_patterns(braces[1] + each + braces[3])]
    last = glob.rpartition("/")[2].lower()
    return ["*" if not last or re.search(r"[{\\\[]", glob) else last]


def _ignores_above(folder: str, root: str) -> _Ignores:
    """Outside a repository, .gitignore counts for nothing, and ignoring nothing errs on the safe side."""
    if not within(folder, root):
        return ()
    above = [str(parent) for parent in Path(folder).parents if within(str(parent), root)]
    return tuple((top, _spec(f"{top}/.gitignore")) for top in reversed(above) if os.path.isfile(f"{top}/.gitignore"))


def _stamp(path: str) -> tuple[int, int]:
    try:
        status = os.stat(path)
    except OSError:
        return 0, 0
    return status.st_ctime_ns, status.st_size


def _spec(path: str) -> Rules:
    return _parsed_spec(path, _stamp(path))


@lru_cache(512)
def _parsed_spec(path: str, stamp: tuple[int, int]) -> Rules:
    in_git = any(os.path.lexists(parent / ".git") for parent in Path(path).parents)
    return Rules.read(Path(path)) if in_git else Rules("")


def _index_file(root: str) -> str:
    if not os.path.isfile(f"{root}/.git"):
        return f"{root}/.git/index"
    return os.path.join(root, Path(root, ".git").read_text("utf-8", "replace").removeprefix("gitdir:").strip(), "index")


def _index(root: str) -> bytes:
    path = _index_file(root)
    return _read_index(path, _stamp(path))


@lru_cache(1)
def _read_index(path: str, stamp: tuple[int, int]) -> bytes:
    return Path(path).read_bytes() if stamp[1] else b""


def tracked_links(root: str) -> tuple[tuple[str, str], ...]:
    """Each link in git's index, and where it leads."""
    path = _index_file(root)
    return _links_in_index(root, path, _stamp(path))


@lru_cache(4)
def _links_in_index(root: str, path: str, stamp: tuple[int, int]) -> tuple[tuple[str, str], ...]:
    names = (name for pair in _INDEXED_LINK.findall(_read_index(path, stamp)) for name in pair if name)
    links = filter(os.path.islink, (f"{root}/{os.fsdecode(name)}" for name in names))
    return tuple((link, os.path.realpath(link)) for link in links)


def _tracked_secrets(root: str) -> tuple[str, ...]:
    path = _index_file(root)
    return _secrets_in_index(root, path, _stamp(path))


@lru_cache(4)
def _secrets_in_index(root: str, path: str, stamp: tuple[int, int]) -> tuple[str, ...]:
    index = _read_index(path, stamp)
    if index[4:8] > b"\0\0\0\3":
        # Version 4 shortens the paths, so any secret in the tree may be one of them.
        places = Places(root, root, root, ())
        return tuple(entry.path for entry in opened_files(root, Search(ignored=False), places, is_secret))
    paths = (f"{root}/{os.fsdecode(name)}" for name in _INDEXED_PATH.findall(index))
    return tuple(each for each in paths if is_secret(each) and os.path.lexists(each))
