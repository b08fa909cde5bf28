"""A git command's words, sorted as far as is needed to tell which objects it can print."""

import os
import re
from collections.abc import Sequence

from msgspec import Struct

from sentinel_tui.repo.lazy_re import lazy
from sentinel_tui.shell.values import DIGITS

UNKNOWN = "<only known at run time>"
_HARMLESS_GLOBAL = lazy(r"-[pP]|--(no-pager|paginate|no-optional-locks|no-replace-objects|version|help)")
_HARMLESS_SETTING = lazy(r"(?i)(user|color|advice|pager|commit)\..*|core\.(pager|quotepath|editor)=.*|diff\.noprefix.*")
_LONG_WITH_VALUE = lazy(
    r"--(max-count|skip|since|after|until|before|author|committer|grep|source|output|prefix|date|diff-filter"
    r"|output-directory|message|exclude|glob|reason|(src|dst)-prefix|stat-[\w-]+|diff-algorithm|diff-merges"
    r"|word-diff-regex|color-moved-ws|inter-hunk-context|ignore-matching-lines|output-indicator-\w+)"
)
_LOG_LETTERS = "nSGLIO"
_LETTERS_WITH_VALUE = {
    "grep": "efABCm",
    "blame": "LS",
    "annotate": "LS",
    "archive": "o",
    "format-patch": "ov",
    "restore": "s",
    "checkout": "bB",
    "switch": "cC",
    "worktree": "bB",
    "commit": "mFCc",
    "merge": "msX",
    "cherry-pick": "mX",
    "revert": "mX",
    "stash": "mn",
    **dict.fromkeys(("log", "show", "whatchanged", "reflog", "rev-list", "shortlog"), _LOG_LETTERS),
    **dict.fromkeys(("diff", "diff-tree", "diff-index", "diff-files"), "SGIO"),
}


class GitCall(Struct):
    folder: str
    subcommand: str = ""
    flags: list[tuple[str, str]] = []
    """Each with its value, or ''."""
    operands: list[str] = []
    """Those before `--`: revisions, or paths."""
    paths: list[str] = []
    is_unclear: bool = False
    """A word is only known at run time, or a global option may change what the others mean."""
    has_computed_revision: bool = False
    """An operand holds a number or a hash that is only known at run time."""

    def has(self, *names: str) -> bool:
        return any(name in names for name, _ in self.flags)

    def values(self, *names: str) -> list[str]:
        return [value for name, value in self.flags if name in names]


def git_call(arguments: Sequence[str | None], folder: str) -> GitCall:
    """`arguments` follow the word `git`. None stands for one that is only known at run time."""
    call = GitCall(folder)
    words = [UNKNOWN if word is None else word for word in reversed(arguments)]
    while words and not call.subcommand:
        _take_global(words, call)
    while words:
        word = words.pop()
        if word == "--":
            is_known = not any(map(_is_computed, words))
            if is_known:
                call.paths = words[::-1]
            else:
                call.paths = [":/"]
            break
        if word.startswith("--"):
            name, equals, value = word.partition("=")
            if not equals and words and _LONG_WITH_VALUE.fullmatch(name) and not _is_log_source(name, call):
                value = words.pop()
            call.flags.append((name, value))
        elif re.fullmatch(r"-\d+", word):
            call.flags.append(("--max-count", word[1:]))
        elif word.startswith("-") and word != "-":
            _take_letters(word[1:], words, call)
        else:
            call.operands.append(word)
    call.has_computed_revision = any(DIGITS in word for word in call.operands)
    call.is_unclear |= UNKNOWN in call.operands
    for name, value in call.flags:
        # A number in a new branch's name or in a message chooses no object.
        call.is_unclear |= UNKNOWN in value or (DIGITS in name + value and name not in ("-b", "-c", "-m"))
    return call


def _is_computed(word: str) -> bool:
    return UNKNOWN in word or DIGITS in word


def _is_log_source(name: str, call: GitCall) -> bool:
    """`--source` takes a value only after `git restore`."""
    return name == "--source" and call.subcommand != "restore"


def _take_global(words: list[str], call: GitCall) -> None:
    word = words.pop()
    if word == "-C" and words:
        folder = words.pop()
        if _is_computed(folder):
            call.is_unclear = True
        else:
            call.folder = os.path.realpath(os.path.join(call.folder, folder))
    elif word == "-c" and words:
        call.is_unclear |= not _HARMLESS_SETTING.fullmatch(words.pop())
    elif word in ("--git-dir", "--work-tree", "--namespace") and words:
        words.pop()
        call.is_unclear = True
    elif word.startswith("-"):
        call.is_unclear |= not _HARMLESS_GLOBAL.fullmatch(word)
    else:
        call.subcommand = word or UNKNOWN


def _take_letters(letters: str, words: list[str], call: GitCall) -> None:
    for position, letter in enumerate(letters):
        rest = letters[position + 1 :]
        if letter in _LETTERS_WITH_VALUE.get(call.subcommand, ""):
            call.flags.append((f"-{letter}", words.pop() if words and not rest else rest))
            return
        if re.fullmatch(r"\d+%?", rest):
            call.flags.append((f"-{letter}", rest))
            return
        call.flags.append((f"-{letter}", ""))
