"""One file's hunks as lines to draw, and the way back from chosen lines to hunks."""

from collections.abc import Callable, Sequence
from itertools import groupby

from sentinel_tui.checkpoints.hunks import NO_NEWLINE, Choice, Hunk
from sentinel_tui.printable import printable
from sentinel_tui.review.comments import Comment
from sentinel_tui.ui.timeline.diff import DiffPainter, Line, pieces

COMPARED_CHARACTERS = 100
"""A comment keeps only the start of a long line."""


class FileDocument:
    """Each hunk is a heading and then its lines. A line is named by its index in `painter.lines`."""

    def __init__(
        self, path: str = "", hunks: Sequence[Hunk] = (), shown: Callable[[Hunk], Hunk] = lambda hunk: hunk
    ) -> None:
        """`shown` gives a hunk as it may be shown and quoted, with its keys blanked."""
        self._shown = [shown(each) for each in hunks]
        self.path, self.hunks = path, hunks
        self.headings: list[int] = []
        self._sources: list[tuple[int, int | None]] = []
        """For each line, its hunk's index and its own within the hunk. A heading has none of its own."""
        lines: list[Line] = []
        hides_returns = all(each.text.endswith("\r\n") for hunk in hunks for each in hunk.lines if "\n" in each.text)
        for number, hunk in enumerate(self._shown):
            self.headings.append(len(lines))
            lines.append(Line("note", ""))
            self._sources.append((number, None))
            for place, each in enumerate(hunk.lines):
                text = each.text.removesuffix("\r\n" if hides_returns else "\n")
                line_number = each.old_number if each.mark == "-" else each.number
                parts = pieces(Line("code", text, path, each.mark, line_number, each.old_number))
                lines += parts
                self._sources += [(number, place)] * len(parts)
        self.painter = DiffPainter(lines)

    def hunk_index(self, line: int) -> int:
        return self._sources[line][0]

    def hunk_at(self, line: int) -> Hunk:
        return self.hunks[self.hunk_index(line)]

    def is_heading(self, line: int) -> bool:
        return self._sources[line][1] is None

    def ending_note(self, line: int) -> str:
        hunk, place = self._sources[line]
        is_last_piece = self._sources[line + 1 : line + 2] != [(hunk, place)]
        if place is not None and is_last_piece and not self.hunks[hunk].lines[place].text.endswith("\n"):
            return NO_NEWLINE
        return ""

    def number_at(self, line: int) -> int:
        """In the file as it stands. A heading has that of its hunk's first change."""
        hunk, place = self.hunk_at(line), self._sources[line][1]
        if place is None:
            return next((max(each.number, 1) for each in hunk.lines if each.mark != " "), 1)
        return max(hunk.lines[place].number, 1)

    def same_line(self, before: "FileDocument", line: int) -> int:
        """Where a line of an earlier document of this file is now. If its hunk has gone, the one in its place."""
        if not (before.hunks and self.hunks):
            return 0
        index, ids = before.hunk_index(line), [each.id for each in self.hunks]
        if before.hunks[index].id in ids:
            return self.headings[ids.index(before.hunks[index].id)] + line - before.headings[index]
        return self.headings[min(index, len(ids) - 1)]

    def choices(self, lines: Sequence[int]) -> list[Choice]:
        """The changed ones among these lines, as runs within their hunks."""
        sources = (self._sources[line] for line in lines)
        places = sorted({(hunk, place) for hunk, place in sources if place is not None})
        choices = []
        for (index, _), group in groupby(enumerate(places), lambda pair: (pair[1][0], pair[1][1] - pair[0])):
            hunk, run = self.hunks[index], [place for _, (_, place) in group]
            if any(hunk.lines[place].mark != " " for place in run):
                choices.append(Choice(hunk, range(run[0], run[-1] + 1)))
        return choices

    def blank_comment(self, lines: Sequence[int]) -> Comment:
        """A comment on these lines, yet without words. A heading alone stands for all that its hunk changed."""
        hunk = self._shown[self.hunk_index(lines[-1])]
        sources = dict.fromkeys(self._sources[line] for line in lines)
        quoted = [self._shown[index].lines[place] for index, place in sources if place is not None]
        quoted = quoted or [each for each in hunk.lines if each.mark != " "]
        standing = [each.number for each in quoted if each.mark != "-"]
        numbers = standing or [each.old_number for each in quoted] or [0]
        return Comment(
            self.path,
            text="",
            typed="",
            first=min(numbers),
            last=max(numbers),
            is_on_removed=bool(quoted) and not standing,
            quoted=tuple(each.mark + each.text for each in quoted),
            hunk=hunk.id,
        )

    def line_of(self, comment: Comment) -> int:
        """The line that a comment stands under, also after it has moved. If it has gone, the first heading."""
        lines = self.painter.lines
        if not comment.quoted:
            return 0
        start = comment.quoted[-1][:COMPARED_CHARACTERS]
        matches = (index for index, line in enumerate(lines) if line.number and _quoted_start(line) == start)

        def distance(index: int) -> tuple[bool, int]:
            return self.hunk_at(index).id != comment.hunk, abs(lines[index].number - comment.last)

        return min(matches, key=distance, default=0)


def _quoted_start(line: Line) -> str:
    return printable(line.sign + line.text[:COMPARED_CHARACTERS].rstrip("\r"))[:COMPARED_CHARACTERS]
