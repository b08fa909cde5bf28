"""Finds the gated files that a path stands for: those beneath it, and those that it is another name of."""

import os
from collections import deque
from collections.abc import Callable, Iterator
from contextlib import suppress

from sentinel_tui.policy.searches import TooManyFiles
from sentinel_tui.repo.gates import gates_of
from sentinel_tui.repo.links import other_names, tracked_links
from sentinel_tui.repo.paths import Locations, within

MAX_WALKED = 20_000


def gated_beneath(folder: str, locations: Locations, spend: Callable[[int], None]) -> Iterator[str]:
    """The gated files under a folder of the tree, all absolute. Raises TooManyFiles."""
    gates, start = gates_of(locations), len(locations.root) + 1
    pending, count = deque([folder]), 0
    while pending:
        current = pending.popleft()
        if current.endswith("/.git") or gates.passes_over(current[start:]):
            continue
        with suppress(OSError):
            entries = sorted(os.scandir(current), key=lambda each: each.name)
            spend(len(entries))
            for entry in entries:
                count += 1
                if count > MAX_WALKED:
                    raise TooManyFiles
                if entry.is_dir(follow_symlinks=False):
                    pending.append(entry.path)
                elif gates.on(entry.path[start:], entry.is_dir()):
                    yield entry.path


def gated_name(path: str, locations: Locations, spelled: str = "") -> tuple[str, str] | None:
    """The name under which an absolute path is gated, and its kind: its own, as spelled, or a tracked link's."""
    gates, is_folder = gates_of(locations), os.path.isdir(path)
    for name in _names(path, spelled, locations.root):
        if within(name, locations.root):
            relative = locations.shown(name)
            kind = gates.on(relative, is_folder)
            if kind:
                return relative, kind
    return None


def _names(path: str, spelled: str, root: str) -> Iterator[str]:
    yield path
    if spelled:
        yield spelled
    yield from other_names(path, tracked_links(root))
