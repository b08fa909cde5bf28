"""The secrets in use now: those of the environment, of the tree's secret files, and of the well-known ones at home."""

import os
import time
from collections import deque
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from pathlib import Path

from msgspec import Struct

from sentinel_tui.repo.classify import HOME_SECRETS, TOOL_FOLDERS, is_secret_name
from sentinel_tui.repo.git import HEAD_FILES, GitError, git_folders, run_git, top_of
from sentinel_tui.repo.lazy_re import lazy
from sentinel_tui.repo.paths import within
from sentinel_tui.repo.secret_files import is_secret
from sentinel_tui.repo.secret_values import spellings, stands_in, values_in_file, values_in_setting

MAX_CHARACTERS_READ = 1_000_000
MAX_VALUES_OF_A_FILE = 1_000
MAX_FILES_OF_A_HOME_FOLDER = 100
WALK_SECONDS = 2.0
SETTLING_NANOSECONDS = 20_000_000

_EXAMPLE = lazy(r"(?i)[._-](example|sample|template|tmpl|tpl|dist|defaults?)(?=\.|$)|^(example|sample)(?=\.)")
_FIXTURE = lazy(r"/(tests?|__tests__|spec|(__)?fixtures(__)?|testdata)/|/\.env\.test(ing)?$")
# These keep their secrets encrypted, among thousands of other files.
_ENCRYPTED_STORE = lazy(r"(?i)mozilla|thunderbird|firefox|chrom|brave|edge|vivaldi|opera|^library/|keyrings|kwallet")


class _Folder(Struct):
    """What one listing of a folder found."""

    stamp: int
    folders: list[str] = []
    secret_files: list[str] = []
    """By their names. The content of some may prove harmless."""
    public_files: list[str] = []
    """Examples and test fixtures. What git has committed of them is no secret."""


class LiveSecrets:
    """A source is the absolute path of a file, or `$NAME`. The values stay in memory."""

    def __init__(self, environment: Mapping[str, str], root: str = "", home: str = "") -> None:
        self._root = root
        self._home = home
        self._folders: dict[str, _Folder] = {}
        self._files: dict[str, tuple[int, set[str]]] = {}
        self._committed: dict[str, tuple[tuple[int, ...], str]] = {}
        self._variables = {f"${name}": values_in_setting(name, value) for name, value in environment.items()}
        self._home_secrets: tuple[int, list[str]] | None = None
        self._public_text = ""
        self._by_source: dict[str, set[str]] = {}
        self.ever_seen: frozenset[str] = frozenset()
        """Also the values of files that have since been changed or moved."""
        self.is_complete = False
        """Whether the last walk of the tree finished in time. The next one carries on from there."""
        self._collect()

    def sources(self) -> dict[str, str]:
        """Each value in each of its spellings, with one source that holds it."""
        return {value: source for source, values in self._by_source.items() for value in values}

    def values_of(self, sources: Iterable[str]) -> set[str]:
        """A folder stands for all the files in it."""
        wanted = list(sources)
        held = [values for source, values in self._by_source.items() if any(within(source, each) for each in wanted)]
        return set().union(*held)

    def refresh(self) -> None:
        """Lists only the folders, and reads only the files, that have changed."""
        folders = []
        if self._root:
            folders = self._walk()
        public_files = [path for folder in folders for path in folder.public_files]
        paths = {path for folder in folders for path in folder.secret_files}
        has_changed = self._read({*paths, *self._files, *self._files_at_home()})
        public_text = "\n".join(map(self._committed_text, public_files))
        if has_changed or public_text != self._public_text:
            self._public_text = public_text
            self._collect()

    def learn(self, paths: Iterable[str]) -> None:
        """Adds the secret files among these, wherever they lie."""
        if self._read(path for path in paths if is_secret_name(path) is not False):
            self._collect()

    def _collect(self) -> None:
        found = self._variables | {path: values for path, (_, values) in self._files.items()}
        self._by_source = {}
        for source, values in found.items():
            secret = [value for value in values if not stands_in(value, self._public_text)]
            if secret:
                self._by_source[source] = set().union(*map(spellings, secret))
        self.ever_seen = self.ever_seen.union(*self._by_source.values())
        if self._public_text:
            public = [value for values in found.values() for value in values if stands_in(value, self._public_text)]
            self.ever_seen = self.ever_seen.difference(*map(spellings, public))

    def _read(self, paths: Iterable[str]) -> bool:
        """Returns whether any of their values changed."""
        has_changed = False
        for path in paths:
            old_stamp, old_values = self._files.get(path, (-1, set()))
            stamp = settled_stamp(path)
            if stamp != old_stamp:
                values = _values_on_disk(path)
                self._files[path] = stamp, values
                has_changed |= values != old_values
        return has_changed

    def _walk(self) -> list[_Folder]:
        pending, walked = deque([self._root]), []
        deadline = time.monotonic() + WALK_SECONDS
        while pending and time.monotonic() < deadline:
            walked.append(self._folder(pending.popleft()))
            pending += walked[-1].folders
        self.is_complete = not pending
        return walked

    def _folder(self, path: str) -> _Folder:
        stamp = settled_stamp(path)
        if path in self._folders and self._folders[path].stamp == stamp:
            return self._folders[path]
        folder = self._folders[path] = _Folder(stamp)
        with suppress(OSError):
            for entry in list(os.scandir(path)):
                if entry.is_dir(follow_symlinks=False):
                    if entry.name != ".git" and entry.name not in TOOL_FOLDERS:
                        folder.folders.append(entry.path)
                else:
                    self._sort_file(entry.path, folder)
        return folder

    def _sort_file(self, path: str, folder: _Folder) -> None:
        name = os.path.basename(path)
        if is_secret_name(path) is not False:
            folder.secret_files.append(path)
            if _EXAMPLE.search(name) or _FIXTURE.search(path.removeprefix(self._root)):
                folder.public_files.append(path)
        elif _EXAMPLE.search(name):
            original = _EXAMPLE.sub("", name)
            if is_secret_name(f"/{original}") or is_secret_name(f"/.{original}"):
                folder.public_files.append(path)

    def _files_at_home(self) -> Iterator[str]:
        if not self._home:
            return
        yield from self._folder(self._home).secret_files
        for name in self._possible_home_secrets():
            path = f"{self._home}/{name}"
            if os.path.isfile(path):
                yield path
            elif os.path.isdir(path) and not _ENCRYPTED_STORE.search(name):
                yield from self._first_files(path)

    def _possible_home_secrets(self) -> list[str]:
        """Those of HOME_SECRETS whose first part is in the home folder. Kept until that folder changes."""
        stamp = settled_stamp(self._home)
        if self._home_secrets is None or self._home_secrets[0] != stamp:
            names = [name for name in HOME_SECRETS if os.path.lexists(f"{self._home}/{name.partition('/')[0]}")]
            self._home_secrets = stamp, names
        return self._home_secrets[1]

    def _first_files(self, top: str) -> list[str]:
        folders = [top]
        files: list[str] = []
        for visited, path in enumerate(folders):
            if max(visited, len(files)) >= MAX_FILES_OF_A_HOME_FOLDER:
                break
            folder = self._folder(path)
            folders += folder.folders
            files += folder.secret_files
        return files[:MAX_FILES_OF_A_HOME_FOLDER]

    def _committed_text(self, path: str) -> str:
        """Not the file on disk, or copying `.env` to `.env.example` would make its secrets public."""
        top = top_of(Path(path).parent)
        if not top or not (folders := git_folders(top / ".git")):
            return ""
        state = tuple(settled_stamp(f"{folders[0]}/{name}") for name in HEAD_FILES)
        if path not in self._committed or self._committed[path][0] != state:
            text = ""
            with suppress(GitError):
                printed = run_git(folders[0], "cat-file", "blob", f"HEAD:{Path(path).relative_to(top)}")
                text = printed.stdout[:MAX_CHARACTERS_READ].decode(errors="replace")
            self._committed[path] = state, text
        return self._committed[path][1]


def settled_stamp(path: str) -> int:
    """Changes whenever the file or folder does. 0 where it is missing."""
    try:
        changed = os.stat(path).st_ctime_ns
    except (OSError, ValueError):
        return 0
    now = time.time_ns()
    # A second change within one tick of the clock would get the same time, so a fresh one is never trusted.
    if 0 <= now - changed < SETTLING_NANOSECONDS:
        return -now
    return changed


def _values_on_disk(path: str) -> set[str]:
    try:
        if not os.path.isfile(path) or path.startswith(("/proc/", "/dev/")) or not is_secret(path):
            return set()
        with open(path, encoding="utf-8-sig", errors="replace") as file:
            text = file.read(MAX_CHARACTERS_READ)
    except OSError:
        return set()
    if "\0" in text:
        return set()
    return set(sorted(values_in_file(path, text))[:MAX_VALUES_OF_A_FILE])
