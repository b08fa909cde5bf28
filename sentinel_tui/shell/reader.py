"""Reads a command's text into segments."""

import sys
from collections.abc import Callable
from contextlib import suppress
from itertools import count

from sentinel_tui.repo.lazy_re import lazy
from sentinel_tui.repo.paths import Places
from sentinel_tui.shell.lexer import DEEPEST_NESTING
from sentinel_tui.shell.programs import Catalogue
from sentinel_tui.shell.reading import Segment, Span
from sentinel_tui.shell.scope import Scope
from sentinel_tui.shell.scripts import Scripts
from sentinel_tui.shell.syntax import TooLarge, Unreadable
from sentinel_tui.shell.walker import Walker

LONGEST_COMMAND = 1_000_000
MOST_DOUBTS = 50
"""Each holds the whole command, so more of them would only cost time."""
_FRAMES_FOR_A_LEVEL = 30
_NOT_TEXT = lazy(r"[\0\ud800-\udfff]")
_KEYWORDS = r"^(\s*+(then|do|else|elif|if|while|until|!|\{)\s)+|<<.*"
_BARE = lazy(rf"""\\\n|["'\\]|{_KEYWORDS}""")
_FRAGMENTS = (
    (lazy(r"""(?:\\\n|'[^']*'|"[^"]*"|[^;&|\n()`])++"""), lazy(_KEYWORDS)),
    (lazy(r"(?:\\\n|[^;&|\n()`{}])++"), _BARE),
    (lazy(r"""[^;&|\n()`{}'"]+"""), _BARE),
)
"""Ways to cut a text into pieces, each with what to drop from a piece."""


class Reader:
    def __init__(self, places: Places, catalogue: Catalogue, is_secret: Callable[[str], bool]) -> None:
        self._places = places
        self._catalogue = catalogue
        self._is_secret = is_secret
        self._floor = Reader(places, catalogue.floor, is_secret) if catalogue.floor else None
        sys.setrecursionlimit(max(sys.getrecursionlimit(), 1000 + DEEPEST_NESTING * _FRAMES_FOR_A_LEVEL))

    def read(self, command: str, cwd: str) -> list[Segment]:
        """`cwd` has its links resolved. Raises TooLarge past a limit."""
        segments = self._read(command, cwd)
        if self._floor is None:
            return segments
        # No addition to a built-in table hides destruction: not a `when`, a flag's role or a new subcommand.
        destroying = {each.span for each in segments if each.grade == "destroy"}
        barred = {each.span for each in segments if each.off_limits}
        return segments + [
            each
            for each in self._floor.read(command, cwd)
            if (each.grade == "destroy" and each.span not in destroying)
            or (each.off_limits and each.span not in barred)
        ]

    def _read(self, command: str, cwd: str) -> list[Segment]:
        if len(command) > LONGEST_COMMAND // 4 and len(command.encode(errors="replace")) > LONGEST_COMMAND:
            raise TooLarge("it is longer than 1 MB")
        walker = self._walker(command)
        grader, whole = walker.grader, (0, len(command))
        try:
            if "\0" in command or (not command.isascii() and _NOT_TEXT.search(command)):
                raise Unreadable("it holds a NUL character or bytes that are not text")
            walker.read(command, Scope((cwd,), {}))
        except Unreadable as error:
            walker.give_up(whole, error)
        except RecursionError:
            raise TooLarge(f"it nests more than {DEEPEST_NESTING} levels deep") from None
        for segment in list(grader.segments) if grader.files.rewritten else ():
            if segment.definition and not grader.files.rewritten.isdisjoint(segment.definition.files):
                grader.give_up(segment.span, "It runs a script that the same command writes.")
        doubts = count()
        segments = [
            each
            for each in grader.segments
            if each.shape is not command or each.grade != "opaque" or each.words or next(doubts) < MOST_DOUBTS
        ]
        return segments + self._fragments(command, walker.unread, cwd) if walker.is_lost else segments

    def _walker(self, command: str) -> Walker:
        return Walker(command, self._places, self._catalogue, Scripts(self._places, self._is_secret))

    def _fragments(self, command: str, nested: dict[str, Span], cwd: str) -> list[Segment]:
        """Text that is not understood must not hide what would be refused, or asked about every time, alone."""
        walker = self._walker(command)
        pieces = {
            noise.sub("", piece[0]).strip(): span or piece.span()
            for text, span in [(command, None), *nested.items()]
            for cut, noise in _FRAGMENTS
            for piece in cut.finditer(_NOT_TEXT.sub(" ", text))
        }
        scope = Scope((cwd,), {})
        for piece, span in pieces.items():
            with suppress(Unreadable):
                scope = Scope((cwd,), walker.read(piece, scope, span).values)
        return [
            each
            if each.grade == "destroy"
            else Segment(each.span, "look", "", "", each.touches, each.words, None, "", each.off_limits)
            for each in walker.grader.segments
        ]
