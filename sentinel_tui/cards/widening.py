"""The answers that widen a principal's Write scope: to the file, its folder or the tree, for now or for good."""

import os
import re
from collections.abc import Sequence

from sentinel_tui.journal.cards import Choice
from sentinel_tui.policy.capabilities import TREE
from sentinel_tui.policy.path_rules import CHANGES
from sentinel_tui.policy.verdicts import Requirement
from sentinel_tui.repo.paths import Locations

FOR_GOOD = ("always", "named folder for good", "folder for good", "tree for good")
WIDER = ("named folder", "folder", "tree", "named folder for good", "folder for good", "tree for good")
"""A "named folder" is one that the call itself names, and a "folder" the one that holds what it names."""


def beyond_scope(requirements: Sequence[Requirement]) -> list[Requirement]:
    """The requirements to change a path outside the principal's Write scope."""
    return [
        requirement for requirement in requirements if requirement.kind == "scope" and requirement.access in CHANGES
    ]


def wider_choices(requirements: Sequence[Requirement], locations: Locations, *, can_remember: bool) -> list[Choice]:
    """The folder and tree choices. They widen the scope, and grant nothing else that the card asks for."""
    if not beyond_scope(requirements):
        return []
    width = "folder"
    if all(os.path.isdir(requirement.path) for requirement in beyond_scope(requirements)):
        width = "named folder"
    folders = scope_targets(requirements, width, locations)
    offers = [("t", "tree", "whole tree")]
    if TREE not in folders:
        offers.insert(0, ("f", width, _folder_label(folders)))
    choices = [Choice.lasting(key, value, words, "session") for key, value, words in offers]
    if can_remember:
        choices += [Choice.lasting(key.upper(), f"{value} for good", words, "ledger") for key, value, words in offers]
    return choices


def scope_targets(requirements: Sequence[Requirement], width: str, locations: Locations) -> list[str]:
    """The paths that the answer `width` makes writable: the parent folders, the tree, or else the paths themselves."""
    paths = [requirement.path for requirement in beyond_scope(requirements)]
    if width in ("folder", "folder for good"):
        paths = [os.path.dirname(path) if path != locations.root else path for path in paths]
    elif width in ("tree", "tree for good"):
        paths = [locations.root for _ in paths]
    return list(dict.fromkeys(map(locations.shown, paths)))


def _folder_label(folders: list[str]) -> str:
    if len(folders) > 1:
        return "their folders"
    # The agent chose the name, and one with spaces or brackets could pass for further choices.
    if re.fullmatch(r"[\w./@+-]+", folders[0]):
        return f"folder {folders[0]}/"
    return "its folder"
