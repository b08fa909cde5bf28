"""The monitor's answer to a call, and the requirements that it asks a person about."""

from typing import Literal

from msgspec import Struct

from sentinel_tui.policy.rules import Rule
from sentinel_tui.sandbox.profile import SandboxProfile
from sentinel_tui.shell.types import Access, Definition, Grade, Span

Outcome = Literal["allow", "ask", "refuse"]
RequirementKind = Literal[
    "code",
    "discard",
    "opening",
    "scope",
    "gate",
    "outside",
    "secret",
    "found",
    "searched",
    "protected",
    "named",
    "loss",
    "git_files",
    "git_history",
    "asked",
    "host",
    "dependency",
    "other",
]
"""'scope' is a path of the tree that the principal does not hold, 'found' a secret that a search would open,
'named' a protected file that a program is handed, and 'asked' what an ask rule covers."""


class Refusal(Exception):
    """Ends the judging of a call that no answer could allow. Its message goes to the model."""

    def __init__(self, why: str, advice: str = "") -> None:
        super().__init__(f"{why} {advice}".rstrip())
        self.why = why


class OffLimits(Refusal):
    """The call would read or change Sentinel's own state."""

    def __init__(self) -> None:
        super().__init__("Sentinel's own state is off limits to agents.", "Carry on without it.")


class MustSplit(Refusal):
    """Each part of the command could run by itself, so nothing in it is withheld."""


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
    needs_approval: bool = False
    """For code: the seal alone does not meet it."""
    pins_manifest: bool = False
    """The definition includes a manifest that is code."""


class Verdict(Struct, frozen=True):
    """What becomes of a call, and why. Only this package makes or changes one."""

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
    discards: tuple[str, ...] | None = None
    """The absolute paths whose removal was judged by whose work they hold. None where its grade alone decided."""
    defers_new_files: bool = False
    """The question about new files that it makes outside the Write scope may wait."""
    code: tuple[Requirement, ...] = ()
    """The requirement of each segment that runs code, held or not, with its script and manifest pinned."""
    secrets: tuple[str, ...] = ()
    """Those that a yes or a rule lets it read: absolute paths, or `$NAME`."""
    has_any_host: bool = False
    """It was given the whole network. A deny rule names a host, so it gets the others through the proxy."""
    reads: tuple[str, ...] = ()
    """The absolute paths that it names or that the sandbox reveals to it."""

    by: Literal["monitor", "person"] = "monitor"
    told: str = ""
    """What the model hears of a refusal, where that differs from `reason`."""
    remembered: tuple[Rule, ...] = ()
    """The rules that the person's answer stored."""
    replacement: str = ""
    """The command that the person wants instead. It has not been judged."""
    awaits_answer: bool = False
    """It was refused only because nobody can answer now."""
    parked: str = ""
    """The inbox's question that this call raised, or whose answer it used."""
    is_judged: bool = True
    """False for a refusal that says nothing about the call, such as one for a spent budget. It has no grade."""
    stops: bool = False
    """The refusal ends the turn too."""

    @property
    def is_allowed(self) -> bool:
        return self.outcome == "allow"

    @property
    def rules(self) -> list[Rule]:
        """What "always" would store. Nothing, where an ask rule covers the call."""
        if any(requirement.kind == "asked" for requirement in self.requirements):
            return []
        return list(dict.fromkeys(requirement.rule for requirement in self.requirements if requirement.rule))
