"""What a call would do, worked out from its text and the files that it names. Nothing is decided here."""

import os
from collections.abc import Sequence

from msgspec import Struct

from sentinel_tui.policy.calls import Exec, ToolCall
from sentinel_tui.repo.lazy_re import lazy
from sentinel_tui.shell.types import Grade, Segment, stricter

_SWEEPING_SHAPE = lazy(r"\bgit (clean|stash push\|pop( -\S+)* (-a|--all))\b")


class Reading(Struct, frozen=True):
    """A call, parsed into segments. `Monitor.read` makes one, and `Monitor.decide` judges it."""

    call: ToolCall
    cwd: str
    """Where the call runs, with links resolved."""
    segments: Sequence[Segment] = ()
    problem: str = ""
    """Why the call could not be read. The monitor refuses such a call."""

    @property
    def grade(self) -> Grade:
        """The strictest grade of any segment."""
        grade: Grade = "look"
        for segment in self.segments:
            grade = stricter(grade, segment.grade)
        return grade

    @property
    def shapes(self) -> tuple[str, ...]:
        return tuple(dict.fromkeys(segment.shape for segment in self.segments if segment.shape))

    @property
    def writes(self) -> tuple[str, ...]:
        """The absolute paths that it plainly writes or deletes."""
        touches = (touch for segment in self.segments for touch in segment.touches)
        return tuple(touch.path for touch in touches if touch.access in ("write", "delete"))

    @property
    def rewritten_folders(self) -> frozenset[str]:
        """The folders that it gives to a program to work in, as `ruff format .` does. That replaces none of them."""
        touches = [(segment.grade, touch) for segment in self.segments for touch in segment.touches]
        given = {touch.path for grade, touch in touches if grade == "run" and touch.access == "write"}
        replaced = {
            touch.path
            for grade, touch in touches
            if touch.access == "delete" or (touch.access == "write" and grade != "run")
        }
        return frozenset(filter(os.path.isdir, given - replaced))

    @property
    def reads(self) -> tuple[str, ...]:
        """Every path that it names, since a program may read a file that it is told to write."""
        return tuple(dict.fromkeys(touch.path for segment in self.segments for touch in segment.touches))

    @property
    def sweeps_tree(self) -> bool:
        """Whether it removes ignored files without naming them, as `git clean` does."""
        return any(_SWEEPING_SHAPE.search(shape) for shape in self.shapes)

    @property
    def names_ports(self) -> bool:
        return any(segment.ports for segment in self.segments)

    @property
    def is_lone_command(self) -> bool:
        """Only a call that is one shell command and nothing else can be put in the sandbox."""
        effects = self.call.effects
        return len(effects) == 1 and isinstance(effects[0], Exec)

    @property
    def needs_ceiling(self) -> bool:
        """Whether what the preflight mints could change the verdict. A call with no effects may be a delegation."""
        return not self.call.effects or self.grade != "look" or bool(self.writes)
