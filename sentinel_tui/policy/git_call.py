"""A git command's words, sorted as far as is needed to tell which objects it can print."""

import os
import re
from collections.abc import Sequence

from msgspec import Struct

from sentinel_tui.repo.git_arguments import GLOBAL_OPTIONS_WITH_VALUE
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
PRINT_NO_CONTENT = frozenset(
    "remote pull ls-remote ls-files ls-tree rev-parse merge-base describe name-rev"
    " show-ref show-branch symbolic-ref check-ignore check-attr count-objects hash-object rm mv clean"
    " init help version var gc repack prune verify-pack verify-commit verify-tag cherry rebase submodule apply am"
    " maintenance lfs sparse-checkout update-ref write-tree credential".split()
)
_PRINTS_LINES = lazy(
    r"-[puUcWSGLI]|--(patch.*|unified|binary|(word-diff|color-words).*|cc|dd|check|.*-diff|diff-merges)"
)
_PRINTS_NAMES = lazy(r"-s|--(no-patch|quiet|raw|summary|compact-summary|(num|short|dir)?stat|name-(only|status))")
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
    """One git command: its folder, subcommand, flags, revisions and paths."""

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


def can_expose(call: GitCall) -> bool:
    """Decided from the words alone, so that most commands cost nothing."""
    name = call.subcommand
    if name in ("clone", "push", "fetch"):
        # A copy in a folder of this machine can be read there.
        return name != "fetch" and any(word.startswith((".", "/", "file:")) for word in call.operands[:1])
    if name == "config":
        return call.has("--blob")
    if name in ("for-each-ref", "tag", "branch"):
        # A ref may point straight at a file's content, which this format prints.
        return any(re.search(r"%\(\*?raw", word) for word in (*call.operands, *call.values("--format")))
    if name == "fsck":
        return call.has("--lost-found")
    if name in ("status", "commit", "add", "stage"):
        return call.has("-p", "--patch", "-i", "--interactive") or (name != "add" and call.has("-v", "--verbose"))
    if name == "cat-file":
        return not call.flags or not all(flag in ("-t", "-s", "-e") for flag, _ in call.flags)
    if name.startswith("diff") and (call.has("--no-index") or not prints_lines(call, by_default=True)):
        return False
    if name == "worktree":
        return call.operands[:1] == ["add"]
    return bool(name) and name not in PRINT_NO_CONTENT


def prints_lines(call: GitCall, *, by_default: bool) -> bool:
    """Whether it prints the lines of files. `by_default` is what its subcommand does with no flag."""
    names = [name for name, _ in call.flags if not name.startswith("--no-") or name == "--no-patch"]
    if any(map(_PRINTS_LINES.fullmatch, names)) or UNKNOWN in call.operands:
        return True
    return by_default and not any(map(_PRINTS_NAMES.fullmatch, names))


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
    elif word in GLOBAL_OPTIONS_WITH_VALUE and words:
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
            if words and not rest:
                call.flags.append((f"-{letter}", words.pop()))
            else:
                call.flags.append((f"-{letter}", rest))
            return
        if re.fullmatch(r"\d+%?", rest):
            call.flags.append((f"-{letter}", rest))
            return
        call.flags.append((f"-{letter}", ""))
