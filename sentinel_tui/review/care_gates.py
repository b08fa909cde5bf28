"""The gated files of a review, and the blast radius of each."""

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
            if gated := gated_name(f"{locations.root}/{path}", locations):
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
    changes: list[FileChange] = []
    for file, before, after in readable[:MAX_FILES]:
        changes.append(
            (file.path, None if file.status == "added" else before, None if file.status == "deleted" else after)
        )
    new = [each.file.path for each in readable if each.file.status == "added"]
    concerns = dict(concerns)
    for path, radius in blast_radii(changes, locations, new=new).items():
        reason = ". ".join([concerns[path].reason, *radius.alarms[:1]])
        concerns[path] = replace(concerns[path], reason=reason, details=tuple(radius.lines))
    not_examined = f"Its blast radius was not worked out: only the first {MAX_FILES} gated files are examined."
    for each in readable[MAX_FILES:]:
        concerns[each.file.path] = replace(concerns[each.file.path], details=(not_examined,))
    return concerns
