"""What bash 3.2 reads differently from later versions. macOS has it as `bash` and `sh`, so there all of it is opaque.

It finds the end of `$(…)` by counting brackets and quotes, also those in a heredoc, a comment or a `case` pattern.
So a commit message with `1)` in it ends the substitution, and the rest of the message is read as commands.
"""

import sys

from sentinel_tui.repo.lazy_re import lazy
from sentinel_tui.shell.syntax import Part, Text, Unreadable

IS_INSTALLED = sys.platform == "darwin"

_MARK = lazy(r"""(?s)\\.?|\$[({]|[()}'"`\n]|(?<![^\s;&|()<>])#""")
_CLOSERS = {"(": ")", "$(": ")", "${": "}", "'": "'", '"': '"', "`": "`", "#": "\n"}
_OPENERS_WITHIN = {")": ("(", "$(", "'", '"', "`", "#"), '"': ("$(", "${", "`"), "}": ("$(", "${", "'", '"', "`")}
_BRACES = lazy(r"(?s)(?<!\$)\{[^{}]*(,|\.\.)")
_REWRITTEN = lazy(r"""\\\n|\$['"]""")


def check_substitution(text: str, start: int, end: int) -> None:
    """For one that later versions read from `start` up to `end`, which is just past its closing bracket."""
    if not IS_INSTALLED:
        return
    if text[start - 2] != "$" and _BRACES.search(text, start, end):
        raise Unreadable("macOS's bash 3.2 expands braces around a whole `<(…)`")
    # It looks for the end twice, and passes over comments only sometimes.
    for has_comments in (False, True):
        unclosed = _unclosed(text[start:end], has_comments=has_comments)
        is_syntax_error = unclosed == "'" and text.find("'", end) < 0
        if unclosed != "" and not is_syntax_error:
            raise Unreadable("macOS's bash 3.2 may end a `$(…)` elsewhere")


def check_heredoc_in_substitution(body: str) -> None:
    if IS_INSTALLED and _REWRITTEN.search(body):
        raise Unreadable("macOS's bash 3.2 rewrites this heredoc, which may move its end")


def check_word(parts: list[Part], *, ends_text: bool) -> None:
    if not IS_INSTALLED:
        return
    if ends_text and parts[-1] == Text("\\", True):
        raise Unreadable("macOS's bash 3.2 drops a backslash at the very end")
    if Text("$", False) in parts and not all(isinstance(part, Text) for part in parts):
        raise Unreadable("macOS's bash 3.2 does not split a word that holds a lone `$`")


def check_padded_range() -> None:
    if IS_INSTALLED:
        raise Unreadable("macOS's bash 3.2 drops the zeros of a range such as `{01..10}`")


def _unclosed(text: str, *, has_comments: bool) -> str | None:
    """The innermost closer that is still awaited at the end, '' if none is, or None if the first came too soon."""
    awaited, at = [")"], 0
    while awaited and (found := _MARK.search(text, at)):
        mark, at = found[0], found.end()
        if mark[0] == "\\" and awaited[-1] in "'\n":
            at = found.start() + 1
        elif mark == awaited[-1]:
            awaited.pop()
        elif mark in _OPENERS_WITHIN.get(awaited[-1], ()) and (has_comments or mark != "#"):
            awaited.append(_CLOSERS[mark])
    if awaited:
        return awaited[-1]
    return "" if at == len(text) else None
