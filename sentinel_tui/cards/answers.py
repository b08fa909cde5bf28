"""Works out what an answer to a card grants beyond the one call. The labels of `y` come from here too."""

import os
from collections.abc import Sequence

from sentinel_tui.cards.widening import FOR_GOOD, WIDER, beyond_scope, scope_targets
from sentinel_tui.journal.cards import EXPLAIN, ONCE, REJECT, Card, Choice
from sentinel_tui.policy.capabilities import Capability
from sentinel_tui.policy.rules import CONTAINED, Rule
from sentinel_tui.policy.verdicts import Requirement
from sentinel_tui.repo.paths import Locations

SESSION = "session"
"""The grant of a `y` whose label says "for this session". The value of every `y` is "once"."""
REJECTIONS = (REJECT.value, EXPLAIN.value)
OPEN_GATE = Choice.lasting("y", "once", "open", "session")
ALLOW_LOSS = Choice.lasting("y", "once", "allow", "session")
ADD_DEPENDENCY = Choice.lasting("y", "once", "allow the dependency", "session")
_STORED_FOR_SESSION = (Choice("y", "once", "this file"), Choice("y", "once", "open for this session"))
"""The `y` choices that last for the session, as earlier versions stored them in an inbox, without `lasts`."""


def plain_yes(requirements: Sequence[Requirement]) -> Choice:
    """The card's `y`. It lasts for the session only if every requirement is a gate, a loss or a single file."""
    if any(requirement.kind == "dependency" for requirement in requirements):
        return ADD_DEPENDENCY
    if _for_session(requirements) != list(requirements):
        return ONCE
    if any(requirement.kind == "gate" for requirement in requirements):
        return OPEN_GATE
    if any(requirement.kind == "loss" for requirement in requirements):
        return ALLOW_LOSS
    return Choice.lasting("y", "once", named_paths(requirements), "session")


def named_paths(requirements: Sequence[Requirement]) -> str:
    paths = {requirement.path for requirement in beyond_scope(requirements)}
    if any(map(os.path.isdir, paths)):
        if len(paths) == 1:
            return "this path"
        return "these paths"
    if len(paths) == 1:
        return "this file"
    return "these files"


def grant_of(card: Card, value: str) -> str:
    """The answer's value, or SESSION for a `y` that lasts for the session."""
    for choice in card.choices:
        if choice.value == value == ONCE.value and (choice.lasts == "session" or choice in _STORED_FOR_SESSION):
            return SESSION
    return value


def covered(requirements: Sequence[Requirement], grant: str) -> list[Requirement]:
    """The requirements that will not be asked about again. The others are met for the one call alone."""
    if grant == SESSION:
        return _for_session(requirements)
    if grant == "always":
        return [
            requirement
            for requirement in requirements
            if requirement.rule or requirement.kind in ("gate", "dependency")
        ]
    if grant == "contained":
        return [requirement for requirement in requirements if requirement.is_containable]
    if grant in WIDER:
        return beyond_scope(requirements)
    return []


def approval_in_words(requirements: Sequence[Requirement], grant: str, *, is_stored: bool) -> str:
    """What the log says that a yes gave. With `is_stored`, it added rules to the ledger."""
    kinds = {requirement.kind for requirement in covered(requirements, grant)}
    if is_stored:
        return "Approved always."
    if "gate" in kinds:
        return "Gate opened for this session."
    if "scope" in kinds:
        return "Edits there allowed for this session."
    if kinds & {"loss", "dependency"}:
        return "Approved for this session."
    return "Approved once."


def opened_gates(requirements: Sequence[Requirement], grant: str) -> list[Capability]:
    return [
        Capability("gate", requirement.gate, "person")
        for requirement in covered(requirements, grant)
        if requirement.gate
    ]


def widened_scope(requirements: Sequence[Requirement], grant: str, locations: Locations) -> list[Capability]:
    """The write capabilities to mint. Files are named too, since a folder's grant leaves out earlier refusals."""
    requirements = covered(requirements, grant)
    paths = [*scope_targets(requirements, "file", locations), *scope_targets(requirements, grant, locations)]
    return [Capability("write", path, "person") for path in paths]


def remembered(requirements: Sequence[Requirement], grant: str, locations: Locations) -> list[Requirement]:
    """The requirements whose rules go into the ledger."""
    if grant == "contained":
        return [Requirement("opaque", "", rule=CONTAINED)]
    if grant == "always":
        return [requirement for requirement in requirements if requirement.rule]
    if grant in FOR_GOOD:
        return [
            Requirement("edit", "", rule=Rule("write", path)) for path in scope_targets(requirements, grant, locations)
        ]
    return []


def _for_session(requirements: Sequence[Requirement]) -> list[Requirement]:
    files = {requirement for requirement in beyond_scope(requirements) if not os.path.isdir(requirement.path)}
    return [requirement for requirement in requirements if requirement.gate or requirement in files]
