"""Finds the uses of git in code that is not read as shell commands: inline code, scripts and other opaque text.

The search is by words, so it works in any language. Where the words of a call are not all spelled out, the call
counts as one that could print anything.
"""

import re

from sentinel_tui.policy.git_call import GitCall, git_call
from sentinel_tui.repo.lazy_re import lazy
from sentinel_tui.shell.types import Segment

MAX_CALLS = 50
MAX_CALL_LENGTH = 500

_RUNS_OTHER_COMMANDS = ("rebase", "submodule")
_NAME_PARTS = ("git", "dulwich", "pydriller", "rugged")
"""Text with none of these needs no closer look."""
_COMMENT_LINE = lazy(r"(?m)^[ \t]*(#|//).*")
_GIT = lazy(r"(?:(?<![\w.@-])|(?<=\\[nt]))git(?=[\s'\"`,;)\]}]|\\['\"]|$)")
_READS_OBJECTS = lazy(
    r"(?i)\.git\W{1,6}(objects|modules|lost-found)\b|\bimport git\b|\bfrom git[ .]|\bgit\.(repo|cmd|open)\b"
    r"|\b(pygit2|libgit2\w*|git2|gitdb|dulwich|gitpython|pydriller|simple-git|isomorphic-git|nodegit|rugged|go-git|jgit)\b"
    r"|\bgit::\w|\bgit-(cat-file|show|log|archive)\b"
)
_WORD = r"[\w./:=~^@%+-]++"
_AS_SHELL_TEXT = lazy(rf"""((?>(?: +{_WORD})*))( *(?:$|[\n;|&)]|\d?>|['"`]\s*(?:$|[,;)\n])))?""")
_AS_LIST = lazy(rf"""['"]((?>(?:\s*,\s*\[?\s*['"]{_WORD}['"])+))(\s*,?\s*\](?!\s*[+.]))?""")


def git_calls_in(segment: Segment, folder: str, *, is_git_itself: bool) -> list[GitCall]:
    """The git commands that the segment's code may run. `is_git_itself` leaves out the text of a plain git command."""
    calls: list[GitCall] = []
    for text in _code_of(segment, is_git_itself=is_git_itself):
        lowered = text.lower()
        if not any(name in lowered for name in _NAME_PARTS):
            continue
        code = _COMMENT_LINE.sub("", text)
        starts = [found.end() for found in _GIT.finditer(code)]
        if _READS_OBJECTS.search(code) or len(starts) > MAX_CALLS:
            return [git_call([None], folder)]
        calls += [_call_from(code[start : start + MAX_CALL_LENGTH], folder) for start in starts]
    return calls


def _code_of(segment: Segment, *, is_git_itself: bool) -> list[str]:
    texts = []
    if segment.definition:
        texts.append(segment.definition.text)
    if segment.lifecycle:
        texts.append(segment.lifecycle.text)
    if segment.grade == "opaque" and not is_git_itself:
        # The shape holds the code in shell quotes.
        texts.append(segment.shape.replace("'\"'\"'", "'"))
    elif "git" in segment.arguments[:-1] or (is_git_itself and _runs_other_commands(segment)):
        # A program that is not known to be a wrapper may still be one.
        texts.append(" ".join(word or "$unknown" for word in segment.arguments))
    return texts


def _runs_other_commands(segment: Segment) -> bool:
    return any(word in _RUNS_OTHER_COMMANDS for word in segment.words[1:2])


def _call_from(text: str, folder: str) -> GitCall:
    """`text` follows the word `git`, either as shell text or as the rest of a list of strings."""
    found = _AS_LIST.match(text) or _AS_SHELL_TEXT.match(text)
    assert found is not None
    words: list[str | None] = list(re.findall(_WORD, found[1]))
    is_complete = found[2] is not None and bool(words)
    if not is_complete:
        words.append(None)
    call = git_call(words, folder)
    # The code may change folder first, and then a path means something else.
    call.is_unclear |= bool(call.operands or call.paths)
    return call
