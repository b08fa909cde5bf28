"""Which commands make or remove a whole git repository in the tree. The tracer records both, so they run contained."""

import os
from collections.abc import Collection, Sequence

from sentinel_tui.repo.paths import within
from sentinel_tui.shell.types import Segment


def makes_repository(segment: Segment) -> bool:
    return segment.words[:2] in (("git", "init"), ("git", "clone"))


def makes_new_one_in_tree(segment: Segment, root: str, removed: Collection[str]) -> bool:
    """False for a `git init` over an existing repository, which rewrites that one's settings."""
    start = segment.folder or root
    # What it only reads, such as the repository that it clones, may lie anywhere.
    places = [touch.path for touch in segment.touches if touch.access in ("list", "mkdir", "write")]
    if not all(within(path, root) for path in (start, *places)):
        return False
    if segment.words[1] == "clone":
        return True
    target = _folder_to_initialize(segment, start)
    return f"{target}/.git" in removed or not os.path.lexists(f"{target}/.git")


def _folder_to_initialize(segment: Segment, start: str) -> str:
    """Its operand, or else the folder that `-C` names, or else the one that it starts in."""
    for access in ("mkdir", "list"):
        for touch in reversed(segment.touches):
            if touch.access == access:
                return touch.path
    return start


def removed_git_folders(segments: Sequence[Segment], root: str) -> set[str]:
    """The `.git` folders of the tree that an `rm` names."""
    touches = [touch for segment in segments if segment.words[:1] == ("rm",) for touch in segment.touches]
    paths = {touch.path for touch in touches if touch.access == "delete" and not touch.search}
    return {path for path in paths if path.endswith("/.git") and within(path, root) and os.path.isdir(path)}
