"""The monitor's answer."""

from typing import Literal

from msgspec import Struct

from sentinel_tui.policy.rules import Rule
from sentinel_tui.shell.reading import Access, Definition, Grade, Span

Outcome = Literal["allow", "ask", "refuse"]


class Refusal(Exception):
    """Its message goes to the model."""


class Need(Struct, frozen=True):
    """One thing that only a person can give."""

    grade: Grade
    why: str
    span: Span | None = None
    rule: Rule | None = None
    """What "always" would store."""
    gate: str = ""
    """The gate that a yes opens for the session."""
    path: str = ""
    """For a path outside the tree, which a rule for any folder above it covers."""
    access: Access = "read"
    definition: Definition | None = None
    approved: str = ""
    """The hash of the definition that was approved before."""


class Verdict(Struct, frozen=True):
    outcome: Outcome
    grade: Grade
    reason: str
    shapes: tuple[str, ...] = ()
    needs: tuple[Need, ...] = ()
    lasting: tuple[str, ...] = ()
    """What the call does that no checkpoint takes back."""

    @property
    def rules(self) -> list[Rule]:
        """What "always" would store."""
        return list(dict.fromkeys(need.rule for need in self.needs if need.rule))
