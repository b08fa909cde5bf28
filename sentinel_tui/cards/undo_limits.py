"""Says, for a card, what undo could not take back after a yes."""

from collections.abc import Sequence

from sentinel_tui.policy.verdicts import Requirement, Verdict

PAST_THE_SANDBOX = "Cannot take back what it reads, sends or changes past the sandbox."
_SECRET = "Cannot take back a secret that has been read."
_GATE = "Restores the file, but not what CI, a database or a tool then did."
_SENT = "Cannot take back what is sent or done outside this tree."
_DISCARD = "Helps only if you notice the loss while the checkpoint is kept."
_BY_KIND = {
    "secret": _SECRET,
    "found": _SECRET,
    "outside": "Does not reach outside this tree, nor take back a read.",
    "protected": "Cannot take back what other programs do with this file.",
    "named": "Cannot take back what other programs do with this file.",
    "opening": PAST_THE_SANDBOX,
    "gate": _GATE,
    "dependency": "Cannot take back what a new package's code does once it runs.",
    "host": _SENT,
    "discard": _DISCARD,
    "git_files": _DISCARD,
    "git_history": _DISCARD,
}


def undo_limit(verdict: Verdict, *, is_command: bool) -> str:
    """One sentence to follow the label "undo", or '' where the card's reasons say it already."""
    requirements = verdict.requirements
    if any(each.kind == "loss" or "undo" in each.why.lower() for each in requirements):
        return ""
    if limit := limit_by_kind(requirements):
        return limit
    if all(each.kind == "scope" for each in requirements):
        if any(each.grade == "look" for each in requirements):
            return "Cannot take back a read."
        return "Can take this back."
    profile = verdict.profile
    if not is_command or verdict.grade == "reach" or (profile and profile.network):
        return _SENT
    if verdict.grade == "destroy":
        return "Brings back only what a checkpoint holds."
    if profile is None:
        return "Covers files in this tree, and with no sandbox it can do more."
    return "Covers what it writes in this tree, but not what it reads."


def limit_by_kind(requirements: Sequence[Requirement]) -> str:
    kinds = {each.kind for each in requirements}
    return next((limit for kind, limit in _BY_KIND.items() if kind in kinds), "")
