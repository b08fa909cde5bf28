"""Shortens a long text to its start and its end, and a long list to its first names."""

import re
from collections.abc import Sequence

# A little more goes, so that the cut falls between lines or words: half a key would not be redacted.
_PART_OF_A_LINE = re.compile(r"[^\n]{0,400}\n")
_PART_OF_A_WORD = re.compile(r"[\w+/=.-]{0,400}(?![\w+/=.-])")


class Clipped:
    """Takes text in pieces, and holds no more than `keep` characters of it."""

    def __init__(self, keep: int) -> None:
        self._keep = keep
        self._text = ""
        self._length = 0

    def add(self, text: str) -> None:
        self._length += len(text)
        self._text += text
        excess = len(self._text) - self._keep
        if excess > 0:
            middle = self._keep // 2
            self._text = self._text[:middle] + self._text[middle + excess :]

    def __str__(self) -> str:
        if self._length <= self._keep:
            return self._text
        middle = self._keep // 2
        head, tail = _after_the_cut(self._text[:middle][::-1])[::-1], _after_the_cut(self._text[middle:])
        return f"{head}\n[{self._length - len(head) - len(tail):,} characters left out]\n{tail}"


def clipped(text: str, keep: int) -> str:
    whole = Clipped(keep)
    whole.add(text)
    return str(whole)


def start_of(text: str, keep: int) -> str:
    """At most its first `keep` characters, less a word that the cut would split, unless that is the only one."""
    start = text[:keep]
    if len(text) <= keep or text[keep].isspace() or start[-1:].isspace():
        return start
    return start.rsplit(maxsplit=1)[0]


def end_of(text: str, keep: int) -> str:
    """At most its last `keep` characters, from the start of a line or a word where one is near."""
    if len(text) <= keep:
        return text
    return _after_the_cut(text[-keep:])


def _after_the_cut(text: str) -> str:
    for part in (_PART_OF_A_LINE, _PART_OF_A_WORD):
        found = part.match(text)
        if found and found.end() < len(text):
            return text[found.end() :]
    return text


def name_some(names: Sequence[str], most: int, separator: str = ", ") -> str:
    """The first `most` names and how many are left out, as in "a, b and 3 more"."""
    text = separator.join(names[:most])
    if len(names) > most:
        text += f" and {len(names) - most:,} more"
    return text
