"""Changes that would otherwise need a way out of the sandbox, but that sealed code may make anyway."""

import os
from collections.abc import Sequence

from sentinel_tui.policy.verdicts import Requirement
from sentinel_tui.repo.paths import Locations, within, within_any
from sentinel_tui.shell.types import Segment, Span

_ELSEWHERE = ("--global", "--system", "--file", "-f", "--separate-git-dir")


def why_contained(requirement: Requirement, locations: Locations) -> str:
    """Why a change to a protected file is harmless, or ''."""
    if requirement.kind != "protected":
        return ""
    if requirement.path == f"{locations.root}/.git/index.lock" and requirement.access == "delete":
        return "It removes git's lock on the index, which holds no work."
    if _is_in_new_temp_folder(os.path.dirname(requirement.path), locations):
        return "It is in a temp folder that the command makes."
    return ""


def in_new_temp_repository(segments: Sequence[Segment], locations: Locations) -> set[Span]:
    """Each `git init` in a temp folder that the command makes, and each `git config` of such a repository."""
    spans, made = set(), set()
    for segment in segments:
        if segment.words[:1] != ("git",) or any(word.startswith(_ELSEWHERE) for word in segment.words):
            continue
        named = [touch.path for touch in segment.touches if touch.access in ("list", "mkdir")]
        folder = [segment.folder, *named][-1]
        if segment.words[1:2] == ("init",) and _is_in_new_temp_folder(folder, locations):
            made.add(folder)
            spans.add(segment.span)
        elif segment.words[1:2] == ("config",) and folder in made:
            spans.add(segment.span)
    return spans


def _is_in_new_temp_folder(folder: str, locations: Locations) -> bool:
    """Nobody works in a folder that is not there yet, so nothing of the person's will run what is put there."""
    if within_any(folder, (locations.root, locations.home, *locations.programs)):
        return False
    for temp in locations.temp:
        if within(folder, temp) and folder != temp:
            top = os.path.relpath(folder, temp).partition("/")[0]
            return not os.path.lexists(os.path.join(temp, top))
    return False
