"""One ignore file's patterns. They are matched as git matches them: against one path, its folders judged apart."""

import os
import re
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

_TOKEN = re.compile(r"\\.|\[[!^]?+\]?+(?:\[:\w*:\]|\\.|[^\]])*+\]|.", re.DOTALL)
_MEMBER = re.compile(r"\[:(\w+):\]|(\\?.)(?:-(\\?.))?", re.DOTALL)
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
    parts: list[re.Pattern[str] | None]
    """One for each level of the path; None is `**`."""
    ignores: bool
    folders_only: bool

    def matches(self, names: list[str]) -> bool:
        reached = {0}
        for part in self.parts:
            if part is None:
                reached = set(range(min(reached), len(names) + 1))
            elif not (reached := {at + 1 for at in reached if at < len(names) and part.match(names[at])}):
                return False
        return len(names) in reached


class Rules:
    def __init__(self, text: str) -> None:
        lines = text.removeprefix("\ufeff").replace("\r\n", "\n").split("\n")
        self._patterns = [pattern for line in reversed(lines) if (pattern := _parse(line))]
        # Most names match nothing, which one search settles.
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


def _parse(line: str) -> _Pattern | None:
    trimmed = line.rstrip(" ")
    if trimmed.endswith("\\") and trimmed != line:
        trimmed += " "
    glob = trimmed.removeprefix("!").removesuffix("/")
    if not glob or line.startswith("#"):
        return None
    levels = glob.removeprefix("/").split("/") if "/" in glob else ["**", glob]
    if levels[-1] == "**":
        levels.append("*")
    parts = [None if level == "**" else _compile(level) for level in levels]
    return _Pattern(parts, ignores=not line.startswith("!"), folders_only=trimmed.endswith("/"))


def _compile(level: str) -> re.Pattern[str]:
    runs = [""]
    for token in _TOKEN.findall(level):
        if token == "*":
            runs.append("")
        else:
            runs[-1] += "." if token == "?" else _set(token) if token[0] == "[" else re.escape(token[-1])
    # Between two stars the first fit is as good as any, so no pattern can make the search go back.
    middle = "".join(f"(?>.*?{run})" for run in runs[1:-1])
    return re.compile(rf"(?s:{runs[0]}{middle}{f'.*{runs[-1]}' if runs[1:] else ''})\Z")


def _set(token: str) -> str:
    """As in git, one that is not closed, or names an unknown class, matches nothing."""
    is_negated, members = token[1:2] in ("!", "^"), ""
    for name, low, high in _MEMBER.findall(token[1 + is_negated : -1]):
        if name and name not in _CLASSES:
            return "(?!)"
        if name:
            members += _CLASSES[name]
        else:
            members += re.escape(low[-1]) + (f"-{re.escape(high[-1])}" if high[-1:] > low[-1] else "")
    return f"[{'^' * is_negated}{members}]" if members else "(?!)"
