"""Matches deny rules, which are wider than allow rules: a pattern, or the start of a command."""

import os
import re
import shlex
from fnmatch import fnmatchcase
from functools import lru_cache
from unicodedata import normalize

from sentinel_tui.policy.rules import Rule
from sentinel_tui.policy.searches import TooManyFiles, Walks
from sentinel_tui.repo.paths import Locations, folded, within
from sentinel_tui.shell.files import GLOB
from sentinel_tui.shell.keys import plain_name, shape_key
from sentinel_tui.shell.types import Search, Segment, Touch

_SAME_FLAG = (
    {"-f", "--force", "--force-with-lease"},
    {"-r", "-R", "--recursive"},
    {"-d", "--delete"},
    {"-g", "--global"},
)
_ACCESSES = {
    "read": ("read", "search", "name"),
    "secret": ("read", "search", "name", "variable"),
    "list": ("list", "read", "search", "name"),
    "write": ("write", "mkdir", "delete"),
}
_key = lru_cache(4096)(shape_key)


class PathPattern:
    """The path of a deny or ask rule, which covers all beneath it, in any letter case."""

    def __init__(self, target: str, locations: Locations) -> None:
        absolute = locations.absolute(target.strip())
        pattern = folded(_composed(absolute)).rstrip("/")
        self._plain = {pattern, pattern.replace("/**/", "/"), pattern.removesuffix("/**")}
        self._wild = []
        self.folder = absolute
        """The part before any wildcard."""
        if (start := GLOB.split(absolute)[0]) != absolute:
            self._wild = [form for each in self._plain for form in (each, f"{each}/*")]
            self.folder = start.rpartition("/")[0] or "/"
        self._fixed = folded(_composed(self.folder))

    def matches(self, path: str) -> bool:
        path = folded(_composed(path))
        if not within(path, self._fixed):
            return False
        return any(within(path, each) for each in self._plain) or any(fnmatchcase(path, each) for each in self._wild)

    def overlaps(self, folder: str) -> bool:
        """Whether something in the folder could match."""
        folder = folded(_composed(folder))
        return within(self._fixed, folder) or within(folder, self._fixed)


def command_pattern(prefix: str) -> str:
    """A deny rule's words are patterns, split at spaces, so a space within one becomes `?`."""
    try:
        words = shlex.split(prefix)
    except ValueError:
        words = prefix.split()
    words = [re.sub(r"\s", "?", word) for word in words if word]
    if words[:1] == ["*"]:
        words[0] = "?*"
    return " ".join(words)


def denies(rule: Rule, segment: Segment, locations: Locations, walks: Walks) -> bool:
    if any(denies(rule, each, locations, walks) for each in segment.expansion):
        return True
    if rule.kind == "exact":
        return rule.target in (segment.shape, segment.spelled, *segment.denied_as)
    if rule.kind in ("shape", "command"):
        wanted = _key(rule.target)
        return wanted in map(_key, (segment.shape, *segment.wider, *segment.denied_as)) or _starts_with(
            _words(segment, wanted), wanted.split()
        )
    return any(
        _covers(rule, touch, locations, walks) for touch in segment.touches if touch.access in _ACCESSES[rule.kind]
    )


def only_searches_over(rule: Rule, segment: Segment, locations: Locations) -> bool:
    """Whether the segment names none of the files that a rule for reading covers, and just searches a folder above."""
    if rule.kind != "read" or segment.expansion:
        return False
    pattern = PathPattern(rule.target, locations)
    return all(
        within(touch.path, locations.root) and not (pattern.matches(touch.path) or pattern.matches(touch.spelled))
        for touch in segment.touches
        if touch.access in _ACCESSES["read"]
    )


def reads_git_objects(segment: Segment) -> bool:
    """Whether it is git, and could print a file that is hidden in the tree."""
    program, *rest = segment.words or ("",)
    return program == "git" and rest[:1] != ["add"] and rest != ["diff"]


def _words(segment: Segment, wanted: str) -> tuple[str, ...]:
    """A wrapper's words run on into the inner program's, for a rule that names that program."""
    if not segment.handed_on or segment.handed_on[0] not in wanted.split():
        return segment.words
    inner = segment.handed_on[1:]
    bundles = (word for word in inner if word[:1] == "-" and word[1:].isalpha())
    return (*segment.words, *inner, *(f"-{letter}" for word in bundles for letter in word[1:]))


def _composed(text: str) -> str:
    """An accent or a space may be saved in more than one way."""
    return normalize("NFKC", text)


def _starts_with(words: tuple[str, ...], wanted: list[str]) -> bool:
    """The rule's plain words lead the command's, and its flags stand anywhere."""
    plain = [word for word in wanted if not word.startswith("-") and word != "*"]
    if not plain or not words:
        return False
    plain, words = [*map(_composed, plain)], (*map(_composed, words),)
    program = os.path.basename(plain[0]).lower()
    # `python3` and `python` are one program, and `python3.12` is one of its kind.
    if program in ("python3", "pip3"):
        program = program.removesuffix("3")
    if not (fnmatchcase(words[0].lower(), program) or plain_name(words[0]) == program):
        return False
    # A flag that Sentinel does not know may have a value, so other words may come between.
    remaining = iter(word for word in words[1:] if word not in ("run", "run-script"))
    if not all(any(fnmatchcase(word, each) for word in remaining) for each in plain[1:] if each != "run"):
        return False
    flags = [word.partition("=")[0] for word in wanted if word.startswith("-")]
    if any(word.startswith("+") for word in words):
        implied = ["--force"]
    else:
        implied = []
    given = {*words, *implied}
    given = given.union(*(spellings for spellings in _SAME_FLAG if not spellings.isdisjoint(given)))
    return all(
        any(fnmatchcase(word, flag) for word in given) or all(f"-{letter}" in given for letter in flag[1:])
        for flag in flags
    )


def _covers(rule: Rule, touch: Touch, locations: Locations, walks: Walks) -> bool:
    if touch.access == "variable":
        return fnmatchcase(f"${touch.path}", rule.target.strip())
    pattern = PathPattern(rule.target, locations)
    if pattern.matches(touch.path) or (touch.spelled and pattern.matches(touch.spelled)):
        return True
    if not (pattern.overlaps(touch.path) and (touch.search or touch.access == "delete") and os.path.isdir(touch.path)):
        return False
    try:
        return any(map(pattern.matches, walks.files(touch.path, touch.search or Search())))
    except TooManyFiles:
        return True
