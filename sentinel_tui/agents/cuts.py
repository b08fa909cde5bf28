"""Drops what is next to a cut in a tool's result. It may be part of a secret, which is blanked only when whole."""

import re
from collections.abc import Callable
from uuid import uuid4

from msgspec import Struct

_NEXT_TO_CUT = r".{0,200}[\w+/=.~%-]*"
"""Enough of a line for a passphrase, and the rest of a token, which can be longer."""
_ELLIPSIS = r"\.\.\."
_AFTER_A_LONG_LINE = rf"{_ELLIPSIS}(?<=[^\n]{{1000}})"
"""A line is cut at 2,000 UTF-16 units. In a shorter one, a mark is the file's own text."""
_NEVER = "(?!)"


class Cuts(Struct, frozen=True):
    """One agent's marks, as patterns: those that follow what it kept, and those that come before it."""

    after_kept: str
    before_kept: str = _NEVER

    def blanked(self, text: str, redact: Callable[[str], str]) -> str:
        # The cuts are found first, since blanking can make a long line short.
        end, start = f" {uuid4().hex}", f"{uuid4().hex} "
        text = re.sub(self.after_kept, rf"{end}\g<0>", text)
        text = re.sub(self.before_kept, rf"\g<0>{start}", text)
        *cut_short, rest = redact(text).split(end)
        return re.sub(start + _NEXT_TO_CUT, "", "".join(map(without_cut_end, cut_short)) + rest)


_CLAUDE_MARK = rf"\s{{1,2}}{_ELLIPSIS} \[\d+ characters truncated\] {_ELLIPSIS}\s{{1,2}}"
CLAUDE_CUTS = Cuts(_CLAUDE_MARK, _CLAUDE_MARK)
_CODEX_MARK = r"…\d+ (?:tokens|chars) truncated…"
CODEX_CUTS = Cuts(_CODEX_MARK, _CODEX_MARK)
GEMINI_CUTS = Cuts(rf"{_AFTER_A_LONG_LINE} \[truncated\]")
OPENCODE_CUTS = Cuts(
    # A read, or a search.
    rf"{_AFTER_A_LONG_LINE}(?= \(line truncated to \d+ chars\)|\n|\Z)",
    # A command, or one that was interrupted.
    rf"{_ELLIPSIS}output truncated{_ELLIPSIS}\s+Full output saved to: .*\n\n|\A{_ELLIPSIS}\n\n",
)


def without_cut_end(text: str) -> str:
    return re.sub(rf"\A{_NEXT_TO_CUT}", "", text[::-1])[::-1]
