"""Reads a command's text into segments."""

import re
import sys
from collections.abc import Callable
from contextlib import suppress

from sentinel_tui.shell.lexer import DEEPEST_NESTING
from sentinel_tui.shell.places import Places
from sentinel_tui.shell.programs import Catalogue
from sentinel_tui.shell.reading import Segment
from sentinel_tui.shell.scripts import Scripts
from sentinel_tui.shell.syntax import TooLarge, Unreadable
from sentinel_tui.shell.walker import Walker, unreadable

LONGEST_COMMAND = 1_000_000
MOST_FRAGMENTS = 500
_FRAMES_FOR_A_LEVEL = 30


class Reader:
    def __init__(self, places: Places, catalogue: Catalogue, is_secret: Callable[[str], bool]) -> None:
        self._places = places
        self._catalogue = catalogue
        self._scripts = Scripts(places, is_secret)
        sys.setrecursionlimit(max(sys.getrecursionlimit(), 1000 + DEEPEST_NESTING * _FRAMES_FOR_A_LEVEL))

    def read(self, command: str, cwd: str) -> list[Segment]:
        """`cwd` has its links resolved. Raises TooLarge past a limit."""
        if len(command) > LONGEST_COMMAND // 4 and len(command.encode(errors="replace")) > LONGEST_COMMAND:
            raise TooLarge("it is longer than 1 MB")
        walker = Walker(command, self._places, self._catalogue, self._scripts)
        grader, whole = walker.grader, (0, len(command))
        try:
            if "\0" in command:
                raise Unreadable("it holds a NUL character")
            walker.read(command, cwd)
        except Unreadable as error:
            grader.give_up(whole, unreadable(error))
        except RecursionError:
            raise TooLarge(f"it nests more than {DEEPEST_NESTING} levels deep") from None
        for segment in list(grader.segments) if grader.files.rewritten else ():
            if segment.definition and not grader.files.rewritten.isdisjoint(segment.definition.files):
                grader.give_up(segment.span, "It runs a script that the same command writes.")
        if any(segment.why.startswith("Sentinel cannot follow") for segment in grader.segments):
            return grader.segments + self._fragments(command, cwd)
        return grader.segments

    def _fragments(self, command: str, cwd: str) -> list[Segment]:
        """Text that is not understood must not hide what would be refused, or asked about every time, alone."""
        walker = Walker(command, self._places, self._catalogue, self._scripts)
        pieces = re.finditer(r"[^;&|\n()`{}]+", command.replace("\0", ""))
        for _, piece in zip(range(MOST_FRAGMENTS), pieces, strict=False):
            text = re.sub(r"""["'\\]|^(\s*(then|do|else|elif|if|while|until|!)\s)+|<<.*""", "", piece[0])
            with suppress(Unreadable):
                walker.read(text, cwd, piece.span())
        return [
            each
            if each.grade == "destroy"
            else Segment(each.span, "look", "", "", each.touches, each.words, None, "", each.off_limits)
            for each in walker.grader.segments
        ]
