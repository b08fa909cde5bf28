"""The gated files of a review, and the blast radius of each."""

import os
from collections.abc import Sequence

from msgspec.structs import replace

from sentinel_tui.checkpoints.hunks import ChangedFile
from sentinel_tui.policy.gates import gated_name
from sentinel_tui.repo.paths import Locations
from sentinel_tui.review.care_types import Concern, Versions

_VERBS = {"added": "Adds", "changed": "Changes", "deleted": "Deletes", "renamed": "Renames"}


def gate_concerns(files: Sequence[ChangedFile], locations: Locations) -> dict[str, Concern]:
    concerns = {}
    for file in files:
        for path in filter(None, (file.old_path, file.path)):
            if gated := gated_name(f"{locations.root}/{file.in_its_tree(path)}", locations):
                concerns[file.path] = Concern("gate", f"{_VERBS[file.status]} {gated[1]}")
    return concerns


def with_blast_radius(
    concerns: dict[str, Concern], versions: Sequence[Versions], locations: Locations
) -> dict[str, Concern]:
    """A loss of data goes into the reason too."""
    if not concerns:
        return concerns
    from sentinel_tui.cards.gate import MAX_FILES, FileChange, blast_radii

    readable = [each for each in versions if each.file.path in concerns and (each.before or each.after)]
    by_worktree: dict[str, list[FileChange]] = {}
    for file, before, after in readable[:MAX_FILES]:
        texts = None if file.status == "added" else before, None if file.status == "deleted" else after
        by_worktree.setdefault(file.worktree, []).append((file.in_its_tree(file.path), *texts))
    concerns = dict(concerns)
    for worktree, changes in by_worktree.items():
        there = replace(locations, root=os.path.normpath(f"{locations.root}/{worktree}"))
        new = [name for name, before, _ in changes if before is None]
        for name, radius in blast_radii(changes, there, new=new).items():
            path = os.path.join(worktree, name)
            reason = ". ".join([concerns[path].reason, *radius.alarms[:1]])
            concerns[path] = replace(concerns[path], reason=reason, details=tuple(radius.lines))
    not_examined = f"Its blast radius was not worked out: only the first {MAX_FILES} gated files are examined."
    for each in readable[MAX_FILES:]:
        concerns[each.file.path] = replace(concerns[each.file.path], details=(not_examined,))
    return concerns
