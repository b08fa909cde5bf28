"""The value of a word before the command has run: known text, or what little is known of it."""

import re

from msgspec import Struct

from sentinel_tui.repo.lazy_re import lazy
from sentinel_tui.shell.types import Touch

DIGITS = "\0"
"""Stands for a number that is only known at run time. No command can hold this character."""
PRINTED_DIGITS = DIGITS * 2
"""A number that a program printed, which is nothing at all if the program failed."""
GAP = "${unknown}"
"""Stands in an outline for what is only known at run time."""

_NUMBER = lazy(r"[-+]?[\d\0]+", re.ASCII)


class Unknown(Struct, frozen=True):
    """A value that is only known at run time."""

    start: str = ""
    """The text that it is known to begin with."""
    splits: bool = False
    """Unquoted, so it may become any number of words."""
    is_token: bool = False
    """One word that is no flag and no path, such as a commit's hash."""
    found: tuple[Touch, ...] = ()
    """It is file names, and these searches cover them."""
    found_in: str = ""
    """The folder that those names are relative to."""
    outline: str = GAP
    """All of its text, with a gap for each part that is not known."""

    @property
    def may_be_flag(self) -> bool:
        return not self.is_token and (self.splits or self.start[:1] in ("", "-"))


class Array(Unknown, frozen=True):
    """A shell array. Its items are known only to `"${name[@]}"`."""

    items: tuple["Value", ...] = ()


class Matched(str):
    """A name that a glob gave."""

    __slots__ = ()


Value = str | Unknown
UNKNOWN = Unknown()


def outline(value: Value) -> str:
    return (value if isinstance(value, str) else value.outline).replace(DIGITS, "0")


def is_number(value: object) -> bool:
    return isinstance(value, str) and _NUMBER.fullmatch(value) is not None


def are_countable(words: list[Value]) -> bool:
    """Whether it is certain which of these is the first, the second and so on."""
    return not any(word.splits if isinstance(word, Unknown) else isinstance(word, Matched) for word in words)
