"""The monitor's answer."""

from typing import Literal

from msgspec import Struct

from sentinel_tui.policy.rules import Rule
from sentinel_tui.shell.reading import Grade, Span

Outcome = Literal["allow", "ask", "refuse"]


class Need(Struct, frozen=True):
    """One thing that only a person can give."""

    grade: Grade
    why: str
    span: Span | None = None
    rule: Rule | None = None
    """What "always" would store."""
    gate: str = ""
    """The gate that a yes opens for the session."""


class Verdict(Struct, frozen=True):
    outcome: Outcome
    grade: Grade
    reason: str
    shapes: tuple[str, ...] = ()
    needs: tuple[Need, ...] = ()
    lasting: tuple[str, ...] = ()
    """What the call does that no checkpoint takes back."""
