"""Ignore files: one file's patterns, and how several files stack.

Patterns are matched as git matches them: against one path, with its folders judged apart. The pathspec library
disagrees with `git check-ignore` on character classes and runs of stars, so it is not used.
"""

import os
import re
from contextlib import suppress
from functools import lru_cache
from pathlib import Path
from typing import NamedTuple

from sentinel_tui.repo.git import git_folders
from sentinel_tui.repo.git_config import config_of, path_in_setting, user_config_folder
from sentinel_tui.repo.git_index import is_tracked
from sentinel_tui.repo.lazy_re import lazy
from sentinel_tui.repo.paths import Stamp, stamp_of, within

_TOKEN = lazy(r"\\.|\[[!^]?+\]?+(?>(?:\[:\w*:\]|\\.|[^\]])*)\]|.", re.DOTALL)
_MEMBER = lazy(r"\[:(\w+):\]|(\\?.)(?:-(\\?.))?", re.DOTALL)
_CLASSES = {
    "alnum": "0-9A-Za-z",
    "alpha": "A-Za-z",
    "blank": r" \t",
    "cntrl": r"\x00-\x1f\x7f",
    "digit": "0-9",
    "graph": "!-~",
    "lower": "a-z",
    "print": " -~",
    "punct": r"!-/:-@\[-`{-~",
    "space": r" \t\n\r",
    "upper": "A-Z",
    "xdigit": "0-9A-Fa-f",
}


class _Pattern(NamedTuple):
    """One line of an ignore file, compiled."""

    parts: list[re.Pattern[str] | None]
    """One for each level of the path; None is `**`."""
    ignores: bool
    folders_only: bool

    def matches(self, names: list[str]) -> bool:
        reached = {0}
        for part in self.parts:
            if part is None:
                reached = set(range(min(reached), len(names) + 1))
            else:
                reached = {at + 1 for at in reached if at < len(names) and part.match(names[at])}
            if not reached:
                return False
        return len(names) in reached


class Rules:
    """The patterns of one ignore file. The last that matches decides."""

    def __init__(self, text: str) -> None:
        lines = text.removeprefix("\ufeff").replace("\r\n", "\n").split("\n")
        self._patterns = [pattern for line in reversed(lines) if (pattern := _parse(line))]
        # Most names match nothing, and one search shows that.
        self._any_name = re.compile("|".join(last.pattern for each in self._patterns if (last := each.parts[-1])))

    @classmethod
    def read(cls, path: Path) -> "Rules":
        """As git does, this passes over a file that it cannot read."""
        with suppress(OSError):
            if path.is_file():
                return cls(os.fsdecode(path.read_bytes()))
        return cls("")

    def verdict(self, path: str) -> bool | None:
        """True if ignored, False if let back in, None if no pattern speaks. A folder's path ends in a slash."""
        names = path.removesuffix("/").split("/")
        if self._any_name.match(names[-1]):
            for pattern in self._patterns:
                if (path.endswith("/") or not pattern.folders_only) and pattern.matches(names):
                    return pattern.ignores
        return None


class IgnoreStack(NamedTuple):
    """The ignore files in force inside one folder. Paths are absolute, and a folder's ends in a slash."""

    layers: tuple[tuple[str, Rules], ...] = ()
    """Each file's folder and its patterns, weakest first."""

    @classmethod
    def of_repository(cls, top: str, home: str | None) -> "IgnoreStack":
        """What holds before any `.gitignore`: the user's own ignore file if `home` is given, then `info/exclude`."""
        files = [f"{folder}/info/exclude" for folder in git_folders(f"{top}/.git")[-1:]]
        if home:
            chosen = config_of(top, home).values(r"core\.excludesfile") or [f"{user_config_folder(home)}/ignore"]
            files.insert(0, path_in_setting(chosen[-1], top, home))
        return cls(tuple((top, _rules_in(file, stamp_of(file))) for file in files))

    @classmethod
    def above(cls, path: str, root: str, home: str | None) -> "IgnoreStack":
        """What governs `path` itself. A nested repository starts afresh, and outside git nothing is ignored."""
        stack = None
        for folder in map(str, reversed(Path(path).parents)):
            if not within(folder, root):
                continue
            if os.path.lexists(f"{folder}/.git"):
                stack = cls.of_repository(folder, home)
            if stack is not None:
                stack = stack.with_gitignore(folder)
        return stack or cls()

    def with_gitignore(self, folder: str) -> "IgnoreStack":
        file = f"{folder}/.gitignore"
        stamp = stamp_of(file)
        if stamp:
            return self.with_rules(folder, _rules_in(file, stamp))
        return self

    def with_rules(self, folder: str, rules: Rules) -> "IgnoreStack":
        return IgnoreStack((*self.layers, (folder, rules)))

    def verdict(self, path: str) -> bool | None:
        """As `Rules.verdict`, from the strongest file that speaks of the path."""
        for folder, rules in reversed(self.layers):
            verdict = rules.verdict(path[len(folder) + 1 :])
            if verdict is not None:
                return verdict
        return None

    def ignores(self, path: str) -> bool:
        return self.verdict(path) is True


def any_file_in(folder: str) -> str:
    """A path that only a rule for the whole folder, or for all that is in it, would ignore."""
    return f"{folder}/\n"


def is_ignored(path: str, root: str, home: str) -> bool:
    """Whether git ignores this file, by its own name or a folder's, and does not track it."""
    folders = [str(folder) for folder in Path(path).parents if within(str(folder), root) and str(folder) != root]
    is_matched = IgnoreStack.above(path, root, home).ignores(path) or any(
        IgnoreStack.above(folder, root, home).ignores(f"{folder}/") for folder in folders
    )
    return is_matched and not is_tracked(path, root)


@lru_cache(512)
def _rules_in(file: str, stamp: Stamp) -> Rules:
    return Rules.read(Path(file))


def _parse(line: str) -> _Pattern | None:
    trimmed = line.rstrip(" ")
    if trimmed.endswith("\\") and trimmed != line:
        trimmed += " "
    glob = trimmed.removeprefix("!").removesuffix("/")
    if not glob or line.startswith("#"):
        return None
    if "/" in glob:
        levels = glob.removeprefix("/").split("/")
    else:
        levels = ["**", glob]
    if levels[-1] == "**":
        levels.append("*")
    parts = [None if level == "**" else _compile(level) for level in levels]
    return _Pattern(parts, ignores=not line.startswith("!"), folders_only=trimmed.endswith("/"))


def _compile(level: str) -> re.Pattern[str]:
    runs = [""]
    for token in _TOKEN.findall(level):
        if token == "*":
            runs.append("")
        elif token == "?":
            runs[-1] += "."
        elif token[0] == "[":
            runs[-1] += _set(token)
        else:
            runs[-1] += re.escape(token[-1])
    # Between two stars the first fit is as good as any, so no pattern can make the search go back.
    middle = "".join(f"(?>.*?{run})" for run in runs[1:-1])
    last = ""
    if len(runs) > 1:
        last = f".*{runs[-1]}"
    return re.compile(rf"(?s:{runs[0]}{middle}{last})\Z")


def _set(token: str) -> str:
    """As in git, one that is not closed, or names an unknown class, matches nothing."""
    is_negated, members = token[1:2] in ("!", "^"), ""
    for name, low, high in _MEMBER.findall(token[1 + is_negated : -1]):
        if name and name not in _CLASSES:
            return "(?!)"
        if name:
            members += _CLASSES[name]
        elif high[-1:] > low[-1]:
            members += f"{re.escape(low[-1])}-{re.escape(high[-1])}"
        else:
            members += re.escape(low[-1])
    if not members:
        return "(?!)"
    if is_negated:
        return f"[^{members}]"
    return f"[{members}]"
