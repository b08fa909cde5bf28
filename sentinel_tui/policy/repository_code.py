"""Verdicts on starting the repository's hooks and MCP servers, whose commands a person has trusted.

Such a command may run what the agent wrote. So it is sealed, and gets only the secret variables that it names.
"""

from collections.abc import Callable
from hashlib import sha256

from msgspec import structs

from sentinel_tui.policy.context import Context
from sentinel_tui.policy.reading import Reading
from sentinel_tui.policy.rules import Rule
from sentinel_tui.policy.verdicts import Requirement, Verdict
from sentinel_tui.repo.environment import is_secret_name
from sentinel_tui.sandbox.profile import SandboxProfile

TRUSTED = "You trusted it with the repository's set-up."
NO_SANDBOX = "The repository's own code runs only in the sandbox, and there is none."


def sealed_verdict(
    reading: Reading, ordinary: Verdict, context: Context, why_held: Callable[[Requirement], str]
) -> Verdict:
    """`ordinary` is the verdict that the agent's own run of that command would get."""
    if not context.has_sandbox:
        return Verdict("refuse", ordinary.grade, NO_SANDBOX)
    secrets = _for_variables(reading)
    profile = SandboxProfile(is_strict=True, is_sealed=context.can_seal, revealed={each.path for each in secrets})
    if ordinary.profile:
        profile.programs = ordinary.profile.programs
    allowed = Verdict("allow", "run", TRUSTED, profile=profile, code=ordinary.code)
    unmet = [each for each in secrets if not why_held(each)]
    unmet += [each for each in ordinary.requirements if each.kind == "asked"]
    if unmet:
        return structs.replace(allowed, outcome="ask", grade="reach", reason=unmet[0].why, requirements=tuple(unmet))
    return allowed


def _for_variables(reading: Reading) -> list[Requirement]:
    """An "always" holds for this very command. One for its shape would serve the agent's commands too."""
    call = reading.call
    holder = f"{call.tool} {sha256(call.summary.encode(errors='replace')).hexdigest()[:16]}"
    touches = (touch for segment in reading.segments for touch in segment.touches)
    names = sorted({f"${each.path}" for each in touches if each.access == "variable" and is_secret_name(each.path)})
    why = f"This {call.tool} of the repository would get {{}}, which may hold a secret."
    return [
        Requirement("reach", why.format(name), rule=Rule("secret", name, by=holder), kind="secret", path=name)
        for name in names
    ]
