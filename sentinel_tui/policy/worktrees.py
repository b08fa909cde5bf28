"""Which commands make or remove a worktree that is part of the workspace. Those run contained."""

import os
from collections.abc import Collection, Sequence
from contextlib import suppress
from pathlib import Path

from sentinel_tui.repo.classify import DEPENDENCIES
from sentinel_tui.repo.gates import gates_of
from sentinel_tui.repo.git import GitError, run_git, top_of
from sentinel_tui.repo.paths import Locations, upwards, within
from sentinel_tui.repo.protection import Protection
from sentinel_tui.repo.worktrees import first_entry
from sentinel_tui.sandbox.profile import WorktreeUse
from sentinel_tui.shell.types import Segment

_SEARCHED_BY_TOOLS = DEPENDENCIES | {"bin"}
"""Tools look for these in the folders above a project, or in the home folder."""


def worktree_use(segments: Sequence[Segment], locations: Locations, present: Sequence[str]) -> WorktreeUse:
    """`present` are the worktrees that agents made earlier."""
    tops, made, removed = list(present), [], []
    for segment in segments:
        place = place_of(segment)
        if not place or not _is_in_own_repository(segment, (locations.root, *tops)):
            continue
        if segment.words[2] == "remove" and place in tops:
            removed.append(place)
        elif segment.words[2] == "add" and place not in tops and _is_harmless(place, locations, tops):
            made.append(place)
            tops.append(place)
    return WorktreeUse(tuple(tops), tuple(made), tuple(removed))


def place_of(segment: Segment) -> str:
    """The folder that a `git worktree add` or `remove` names, or ''."""
    if segment.words[:3] not in (("git", "worktree", "add"), ("git", "worktree", "remove")):
        return ""
    places = [touch.path for touch in segment.touches if touch.access == "mkdir"]
    if len(places) != 1 or segment.grade == "opaque":
        return ""
    return places[0]


def is_contained(segment: Segment, use: WorktreeUse) -> bool:
    place = place_of(segment)
    if place and segment.words[2] == "add":
        return place in use.made
    return place in use.removed


def is_as_checked_out(path: str, top: str) -> bool:
    """Whether a file of a new worktree holds what the worktree's first commit has there."""
    from sentinel_tui.checkpoints.git_content import ids_on_disk  # `sentinel grade` starts sooner without it.

    commit = "".join(first_entry(top).split()[1:2]) or "HEAD"
    with suppress(OSError, GitError):
        stored = run_git(f"{top}/.git", "rev-parse", "--verify", f"{commit}:{path[len(top) + 1 :]}").stdout.strip()
        return bool(stored) and stored.decode() in ids_on_disk(Path(path))
    return False


def _is_in_own_repository(segment: Segment, tops: Collection[str]) -> bool:
    """False in a nested repository, or in another that `-C` names."""
    folders = [segment.folder, *(touch.path for touch in segment.touches if touch.access == "list")]
    return all(folder in tops or str(top_of(Path(folder))) in tops for folder in folders if folder)


def _is_harmless(place: str, locations: Locations, worktrees: Collection[str]) -> bool:
    """Whether the place is new, and no program would come to read or run what is put there."""
    if os.path.lexists(place) and not (os.path.isdir(place) and not os.listdir(place)):
        return False
    if any(within(place, each) or within(each, place) for each in (*locations.programs, *locations.own, *worktrees)):
        return False
    if within(place, locations.root):
        is_guarded = Protection(locations).why(f"{place}/file") or gates_of(locations).on(locations.shown(place), True)
        return not is_guarded
    if locations.is_inside(place):
        return place not in locations.temp
    beside = os.path.dirname(locations.root)
    if not within(place, beside) or beside == "/":
        return False
    names = place.removeprefix(locations.home if within(place, locations.home) else beside).split("/")
    if any(name.startswith(".") for name in names) or not _SEARCHED_BY_TOOLS.isdisjoint(
        place[len(beside) :].split("/")
    ):
        return False
    # A folder of the person's beside the tree is no place for one.
    existing = next(each for each in upwards(os.path.dirname(place)) if os.path.lexists(each))
    return existing == beside or all(f"{existing}/{name}" in worktrees for name in os.listdir(existing))
