"""The answers that widen a principal's Write scope: to the file, its folder or the tree, for now or for good."""

import os
from collections.abc import Sequence

from sentinel_tui.policy.capabilities import TREE, Capability
from sentinel_tui.policy.paths import CHANGES
from sentinel_tui.policy.rules import Rule
from sentinel_tui.policy.verdicts import Need
from sentinel_tui.repo.paths import Places
from sentinel_tui.session.asking.cards import Choice

FOR_GOOD = ("always", "folder for good", "tree for good")


def beyond_scope(needs: Sequence[Need]) -> list[Need]:
    return [need for need in needs if need.kind == "scope" and need.access in CHANGES]


def wider_choices(needs: Sequence[Need], places: Places, *, can_remember: bool) -> list[Choice]:
    """Those beside `y` and `a`, which widen to the files alone."""
    if not beyond_scope(needs):
        return []
    folders = _targets(needs, "folder", places)
    name = f"folder {folders[0]}/" if len(folders) == 1 else "their folders"
    choices = [] if TREE in folders else [Choice("f", "folder", name)]
    choices.append(Choice("t", "tree", "whole tree"))
    lasting = [Choice(each.key.upper(), f"{each.value} for good", f"{each.label} for good") for each in choices]
    return choices + lasting if can_remember else choices


def widened(needs: Sequence[Need], answer: str, places: Places) -> list[Capability]:
    """The files are always named too, since a folder's grant leaves out what was refused before."""
    paths = [*_targets(needs, "file", places), *_targets(needs, answer, places)]
    reads = [places.shown(need.path) for need in needs if need.kind == "scope" and need.access not in CHANGES]
    return [*(Capability("write", path, "person") for path in paths), *(Capability("read", p, "person") for p in reads)]


def lasting_rules(needs: Sequence[Need], answer: str, places: Places) -> list[Rule]:
    return [Rule("write", path) for path in _targets(needs, answer, places)]


def _targets(needs: Sequence[Need], answer: str, places: Places) -> list[str]:
    paths = [need.path for need in beyond_scope(needs)]
    if answer.startswith("folder"):
        paths = [os.path.dirname(path) if path != places.root else path for path in paths]
    elif answer.startswith("tree"):
        paths = [places.root for _ in paths]
    return list(dict.fromkeys(map(places.shown, paths)))
