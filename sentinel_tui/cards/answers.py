"""What a yes gives beyond the call that raised its card. A card's labels and its grants both come from here."""

import os
from collections.abc import Sequence

from sentinel_tui.cards.widening import FOR_GOOD, WIDER, beyond_scope, scope_targets
from sentinel_tui.journal.cards import FOR_SESSION, ONCE, Card, Choice
from sentinel_tui.policy.capabilities import Capability
from sentinel_tui.policy.rules import CONTAINED, Rule
from sentinel_tui.policy.verdicts import Requirement
from sentinel_tui.repo.paths import Locations

SESSION = "session"
"""The grant of a `y` whose label says "for this session". The value of every `y` is "once"."""
OPEN_GATE = Choice("y", "once", f"open {FOR_SESSION}")
ALLOW_LOSS = Choice("y", "once", f"allow {FOR_SESSION}")
_STORED_THIS_FILE = "this file"
"""The label of a scope's `y` in the inboxes of earlier versions."""


def plain_yes(requirements: Sequence[Requirement]) -> Choice:
    """It lasts for the session only where all that is asked for is a gate, a loss or a single file."""
    if _for_session(requirements) != list(requirements):
        return ONCE
    if any(requirement.kind == "gate" for requirement in requirements):
        return OPEN_GATE
    if any(requirement.kind == "loss" for requirement in requirements):
        return ALLOW_LOSS
    return Choice("y", "once", f"{named_paths(requirements)} {FOR_SESSION}")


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
    """The answer's value, or SESSION where the label that the person saw says so."""
    label = card.label_of(value)
    if value == ONCE.value and (label.endswith(FOR_SESSION) or label == _STORED_THIS_FILE):
        return SESSION
    return value


def covered(requirements: Sequence[Requirement], grant: str) -> list[Requirement]:
    """The needs that will not be asked about again. The others are met for the one call alone."""
    if grant == SESSION:
        return _for_session(requirements)
    if grant == "always":
        return [requirement for requirement in requirements if requirement.rule or requirement.kind == "gate"]
    if grant == "contained":
        return [requirement for requirement in requirements if requirement.is_containable]
    if grant in WIDER:
        return beyond_scope(requirements)
    return []


def opened_gates(requirements: Sequence[Requirement], grant: str) -> list[Capability]:
    return [
        Capability("gate", requirement.gate, "person")
        for requirement in covered(requirements, grant)
        if requirement.gate
    ]


def widened_scope(requirements: Sequence[Requirement], grant: str, locations: Locations) -> list[Capability]:
    """The files are always named too, since a folder's grant leaves out what was refused before."""
    requirements = covered(requirements, grant)
    paths = [*scope_targets(requirements, "file", locations), *scope_targets(requirements, grant, locations)]
    return [Capability("write", path, "person") for path in paths]


def remembered(requirements: Sequence[Requirement], grant: str, locations: Locations) -> list[Requirement]:
    """The needs whose rules go into the ledger."""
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
