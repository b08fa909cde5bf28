"""Works out which files a recursive reader would open, to find the secrets among them."""

import os
import re
from collections.abc import Callable, Iterator
from fnmatch import fnmatchcase, translate
from pathlib import Path

from sentinel_tui.repo.classify import PACKAGE_FOLDERS
from sentinel_tui.repo.git import top_of
from sentinel_tui.repo.git_index import index_of
from sentinel_tui.repo.gitignore import IgnoreStack
from sentinel_tui.repo.links import links_in
from sentinel_tui.repo.paths import Locations, within
from sentinel_tui.repo.secret_files import is_secret, tracked_secrets
from sentinel_tui.shell.files import MAX_PATTERN, is_odd
from sentinel_tui.shell.types import Search

MAX_ENTRIES = 300_000
MAX_ENTRIES_IN_ALL = 600_000
# Other people's code: the keys in it are public test data.
_NOT_ENTERED = PACKAGE_FOLDERS | {"__pycache__", ".git"}


class TooManyFiles(Exception):
    """A walk went past its limit."""


class Walks:
    """The walks of one verdict. None is made twice, and together they are bounded."""

    def __init__(self, locations: Locations) -> None:
        self._locations = locations
        self._left = MAX_ENTRIES_IN_ALL
        self._files: dict[tuple[str, Search], list[str]] = {}
        self._exposed: dict[tuple[str, Search], list[tuple[str, str]]] = {}

    def spend(self, entries: int) -> None:
        self._left -= entries
        if self._left < 0:
            raise TooManyFiles

    def files(self, folder: str, search: Search) -> list[str]:
        if (folder, search) not in self._files:
            found = opened_files(folder, search, self._locations, spend=self.spend)
            self._files[folder, search] = [entry.path for entry in found]
        return self._files[folder, search]

    def exposed(self, folder: str, search: Search) -> list[tuple[str, str]]:
        """What the search reaches that needs a closer look: ('secret' | 'tracked' | 'link' | 'odd', its path)."""
        if (folder, search) not in self._exposed:
            self._exposed[folder, search] = list(_exposed(folder, search, self._locations, self.spend))
        return self._exposed[folder, search]


def opened_files(
    folder: str,
    search: Search,
    locations: Locations,
    is_wanted: Callable[[str], object] = bool,
    spend: Callable[[int], object] = bool,
) -> Iterator[os.DirEntry[str]]:
    """Errs towards too many: it may give a file that the reader skips, never the reverse."""
    patterns = [pattern for each in search.include for pattern in _name_patterns(each)]
    includes = None
    if patterns:
        includes = re.compile("|".join(map(translate, patterns))).match
    # Not every searcher finds the user's own ignore file, so that one is left out.
    if search.ignored:
        ignores = IgnoreStack()
    else:
        ignores = IgnoreStack.above(folder, locations.root, home=None)
    pending, seen, count = [(folder, ignores, search, not includes)], {folder}, 0
    while pending:
        current, ignores, rules, takes_all = pending.pop()
        spend(1)
        try:
            entries = list(os.scandir(current))
        except OSError:
            continue
        count += len(entries)
        if count > MAX_ENTRIES:
            raise TooManyFiles
        spend(len(entries))
        names = {entry.name for entry in entries}
        if ".ignore" in names or ".rgignore" in names:
            # These can bring back any file that is hidden or ignored.
            rules, ignores = Search(follows_links=rules.follows_links, exclude=rules.exclude), IgnoreStack()
        elif ".git" in names and not rules.ignored:
            ignores = IgnoreStack.of_repository(current, home=None)
        # Outside a repository, a .gitignore counts for nothing.
        if not rules.ignored and ".gitignore" in names and top_of(Path(current)):
            ignores = ignores.with_gitignore(current)
        for entry in entries:
            is_link = entry.is_symlink()
            # What finds names does not go through a link, though what is handed the link may.
            if is_link:
                is_folder = os.path.isdir(entry.path) and not search.as_words
            else:
                is_folder = entry.is_dir()
            is_included = bool(includes and includes(entry.name.lower()))
            if (is_link and not rules.follows_links) or not (is_included or takes_all or is_folder):
                continue
            if not (is_folder or is_link or is_wanted(entry.path)):
                continue
            if not is_included and _is_skipped(entry, is_folder, rules, ignores):
                continue
            if not is_folder or is_link:
                yield entry
            if is_link:
                real = os.path.realpath(entry.path)
            else:
                real = entry.path
            if (
                is_folder
                and entry.name not in _NOT_ENTERED
                and real not in seen
                and (not is_link or locations.is_inside(real))
            ):
                seen.add(real)
                pending.append((real, ignores, rules, takes_all or (is_included and search.as_words)))


def _exposed(
    folder: str, search: Search, locations: Locations, spend: Callable[[int], None]
) -> Iterator[tuple[str, str]]:
    root = locations.root
    linked = {target for link, target in links_in(root) if is_secret(link)}

    def holds_secrets(path: str) -> bool:
        return path in linked or is_secret(path)

    def is_tracked(path: str) -> bool:
        return within(path, root) and path[len(root) + 1 :] in index_of(root).files

    if not search.untracked and not search.as_words:
        tracked = [*tracked_secrets(root), *filter(is_tracked, linked)]
        yield from (("tracked", path) for path in tracked if within(path, folder))
        return
    is_wanted: Callable[[str], object]
    if search.as_words:
        is_wanted = bool
    else:
        is_wanted = holds_secrets
    for entry in opened_files(folder, search, locations, is_wanted, spend):
        if search.as_words and is_odd(entry.path[len(folder) + 1 :]):
            yield "odd", entry.path
        elif entry.is_symlink():
            if search.untracked or is_tracked(entry.path):
                yield "link", os.path.realpath(entry.path)
        elif holds_secrets(entry.path):
            if is_tracked(entry.path):
                yield "tracked", entry.path
            elif search.untracked:
                yield "secret", entry.path


def _is_skipped(entry: os.DirEntry[str], is_folder: bool, search: Search, ignores: IgnoreStack) -> bool:
    ending = ""
    if is_folder:
        ending = "/"
    name = entry.name + ending
    if any(fnmatchcase(name, pattern) for pattern in search.exclude if pattern.endswith("/") == is_folder):
        return True
    is_ignored = ignores.verdict(entry.path + ending)
    if is_ignored is not None:
        return is_ignored
    return not search.hidden and entry.name.startswith(".")


def _name_patterns(glob: str) -> list[str]:
    if len(glob) > MAX_PATTERN:
        return ["*"]
    braces = re.fullmatch(r"([^{}]*)\{([^{}]*)\}([^{}]*)", glob)
    if braces:
        return [pattern for each in braces[2].split(",") for pattern in _name_patterns(braces[1] + each + braces[3])]
    last = glob.rpartition("/")[2].lower()
    if not last or re.search(r"[{\\\[]", glob):
        return ["*"]
    return [last]
