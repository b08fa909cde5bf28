"""What a yes gives beyond the call that raised its card. A card's labels and its grants both come from here."""

import os
from collections.abc import Sequence

from sentinel_tui.cards.widening import FOR_GOOD, WIDER, beyond_scope, scope_targets
from sentinel_tui.journal.cards import FOR_SESSION, ONCE, Card, Choice
from sentinel_tui.policy.capabilities import Capability
from sentinel_tui.policy.rules import CONTAINED, Rule
from sentinel_tui.policy.verdicts import Need
from sentinel_tui.repo.paths import Places

SESSION = "session"
"""The grant of a `y` whose label says "for this session". The value of every `y` is "once"."""
OPEN_GATE = Choice("y", "once", f"open {FOR_SESSION}")
ALLOW_LOSS = Choice("y", "once", f"allow {FOR_SESSION}")
_STORED_THIS_FILE = "this file"
"""The label of a scope's `y` in the inboxes of earlier versions."""


def plain_yes(needs: Sequence[Need]) -> Choice:
    """It lasts for the session only where all that is asked for is a gate, a loss or a single file."""
    if _for_session(needs) != list(needs):
        return ONCE
    if any(need.kind == "gate" for need in needs):
        return OPEN_GATE
    if any(need.kind == "loss" for need in needs):
        return ALLOW_LOSS
    return Choice("y", "once", f"{named_paths(needs)} {FOR_SESSION}")


def named_paths(needs: Sequence[Need]) -> str:
    paths = {need.path for need in beyond_scope(needs)}
    if any(map(os.path.isdir, paths)):
        return "this path" if len(paths) == 1 else "these paths"
    return "this file" if len(paths) == 1 else "these files"


def grant_of(card: Card, value: str) -> str:
    """The answer's value, or SESSION where the label that the person saw says so."""
    label = card.label_of(value)
    if value == ONCE.value and (label.endswith(FOR_SESSION) or label == _STORED_THIS_FILE):
        return SESSION
    return value


def covered(needs: Sequence[Need], grant: str) -> list[Need]:
    """The needs that will not be asked about again. The others are met for the one call alone."""
    if grant == SESSION:
        return _for_session(needs)
    if grant == "always":
        return [need for need in needs if need.rule or need.kind == "gate"]
    if grant == "contained":
        return [need for need in needs if need.is_containable]
    return beyond_scope(needs) if grant in WIDER else []


def opened_gates(needs: Sequence[Need], grant: str) -> list[Capability]:
    return [Capability("gate", need.gate, "person") for need in covered(needs, grant) if need.gate]


def widened_scope(needs: Sequence[Need], grant: str, places: Places) -> list[Capability]:
    """The files are always named too, since a folder's grant leaves out what was refused before."""
    needs = covered(needs, grant)
    paths = [*scope_targets(needs, "file", places), *scope_targets(needs, grant, places)]
    return [Capability("write", path, "person") for path in paths]


def remembered(needs: Sequence[Need], grant: str, places: Places) -> list[Need]:
    """The needs whose rules go into the ledger."""
    if grant == "contained":
        return [Need("opaque", "", rule=CONTAINED)]
    if grant == "always":
        return [need for need in needs if need.rule]
    if grant in FOR_GOOD:
        return [Need("edit", "", rule=Rule("write", path)) for path in scope_targets(needs, grant, places)]
    return []


def _for_session(needs: Sequence[Need]) -> list[Need]:
    files = {need for need in beyond_scope(needs) if not os.path.isdir(need.path)}
    return [need for need in needs if need.gate or need in files]
