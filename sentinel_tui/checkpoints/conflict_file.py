"""A file that is in conflict with an undo, and the person's choices for it."""

import re
from dataclasses import dataclass, field
from difflib import SequenceMatcher
from typing import Literal

from sentinel_tui.checkpoints.line_diff import split_lines
from sentinel_tui.checkpoints.records import HistoryError
from sentinel_tui.checkpoints.trees import Entry

Choice = Literal["keep", "take", "both"]
_MARKER = re.compile(rb"(?:\xef\xbb\xbf)?(<{7}|={7}|>{7})(\s|$)")


@dataclass(eq=False)
class ConflictHunk:
    """Lines that differ between keeping the later change and taking it back."""

    start: int
    """How many lines of the kept version come before it."""
    kept: list[bytes]
    taken: list[bytes]
    choice: Choice | None = None

    @property
    def end(self) -> int:
        return self.start + len(self.kept)

    @property
    def can_split(self) -> bool:
        return len(self.kept) == len(self.taken) > 1


@dataclass(eq=False)
class ConflictFile:
    """Both versions already have the parts of the undo that conflict with nothing. None means no such file."""

    path: str
    why: str
    now: Entry | None
    kept: Entry | None
    taken: Entry | None
    lines: list[bytes] | None = None
    """Of the kept version. None where the contents are not shown."""
    hunks: list[ConflictHunk] = field(default_factory=lambda: [ConflictHunk(0, [], [])])
    edited: bytes | None = None
    """What the person last saved in the editor. It stands in for the choices."""

    def compare(self, kept: bytes, taken: bytes) -> None:
        self.lines, other = split_lines(kept), split_lines(taken)
        opcodes = SequenceMatcher(None, self.lines, other).get_opcodes()
        differing = [opcode[1:] for opcode in opcodes if opcode[0] != "equal"]
        if differing:
            self.hunks = [ConflictHunk(start, self.lines[start:end], other[i:j]) for start, end, i, j in differing]

    @property
    def is_whole(self) -> bool:
        """Whether the only choice is between the two versions."""
        return self.lines is None or self.kept is None or self.taken is None

    @property
    def is_settled(self) -> bool:
        if self.edited is not None:
            return self.marker_line() is None
        return all(hunk.choice for hunk in self.hunks)

    def split(self, hunk: ConflictHunk) -> None:
        """Makes a hunk of each line, since edits to neighbouring lines conflict as one."""
        index, pairs = self.hunks.index(hunk), enumerate(zip(hunk.kept, hunk.taken, strict=True))
        self.hunks[index : index + 1] = [ConflictHunk(hunk.start + n, [kept], [taken]) for n, (kept, taken) in pairs]

    def contents(self) -> bytes:
        """The file as chosen, with conflict markers around each hunk that is still open."""
        if self.edited is not None:
            return self.edited
        lines, at = self.lines or [], 0
        ending = b"\n"
        if any(line.endswith(b"\r\n") for line in lines[:1] + self.hunks[0].taken[:1]):
            ending = b"\r\n"
        result: list[bytes] = []
        for hunk in self.hunks:
            result += lines[at : hunk.start] + _chosen(hunk, ending)
            at = hunk.end
        result += lines[at:]
        ended = [line if line.endswith(b"\n") else line + ending for line in result[:-1]]
        return b"".join(ended + result[-1:])

    def marker_line(self) -> int | None:
        """The number of the first line with a marker that is not the file's own, such as a heading's underline."""
        own = {line.rstrip() for line in self.lines or ()}
        own.update(line.rstrip() for hunk in self.hunks for line in hunk.taken)
        numbered = enumerate(split_lines(self.contents()), 1)
        return next((number for number, line in numbered if _MARKER.match(line) and line.rstrip() not in own), None)

    def check_settled(self) -> None:
        if not self.is_settled:
            raise HistoryError(f"{self.path!r} is not settled yet, so nothing was undone.")


def _chosen(hunk: ConflictHunk, ending: bytes) -> list[bytes]:
    if hunk.choice:
        return {"keep": hunk.kept, "take": hunk.taken, "both": hunk.kept + hunk.taken}[hunk.choice]
    return [b"<<<<<<< keep", *hunk.kept, b"=======", *hunk.taken, b">>>>>>> take back" + ending]
