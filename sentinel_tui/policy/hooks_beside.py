"""Keeps git's hooks from a credential that another part of their command is given.

All of a command's programs share its files, and can read each other's variables.
"""

from collections.abc import Collection, Sequence

from sentinel_tui.policy.git_hooks import is_local_change, is_redirected, runs_hooks
from sentinel_tui.policy.network_commands import NetworkFacts, holds_credential
from sentinel_tui.policy.requirements import Wanted
from sentinel_tui.policy.sandbox_access import opening_rule, runs_code
from sentinel_tui.policy.verdicts import MustSplit, Requirement
from sentinel_tui.repo.paths import Locations
from sentinel_tui.shell.types import Segment

_WITH_CREDENTIALS = "with hooks that can read its command's credentials"
_WHY = "It runs this repository's hooks or scripts, which could read the credentials that this command is given."


def refuse_hooks_beside_credentials(
    git_tools: Sequence[Segment], openers: Sequence[Segment], facts: NetworkFacts
) -> None:
    """Raises MustSplit where the two parts can run as separate commands, since neither is inside the other."""
    for holder in filter(facts.has_credentials, openers):
        for git in git_tools:
            is_apart = git.span[1] <= holder.span[0] or holder.span[1] <= git.span[0]
            if is_apart and git.words[0] == "git" and runs_hooks(git, facts.locations):
                raise MustSplit(
                    f"`{' '.join(git.words[:2])}` runs this repository's hooks, which could read the credentials"
                    f" that `{holder.words[0]}` gets in the same command.",
                    "Nothing ran. Run the two as separate commands.",
                )


def hooks_beside_secrets(
    git_tools: Sequence[Segment], openers: Sequence[Segment], revealed: Collection[str], locations: Locations
) -> Wanted:
    """`git_tools` are the segments that change `.git`, which are not asked about as other code is."""
    if not git_tools or not any(_exists(each, locations) for each in revealed):
        return {}
    wanted = {}
    for segment in git_tools:
        # A secret that was granted to `git commit` was meant for its hooks. gh's token was not.
        is_anothers = segment.words[0] == "gh" or any(each.span != segment.span for each in openers)
        if is_anothers and _runs_repository_code(segment, locations):
            rule = opening_rule(_WITH_CREDENTIALS, segment)
            wanted[Requirement("run", _WHY, segment.span, rule, "opening")] = segment
    return wanted


def _exists(secret: str, locations: Locations) -> bool:
    if secret.startswith("$"):
        return secret[1:] in locations.exported
    return holds_credential(secret)


def _runs_repository_code(segment: Segment, locations: Locations) -> bool:
    if segment.words[0] == "git":
        is_unknown = segment.grade == "opaque" or (is_local_change(segment) and is_redirected(segment))
        return is_unknown or runs_hooks(segment, locations)
    if segment.words[0] in ("gh", "glab"):
        return runs_hooks(segment, locations)
    return runs_code(segment)
