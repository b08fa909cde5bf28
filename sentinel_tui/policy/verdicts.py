"""The monitor's answer."""

from typing import Literal

from msgspec import Struct

from sentinel_tui.policy.rules import Rule
from sentinel_tui.sandbox.profile import SandboxProfile
from sentinel_tui.shell.types import Access, Definition, Grade, Span

Outcome = Literal["allow", "ask", "refuse"]
RequirementKind = Literal[
    "code", "opening", "scope", "gate", "outside", "secret", "found", "protected", "named", "loss", "other"
]
"""'scope' is a path of the tree that the principal does not hold, 'found' a secret that a search would open, and
'named' a protected file that a program is handed."""


class Refusal(Exception):
    """Its message goes to the model."""


class Requirement(Struct, frozen=True):
    """One thing that only a person can give."""

    grade: Grade
    why: str
    span: Span | None = None
    rule: Rule | None = None
    """What "always" would store."""
    kind: RequirementKind = "other"
    gate: str = ""
    """The gate that a yes opens for the session."""
    path: str = ""
    """Absolute."""
    access: Access = "read"
    definition: Definition | None = None
    is_containable: bool = False
    """The rule for any contained code would cover it too."""
    approved: str = ""
    """The hash of the definition that was approved before."""
    pins_manifest: bool = False
    """The definition includes a manifest that is code."""


class Verdict(Struct, frozen=True):
    outcome: Outcome
    grade: Grade
    reason: str
    shapes: tuple[str, ...] = ()
    requirements: tuple[Requirement, ...] = ()
    lasting: tuple[str, ...] = ()
    """What the call does that no checkpoint takes back."""
    profile: SandboxProfile | None = None
    """For a command that runs in the sandbox."""
    writes: tuple[str, ...] = ()
    """The absolute paths that it plainly writes or deletes."""
    code: tuple[Requirement, ...] = ()
    """The need of each segment that runs code, held or not."""
    secrets: tuple[str, ...] = ()
    """Those that a yes or a rule lets it read: absolute paths, or `$NAME`."""

    @property
    def rules(self) -> list[Rule]:
        """What "always" would store."""
        return list(dict.fromkeys(requirement.rule for requirement in self.requirements if requirement.rule))
