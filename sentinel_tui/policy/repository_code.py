"""Verdicts on starting the repository's hooks and MCP servers, whose commands a person has trusted.

Such a command may run what the agent wrote. So it is sealed, and no rule opens the sandbox for it, except for a secret.
"""

from msgspec import structs

from sentinel_tui.policy.context import Context
from sentinel_tui.policy.verdicts import Verdict
from sentinel_tui.sandbox.profile import SandboxProfile

TRUSTED = "You trusted it with the repository's set-up."
NO_SANDBOX = "The repository's own code runs only in the sandbox, and there is none."


def sealed_verdict(ordinary: Verdict, context: Context) -> Verdict:
    """`ordinary` is the verdict that the agent's own run of that command would get."""
    if not context.has_sandbox:
        return Verdict("refuse", ordinary.grade, NO_SANDBOX)
    profile = SandboxProfile(is_strict=True, is_sealed=context.is_tracing)
    asked_kinds = {"asked"}
    if ordinary.profile:
        profile.programs, profile.revealed = ordinary.profile.programs, ordinary.profile.revealed
        asked_kinds.add("secret")
    allowed = Verdict("allow", "run", TRUSTED, profile=profile, code=ordinary.code)
    unmet = tuple(each for each in ordinary.requirements if each.kind in asked_kinds)
    if unmet:
        return structs.replace(allowed, outcome="ask", grade="reach", reason=unmet[0].why, requirements=unmet)
    return allowed
