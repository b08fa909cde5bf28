"""Gates that are opened together: all those at and under one path."""

from collections.abc import Iterable

from sentinel_tui.policy.gates import gated_name
from sentinel_tui.policy.verdicts import Requirement
from sentinel_tui.repo.gates import gates_of
from sentinel_tui.repo.paths import Locations, upwards, within, within_any

_UNDER = "change the gated files in "


def gates_under(path: str) -> str:
    """The one gate that stands for them. `path` is relative to the tree."""
    return f"{_UNDER}{path}"


def open_paths(open_gates: Iterable[str], locations: Locations) -> list[str]:
    """The absolute paths at and under which every gate is open."""
    return [locations.absolute(gate.removeprefix(_UNDER)) for gate in open_gates if gate.startswith(_UNDER)]


def is_under_open_path(requirement: Requirement, open_gates: Iterable[str], locations: Locations) -> bool:
    """Whether the requirement is about a gated file there."""
    if not requirement.path or not within_any(requirement.path, open_paths(open_gates, locations)):
        return False
    return requirement.kind == "gate" or gated_name(requirement.path, locations) is not None


def gated_folder(path: str, locations: Locations) -> str:
    """The highest gated folder at or above an absolute path, or ''."""
    gates = gates_of(locations)
    folders = [each for each in upwards(path) if within(each, locations.root) and gates.on(locations.shown(each), True)]
    return min(folders, key=len, default="")
