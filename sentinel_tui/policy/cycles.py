"""Notices an agent that keeps repeating calls which change nothing and tell it nothing new."""

import hashlib
import os
import re
from collections.abc import Iterable
from contextlib import suppress

from msgspec import Struct

from sentinel_tui.policy.calls import Exec, ToolCall, Use, Write
from sentinel_tui.repo.lazy_re import lazy

MAX_REPEATS = 4
MAX_POLLS = 60
MAX_COMPARED_FILES = 50
MAX_COMPARED_BYTES = 2_000_000
WARNING = (
    "You are repeating calls that change nothing and give the same results. Do something else, or Sentinel will end"
    " this attempt. If you are waiting for something, sleep between the calls."
)

_NOISE = lazy(
    r"\d{4}-\d\d-\d\d[T ]?|\d+:\d\d:\d\d(?:[.,]\d+)?"
    r"|(?:\d+[hm] ?)*\d+(?:[.,]\d+)? ?(?:[nµum]?s|secs?|seconds?|minutes?|min|it/s|[kmg]i?b)\b|\d+\.\d+"
    r"|0x[0-9a-f]+|\b[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12}\b|\b[0-9a-f]{10,}\b"
    r"|\b(?:pid|seed|port|thread|process|localhost|node)\W{0,3}\d+|(?<=\.\d):\d{4,5}\b"
    r"|\bpytest-\d+|\btmp[\w.-]{6,}|\x1b\[[\d;]*[a-z]|[=_-]{3,}|\s+",
    re.IGNORECASE,
)
_RUN_DETAILS = lazy(r"\b\d[\d.]{0,12} ?(?:m?s|secs?|seconds)\b|\b0x[0-9a-f]+|(?:Chunk ID|PGID): \w+|={3,}")
_SLEEPS = lazy(r"\b(?:sleep[ (]+0*\.?0?[1-9$]|wait\b)")
_POLLING_TOOL = lazy(r"output|wait|sleep|poll|monitor|stdin", re.IGNORECASE)
_DELEGATING_TOOL = lazy(r"(\w+_)?agent|task|delegate", re.IGNORECASE)
"""One reply may start many sub-agents with the same task."""
_COMPARED_OUTPUT = 8_000


def gist(output: str) -> str:
    """A failure without what differs between two runs of it: times, addresses, temporary names and order."""
    return "\n".join(sorted(_NOISE.sub("", line) for line in output.splitlines()))


def state_of(paths: Iterable[str]) -> str:
    """A digest of what these files now hold. A large file counts by its time of change."""
    digest = hashlib.sha256()
    for number, path in enumerate(sorted(paths)):
        digest.update(os.fsencode(path))
        with suppress(OSError):
            status = os.lstat(path)
            is_plain = os.path.isfile(path) and not os.path.islink(path)
            if is_plain and number < MAX_COMPARED_FILES and status.st_size <= MAX_COMPARED_BYTES:
                with open(path, "rb") as file:
                    digest.update(file.read(MAX_COMPARED_BYTES))
            else:
                digest.update(b"%d" % status.st_mtime_ns)
    return digest.hexdigest()


def identity(call: ToolCall) -> int:
    """Equal for two calls that ask for the very same thing."""
    return hash((call.tool, call.summary, call.effects, call.cwd))


class Outcome(Struct, frozen=True):
    """What a call came to, in a form that is equal when it is repeated to no effect."""

    call: int
    output: int
    change: str = ""
    """The state of what it changed, or '' if it changed nothing."""
    waits: bool = False
    """Time, or another machine, may give it a different result."""
    is_futile: bool = False
    """It was refused, or is an edit that failed. Waiting does not help that."""


def outcome_of(call: ToolCall, output: str, *, ok: bool, change: str = "", reaches: bool = False) -> Outcome:
    """The outcome of a call that ran. `reaches` says that it uses the network."""
    commands = [effect.command for effect in call.effects if isinstance(effect, Exec)]
    is_plain_tool = all(isinstance(effect, Use) for effect in call.effects)
    waits = reaches or any(map(_SLEEPS.search, commands)) or (is_plain_tool and bool(_POLLING_TOOL.search(call.tool)))
    waits |= ok and bool(_DELEGATING_TOOL.fullmatch(call.tool))
    if not ok:
        output = gist(output[-_COMPARED_OUTPUT:])
    elif commands:
        output = _RUN_DETAILS.sub("", output)
    is_failed_edit = not ok and not commands and any(isinstance(effect, Write) for effect in call.effects)
    return Outcome(identity(call), hash(output), change, waits=waits, is_futile=is_failed_edit)


class Cycle:
    """One principal's calls since the last that had an outcome which it had not seen before."""

    def __init__(self) -> None:
        self._seen: set[Outcome] = set()
        self._repeated: set[Outcome] = set()
        self._length = 0

    def add(self, outcome: Outcome) -> bool:
        """True if the outcome is new."""
        if outcome in self._seen:
            self._repeated.add(outcome)
            self._length += 1
            return False
        self._seen.add(outcome)
        self.restart()
        return True

    def restart(self) -> None:
        self._repeated.clear()
        self._length = 0

    @property
    def needs_warning(self) -> bool:
        """True from one repeat before the limit."""
        return self._has_repeated(self._limit - 1)

    def is_exceeded_by(self, call: ToolCall) -> bool:
        """Whether the call would start on one repeat too many."""
        return self._has_repeated(self._limit) and any(each.call == identity(call) for each in self._repeated)

    @property
    def _limit(self) -> int:
        is_polling = any(each.waits for each in self._repeated) and not any(each.is_futile for each in self._repeated)
        return MAX_POLLS if is_polling else MAX_REPEATS

    def _has_repeated(self, times: int) -> bool:
        return bool(self._repeated) and self._length >= times * len(self._repeated)
