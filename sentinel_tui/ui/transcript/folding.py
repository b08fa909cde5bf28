"""Finds the runs of reads and searches that the transcript shows as one line."""

import re
from collections import Counter
from collections.abc import Sequence
from itertools import islice

from sentinel_tui.ui.transcript.entries import ReplyText, ToolUse, TranscriptEntry

MAX_NAMED = 12
_SEARCH_TOOL = re.compile(r"grep|glob|search|find|list|^ls$")
_TODO_TOOL = re.compile(r"todo(write)?|write_todos|update_plan|task(create|update)")
_PLURALS = {
    "read": "reads",
    "search": "searches",
    "read-only command": "read-only commands",
    "to-do change": "to-do changes",
}


def kind_of_read(use: ToolUse) -> str:
    """What to call a call that only looked or kept the to-do list, unasked and without fault. '' for any other."""
    decision = use.decision
    if not (decision and decision.grade == "look" and use.ok and use.is_routine) or use.is_in_background:
        return ""
    if decision.contained is not None:
        return "read-only command"
    if _TODO_TOOL.fullmatch(use.tool.lower()):
        return "to-do change"
    if "read" in use.tool.lower():
        return "read"
    if _SEARCH_TOOL.search(use.tool.lower()):
        return "search"
    return ""


def run_in_words(uses: Sequence[ToolUse]) -> tuple[str, str]:
    """How many there are of each kind, and what the first ones looked at."""
    counts = Counter(map(kind_of_read, uses))
    tally = ", ".join(f"{number:,} {kind if number == 1 else _PLURALS[kind]}" for kind, number in counts.items())
    subjects = dict.fromkeys(" ".join(use.summary[:200].split()) for use in uses)
    return tally, ", ".join(islice(subjects, MAX_NAMED))


class Folding:
    """A run goes on across the agent's thinking. It ends at anything else, and at the entry that is `opened`."""

    def __init__(self, entries: Sequence[TranscriptEntry], opened: int | None) -> None:
        self._entries = entries
        self._opened = opened

    def is_hidden(self, index: int) -> bool:
        """Whether the line of an earlier entry stands for this one."""
        if self._is_thinking(index):
            return self._next_read(index, -1) is not None and self._next_read(index, 1) is not None
        return self._read_at(index) is not None and self._next_read(index, -1) is not None

    def run_from(self, index: int) -> list[ToolUse]:
        """Empty if that entry is no read."""
        uses = []
        position: int | None = index
        while position is not None and (use := self._read_at(position)):
            uses.append(use)
            position = self._next_read(position, 1)
        return uses

    def _next_read(self, index: int, direction: int) -> int | None:
        position = index + direction
        while 0 <= position < len(self._entries) and self._entries[position].depth == self._entries[index].depth:
            if self._read_at(position):
                return position
            if not self._is_thinking(position):
                break
            position += direction
        return None

    def _read_at(self, index: int) -> ToolUse | None:
        content = self._entries[index].content
        if index != self._opened and isinstance(content, ToolUse) and kind_of_read(content):
            return content
        return None

    def _is_thinking(self, index: int) -> bool:
        content = self._entries[index].content
        return index != self._opened and isinstance(content, ReplyText) and (content.thinking or not content.text)
