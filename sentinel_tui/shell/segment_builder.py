"""One program's segment, while its arguments are being read."""

import re
import shlex

from msgspec import Struct

from sentinel_tui.repo.environment import is_secret_name
from sentinel_tui.repo.lazy_re import lazy
from sentinel_tui.shell.types import SEVERITY, Grade, Span, Touch
from sentinel_tui.shell.values import DIGITS, Value

_NEEDS_NO_QUOTES = lazy(r"[\w@%+=:,./~^*\0-]+")


class Site(Struct):
    """Where a simple command runs, and with what."""

    span: Span
    cwd: str
    stdin: Value | None
    variables: dict[str, Value]
    """Those that the command's own text puts in the program's environment."""
    depth: int


class SegmentBuilder:
    """Collects a segment's grade, touched paths and shape words."""

    def __init__(self, grade: Grade, why: str, cwd: str) -> None:
        self.grade: Grade = grade
        self.why = why
        self.cwd = cwd
        self.flags: set[str] = set()
        self.literals: list[str] = []
        self.details: list[str] = []
        """Words that narrow the shape to one target or amount. A deny rule holds with or without them."""
        self.touches: list[Touch] = []
        self.files: list[str] = []
        """Those whose contents choose what runs."""
        self.tasks: list[str] = []
        self.shell_texts: list[str] = []
        self.ports: list[int] = []
        """For each URL, its port on this machine's loopback, or 0 for another host."""
        self.shape = ""
        """Replaces the table's, where the operands decide what the program does."""
        self.inline = ""
        """Why only this segment's exact text can be remembered."""
        self.confusion = ""
        """Why only the whole command's exact text can be remembered."""

    def raise_to(self, grade: Grade, why: str) -> None:
        if SEVERITY[grade] > SEVERITY[self.grade]:
            self.grade, self.why = grade, why

    def keep(self, text: str, flag: str = "") -> None:
        """Makes a word a part of the shape."""
        if flag:
            self.flags.discard(flag)
            self.flags.add(f"{flag}={quoted(text)}")
        else:
            self.literals.append(quoted(text))


def quoted(text: str) -> str:
    return (text if _NEEDS_NO_QUOTES.fullmatch(text) else shlex.quote(text)).replace(DIGITS, "<n>")


def without_password(text: str) -> str:
    """Shapes are stored, so a URL's password and a secret variable's value stay out of them."""
    name, equals, _ = text.partition("=")
    if equals and name.isidentifier() and is_secret_name(name) and "://" not in text:
        return f"{name}=secret"
    if "://" in text:
        return re.sub(r"(://[^/:@]*+):[^/@]*+@", r"\1@", text)
    return text
