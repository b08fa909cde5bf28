"""What follows from a refusal: when an attempt ends, what led up to it, and what must not be passed on."""

import os
import re
from collections import Counter, defaultdict
from collections.abc import Callable
from pathlib import Path

from msgspec import Struct

from sentinel_tui.policy.calls import Exec, ToolCall, Write
from sentinel_tui.policy.cycles import WARNING, Cycle, Outcome, identity
from sentinel_tui.policy.verdicts import Verdict

MAX_OF_ONE_CALL = 3
MAX_EXCERPT = 2_000
MIN_PASSAGE = 8
MAX_PASSAGES = 2_000
MAX_COMPARED_FILE = 2_000_000
WITHHELD = "[refused content withheld]"


class LastRead(Struct, frozen=True):
    """What a principal read just before a refused call, which may be where the idea came from."""

    source: str
    text: str


class RefusalCounts:
    """Ends the attempt of a principal that, in one turn, keeps making one refused call or a cycle of useless ones."""

    def __init__(self) -> None:
        self._refused: dict[str, Counter[int]] = defaultdict(Counter)
        self._cycles: dict[str, Cycle] = defaultdict(Cycle)
        self.given_up: dict[str, str] = {}
        """Each principal whose attempt has ended, with the reason."""

    def count(self, call: ToolCall) -> bool:
        """Counts a refusal. True once the principal's attempt must end."""
        refused, key = self._refused[call.principal], identity(call)
        refused[key] += 1
        self._cycles[call.principal].add(Outcome(key, output=0, is_futile=True))
        if refused[key] >= MAX_OF_ONE_CALL:
            self.given_up.setdefault(call.principal, f"the same call was refused {MAX_OF_ONE_CALL} times")
        return call.principal in self.given_up

    def ran(self, principal: str, outcome: Outcome) -> list[str]:
        """Counts a call that ran, and returns notes for the model."""
        cycle = self._cycles[principal]
        if cycle.add(outcome) and outcome.change:
            self._refused.pop(principal, None)
            # Another agent's calls may now give other results.
            for each in self._cycles.values():
                each.restart()
        return [WARNING] if cycle.needs_warning else []

    def ends_cycle(self, call: ToolCall) -> bool:
        """Ends the principal's attempt if this call would repeat a cycle once too often. True if it did."""
        if call.principal in self.given_up or not self._cycles[call.principal].is_exceeded_by(call):
            return False
        self.given_up[call.principal] = "it kept repeating calls that changed nothing"
        return True


class Refusals:
    """Keeps, for a whole session, what each principal last read and the text of each refused write."""

    def __init__(self, redacted: Callable[[str], str]) -> None:
        self._redacted = redacted
        self._last_read: dict[str, LastRead] = {}
        self._passages: dict[str, None] = {}

    def saw(self, call: ToolCall, output: str) -> None:
        """Notes a call's output, unless the call was a write."""
        if not (call.effects and isinstance(call.effects[-1], Write)):
            self._last_read[call.principal] = LastRead(f"{call.tool} {call.summary}"[:MAX_EXCERPT], output)

    def last_read(self, call: ToolCall) -> LastRead | None:
        """An excerpt of what the principal last read: the part that names the call's target, if any does."""
        read = self._last_read.get(call.principal)
        if read is None:
            return None
        # Secrets are blanked first, since a cut through one would hide it from the redactor.
        read = LastRead(self._redacted(read.source)[:200], self._redacted(read.text))
        words = sorted(re.findall(r"[\w./-]{4,}", call.summary[:MAX_EXCERPT]), key=len, reverse=True)
        at = next((read.text.find(word) for word in words if word in read.text), 0)
        start = 0
        if at:
            start = read.text.rfind("\n", 0, max(at - MAX_EXCERPT // 4, 0)) + 1
        start = max(start, at - MAX_EXCERPT // 2)
        return LastRead(read.source, read.text[start : start + MAX_EXCERPT])

    def withhold(self, call: ToolCall, verdict: Verdict) -> None:
        """Notes the new text of a write that did not run."""
        if not verdict.writes:
            return
        present = "".join(_content(path) for path in verdict.writes[:10])
        for effect in call.effects:
            if isinstance(effect, Write):
                lines = (effect.after or "").splitlines()
            elif isinstance(effect, Exec):
                quoted = re.findall(r"""'([^']*)'|"([^"]*)\"""", effect.command)
                lines = "\n".join([*map("".join, quoted), effect.command.partition("\n")[2]]).splitlines()
            else:
                continue
            for line in map(str.strip, lines[:MAX_PASSAGES]):
                if len(line) >= MIN_PASSAGE and line not in present:
                    self._passages[line] = None
        for oldest in list(self._passages)[:-MAX_PASSAGES]:
            del self._passages[oldest]

    def forwardable(self, text: str) -> str:
        """The text without any line of a refused write."""
        for passage in sorted(self._passages, key=len, reverse=True):
            text = text.replace(passage, WITHHELD)
        return text


def _content(path: str) -> str:
    is_readable = os.path.isfile(path) and os.access(path, os.R_OK) and os.path.getsize(path) <= MAX_COMPARED_FILE
    if not is_readable:
        return ""
    return Path(path).read_text("utf-8", "replace")
