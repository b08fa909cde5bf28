"""What the rules about care take, and what they give."""

from collections import Counter
from collections.abc import Iterable
from typing import Literal, NamedTuple, get_args

from msgspec import Struct

from sentinel_tui.checkpoints.hunks import ChangedFile

Kind = Literal["key", "gate", "dependency", "test", "check", "protected"]
"""Files are shown in this order."""
MAX_NAMED = 6


class Concern(Struct, frozen=True):
    """One reason to read a file with care. Its words are safe on a terminal, and hold no key."""

    kind: Kind
    reason: str
    details: tuple[str, ...] = ()
    """A gated file's blast radius."""
    line: int = 0
    """Where to look in the file as it stands, or 0."""


class Care(Struct, frozen=True):
    """Both are by path. A file with a concern is never folded."""

    concerns: dict[str, tuple[Concern, ...]] = {}
    folded: dict[str, str] = {}
    """Why, such as `lock file`."""

    def ordered(self, files: Iterable[ChangedFile]) -> list[ChangedFile]:
        """Those with concerns, then the ordinary ones, then the folded ones."""
        kinds = get_args(Kind)

        def rank(file: ChangedFile) -> tuple[bool, int, str]:
            ranks = [kinds.index(concern.kind) for concern in self.concerns.get(file.path, ())]
            return file.path in self.folded, min(ranks, default=len(kinds)), file.path

        return sorted(files, key=rank)


class Versions(NamedTuple):
    """A changed file's two texts. One that is absent or not shown is empty."""

    file: ChangedFile
    before: str
    after: str

    @property
    def name(self) -> str:
        return self.file.path.rpartition("/")[2]

    def new_lines(self) -> list[tuple[int, str]]:
        """Each with its number. A line that only moved, or was indented, is not new."""
        return _only_in(self.after, self.before)

    def lost_lines(self) -> list[tuple[int, str]]:
        return _only_in(self.before, self.after)


def _only_in(text: str, other: str) -> list[tuple[int, str]]:
    left = Counter(map(str.strip, other.split("\n")))
    found = []
    for number, line in enumerate(text.split("\n"), 1):
        stripped = line.strip()
        if left.get(stripped):
            left[stripped] -= 1
        elif stripped:
            found.append((number, line))
    return found
