"""The answers that widen a principal's Write scope: to the file, its folder or the tree, for now or for good."""

import os
import re
from collections.abc import Sequence

from sentinel_tui.journal.cards import FOR_SESSION, Choice
from sentinel_tui.policy.capabilities import TREE
from sentinel_tui.policy.path_rules import CHANGES
from sentinel_tui.policy.verdicts import Need
from sentinel_tui.repo.paths import Places

FOR_GOOD = ("always", "named folder for good", "folder for good", "tree for good")
WIDER = ("named folder", "folder", "tree", "named folder for good", "folder for good", "tree for good")
"""A "named folder" is one that the call itself names, and a "folder" the one that holds what it names."""


def beyond_scope(needs: Sequence[Need]) -> list[Need]:
    return [need for need in needs if need.kind == "scope" and need.access in CHANGES]


def wider_choices(needs: Sequence[Need], places: Places, *, can_remember: bool) -> list[Choice]:
    """Those beside `y` and `a`. They widen the scope, and give nothing else that the card asks for."""
    if not beyond_scope(needs):
        return []
    width = "named folder" if all(os.path.isdir(need.path) for need in beyond_scope(needs)) else "folder"
    folders = scope_targets(needs, width, places)
    widths = [] if TREE in folders else [Choice("f", width, _folder_label(folders))]
    widths.append(Choice("t", "tree", "whole tree"))
    choices = [Choice(each.key, each.value, f"{each.label} {FOR_SESSION}") for each in widths]
    if can_remember:
        choices += [Choice(each.key.upper(), f"{each.value} for good", f"{each.label} for good") for each in widths]
    return choices


def scope_targets(needs: Sequence[Need], width: str, places: Places) -> list[str]:
    """`width` is an answer's value. Any but those for the holding folder or the tree means the paths themselves."""
    paths = [need.path for need in beyond_scope(needs)]
    if width.startswith("folder"):
        paths = [os.path.dirname(path) if path != places.root else path for path in paths]
    elif width.startswith("tree"):
        paths = [places.root for _ in paths]
    return list(dict.fromkeys(map(places.shown, paths)))


def _folder_label(folders: list[str]) -> str:
    if len(folders) > 1:
        return "their folders"
    # The agent chose the name, and one with spaces or brackets could pass for further choices.
    return f"folder {folders[0]}/" if re.fullmatch(r"[\w./@+-]+", folders[0]) else "its folder"
