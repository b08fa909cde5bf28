"""What a command could destroy that no checkpoint holds."""

import os
from collections.abc import Iterator, Sequence
from pathlib import Path

from sentinel_tui.checkpoints.diffs import readable
from sentinel_tui.checkpoints.trees import IGNORED_FOLDER, Entry, Trees, join
from sentinel_tui.repo.classify import CACHES

_REASONS = {
    "ignored": "in an ignored folder",
    "git": "git's own data",
    "large": "too large",
    "special": "no ordinary file",
    "unreadable": "unreadable",
}


def at_risk(root: Path, trees: Trees, tree: bytes, paths: Sequence[str], whole_tree: bool) -> list[str]:
    top = Entry("folder", tree)
    found = {}
    if whole_tree:
        found = {path: why for path, why in _beneath(trees, "", top) if path != ".git"}
    for path in map(Path, paths):
        # Deleting a link spares what it points to, so the last name is not followed.
        if path.name == "..":
            real = path.resolve()
        else:
            real = Path(os.path.realpath(path.parent), path.name)
        if root.is_relative_to(real):
            found.update(_beneath(trees, "", top))
        elif real.is_relative_to(root):
            found.update(_at(trees, top, real.relative_to(root)))
    return [f"{readable(path)} ({why})" for path, why in sorted(found.items()) if os.path.lexists(root / path)]


def _at(trees: Trees, entry: Entry, path: Path) -> Iterator[tuple[str, str]]:
    for name in path.parts:
        if entry.kind == "uncovered":
            yield str(path), _REASONS[entry.why]
            return
        child = trees.children(entry).get(name)
        if child is None:
            yield str(path), "not stored yet"
            return
        entry = child
    yield from _beneath(trees, str(path), entry)


def _beneath(trees: Trees, path: str, entry: Entry) -> Iterator[tuple[str, str]]:
    if entry.kind == "uncovered":
        yield path, "ignored folder" if entry == IGNORED_FOLDER else _REASONS[entry.why]
    for name, child in trees.children(entry).items():
        if child.kind in ("folder", "uncovered") and name not in CACHES:
            yield from _beneath(trees, join(path, name), child)
