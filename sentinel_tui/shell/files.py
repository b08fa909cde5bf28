"""The file system as a command will find it, with what its earlier parts have made or moved."""

import errno
import os
import re
from collections.abc import Iterator
from fnmatch import fnmatchcase
from pathlib import Path

from sentinel_tui.repo.git import head_of, own_git_folder, top_of
from sentinel_tui.repo.lazy_re import lazy
from sentinel_tui.repo.paths import within
from sentinel_tui.shell.syntax import TooLarge, Unreadable
from sentinel_tui.shell.types import Access, Search, Touch
from sentinel_tui.shell.values import DIGITS, PRINTED_DIGITS

MAX_NAMES = 100_000
"""How many folder entries one command's globs and copies may look at."""
MAX_MOVES = 1_000
MAX_PATH_DEPTH = 256
MAX_PATTERN = 255

GLOB = lazy(r"[*?\[]")
_DEVICE = lazy(r"/dev/(null|zero|u?random|std(out|err)|fd/[12]|fd/63)")
_IGNORE_FILES = ("/.gitignore", "/.ignore", "/.rgignore")
_INPUT = ("/dev/stdin", "/dev/fd/0")


def resolve(path: str, cwd: str, links_left: int = 40) -> str:
    """As `realpath`, but quicker: `cwd` is taken as resolved already."""
    if path.count("/") > MAX_PATH_DEPTH:
        raise Unreadable(f"a path is more than {MAX_PATH_DEPTH} folders deep")
    if path.startswith("/"):
        current = ""
    else:
        current = cwd.rstrip("/")
    missing = 0
    for name in path.split("/"):
        if name in ("", "."):
            continue
        if name == "..":
            # Where these lead depends on who asks, so they stay as they are written.
            if current.startswith(("/proc/", "/dev/")):
                current = f"{current}/.."
            else:
                current = current.rpartition("/")[0]
            missing = max(missing - 1, 0)
            continue
        parent, current = current, f"{current}/{name}"
        if (
            missing
            or DIGITS in current
            or (current.startswith(("/proc/", "/dev/")) and not current.startswith("/dev/shm/"))
        ):
            missing += 1
            continue
        try:
            target = os.readlink(current)
        except OSError as error:
            missing = error.errno != errno.EINVAL
            continue
        if not links_left:
            raise Unreadable("a path leads through a loop of links")
        current = resolve(target, parent or "/", links_left - 1).rstrip("/")
    return current or "/"


class Files:
    """Resolves paths and globs against the disk, plus the changes that the command has made so far."""

    def __init__(self) -> None:
        self.made: dict[str, set[str]] = {}
        """The names that the command adds to each folder."""
        self.made_folders: set[str] = set()
        self.switched_to: list[str] = []
        self.rewritten: set[str] = set()
        """Files whose new content the command's own text decides."""
        self.has_changed_ignores = False
        """Then what the ignore files say now tells nothing of what a search will skip."""
        self.has_removed = self._has_odd_names = False
        self._changes: set[tuple[str, ...]] = set()
        self._moves: list[tuple[str, str]] = []
        self._names_left = MAX_NAMES

    def touches(self, path: str, cwd: str, access: Access, search: Search | None = None) -> list[Touch]:
        """One for each place that `path` may lead to."""
        if DIGITS in path:
            pattern = GLOB.sub(r"[\g<0>]", path).replace(PRINTED_DIGITS, "*").replace(DIGITS, "[0-9]*")
            names = {path.replace(PRINTED_DIGITS, each).replace(DIGITS, "0") for each in ("", "0")} - {""}
            if path != PRINTED_DIGITS:
                names.update(self.glob(pattern, cwd))
            return [touch for name in sorted(names) for touch in self.touches(name, cwd, access, search)]
        if path in _INPUT and access == "write":
            raise Unreadable("it writes to its own input, which may be any file")
        if path.startswith("/dev/") and access != "delete" and (path in _INPUT or _DEVICE.fullmatch(path)):
            return []
        if path.startswith("/"):
            spelled = path
        else:
            spelled = f"{cwd.rstrip('/')}/{path}"
        folder, _, name = spelled.rpartition("/")
        if access == "delete" and name not in ("", ".", ".."):
            # Deleting a link leaves its target alone.
            return [Touch(f"{each.rstrip('/')}/{name}", access, search) for each in self.leads_to(folder or "/", "/")]
        return [
            Touch(each, access, search, "" if each == spelled or path == "." else os.path.normpath(spelled))
            for each in self.leads_to(path, cwd)
        ]

    def leads_to(self, path: str, cwd: str) -> list[str]:
        if not self._moves:
            return [resolve(path, cwd)]
        if path.startswith("/"):
            paths = ["/"]
        else:
            paths = [cwd]
        for name in path.split("/"):
            paths = list(dict.fromkeys(resolve(name, each) for each in paths))
            for new, old in reversed(self._moves):
                paths += [old + each[len(new) :] for each in paths if within(each, new)]
                self.spend(len(paths))
        return list(dict.fromkeys(resolve(each, "/") for each in paths))

    def note(self, touch: Touch, *, rewrites: bool = True) -> None:
        self.has_changed_ignores |= touch.path.lower().endswith(_IGNORE_FILES)
        if touch.access == "delete":
            self.has_removed = True
            return
        if rewrites:
            self.rewritten.add(touch.path)
        folder, name = os.path.split(touch.path)
        while name and name not in self.made.setdefault(folder, set()):
            self.made[folder].add(name)
            self._changes.add((folder, name))
            self._has_odd_names |= is_odd(name)
            folder, name = os.path.split(folder)

    def note_move(self, new: str, old: str) -> None:
        """From now on `new` may be a link to `old`, or hold the links that `old` held."""
        if len(self._moves) == MAX_MOVES:
            raise TooLarge(f"it moves or links more than {MAX_MOVES:,} folders")
        self._moves.append((new, old))
        self._changes.add(("move", new, old))
        self._has_odd_names = True

    @property
    def changes(self) -> int:
        """Grows whenever a path may come to mean something new."""
        return len(self._changes) + self.has_removed + self.has_changed_ignores

    def is_folder(self, path: str) -> bool:
        return path in self.made_folders or path in self.made or os.path.isdir(path)

    def branches(self, folder: str) -> list[str]:
        """The branches that may be checked out in `folder` by now."""
        top = top_of(Path(folder))
        if top is None:
            return self.switched_to
        head = head_of(own_git_folder(top / ".git"))
        if not head:
            return self.switched_to
        return list(dict.fromkeys([head.removeprefix("ref: refs/heads/"), *self.switched_to]))

    def is_in_bare_repository(self, folder: str) -> bool:
        """Git takes any folder with a HEAD for a repository, and runs what the `config` beside it names."""
        while folder != "/" and not os.path.lexists(f"{folder}/.git"):
            if "HEAD" in self.made.get(folder, ()) or os.path.lexists(f"{folder}/HEAD"):
                return ".git" not in folder.split("/")
            folder = os.path.dirname(folder)
        return False

    def has_made_odd_names(self) -> bool:
        return self._has_odd_names

    def glob(self, pattern: str, cwd: str) -> list[str]:
        """Every name that bash or zsh could give. Literal characters in `pattern` are escaped as `[c]`."""
        self.spend(len(pattern))
        if pattern.startswith("/"):
            found = ["/"]
        else:
            found = [""]
        *folders, last = pattern.lstrip("/").split("/")
        for part in folders:
            found = [name + "/" if name else "" for start in found for name in self._step(start, part, cwd)]
        matches = (name for start in found for name in self._step(start, last, cwd))
        return sorted({name for name in matches if name and self._exists(name, cwd)})

    def beneath(self, folder: str) -> Iterator[str]:
        """The relative paths of all but the folders under `folder`. Links are not followed."""
        pending = [""]
        while pending:
            start = pending.pop()
            for name in self._names(f"{folder}/{start}".rstrip("/")):
                path = f"{folder}/{start}{name}"
                if self.is_folder(path) and not os.path.islink(path):
                    pending.append(f"{start}{name}/")
                else:
                    yield start + name

    def _step(self, start: str, part: str, cwd: str) -> list[str]:
        if not GLOB.search(part):
            return [start + part]
        folders = self.leads_to(start or ".", cwd)
        if part == "**":
            below = (name for folder in folders for name in self.beneath(folder) if "/." not in f"/{name}")
            deeper = {start + name[: end.start()] for name in below for end in re.finditer("/|$", name)}
            return [start.rstrip("/"), *deeper]
        if len(part) > MAX_PATTERN:
            raise Unreadable("a pattern is too long to follow")
        # fnmatch knows no named classes, `[^` only as `[!`, and no locale's ranges. Matching too much is safe.
        if is_approximate(part):
            wide = part.partition("[")[0] + "*"
        else:
            wide = part.replace("[^", "[!")
        names = [name for folder in folders for name in self._names(folder)]
        if part.startswith("."):
            names.append("..")
        return [start + name for name in names if fnmatchcase(name, wide) and (name[0] != "." or part[0] in ".[")]

    def _exists(self, path: str, cwd: str) -> bool:
        paths = self.leads_to(path, cwd)
        made = any(os.path.basename(each) in self.made.get(os.path.dirname(each), ()) for each in paths)
        return made or os.path.lexists(os.path.join(cwd, path)) or any(map(os.path.lexists, paths))

    def _names(self, folder: str) -> set[str]:
        try:
            names = set(os.listdir(folder or "/"))
        except OSError:
            names = set()
        self.spend(len(names) + 1)
        return names | self.made.get(folder, set())

    def spend(self, names: int) -> None:
        self._names_left -= names
        if self._names_left < 0:
            raise Unreadable(f"it reaches more than {MAX_NAMES:,} files")


def is_approximate(pattern: str) -> bool:
    """Whether its brackets hold a named class or a range of letters."""
    return re.search(r"\[[:=.]|[^\W\d]-", pattern.partition("[")[2].rpartition("]")[0]) is not None


def is_odd(name: str) -> bool:
    """Whether `xargs` or an unquoted substitution could take this file name for something else."""
    return re.search(r"""^-|\s[-/.~]|[\n'"\\*?]""", name) is not None
