"""Tells from the files' times what a step did before it was cut off, and what was done to them afterwards.

Any later touch moves those times on. So each doubt is settled the way that loses nothing if the step is undone: a
deletion goes with the step, and a file stays out of it.
"""

import os
import re
from collections.abc import Iterable, Iterator
from contextlib import suppress
from pathlib import Path, PurePosixPath
from typing import Literal

from sentinel_tui.checkpoints import diffs
from sentinel_tui.checkpoints.trees import Edit, Entry, Trees, is_kind, join, same

When = Literal["during", "after", "unknown"]
_WORD = re.compile(rb"[\w\x80-\xff]")


class CutOff:
    """Sorts the `edits` to the tree `old` that are within the step's reach. It lived from `since` to `until`."""

    def __init__(self, root: Path, trees: Trees, old: bytes, edits: Iterable[Edit], since: float, until: float) -> None:
        self._root = root
        self._trees = trees
        self._old = old
        self._since = since
        self._until = until
        times = {edit: self._when(edit) for edit in edits}
        own = {edit for edit, when in times.items() if when == "during" or edit.new is None}
        copies = self._last_copies(own, times.keys() - own)
        times.update(dict.fromkeys(copies, "unknown"))
        own -= copies
        self.own = {edit.path for edit in own}
        """What goes into its checkpoint."""
        self.undated = {edit.path for edit, when in times.items() if when == "unknown" and _is_listed(edit)}
        """What it may have done, or the person after it."""
        rewritten = {edit.path for edit in times if edit.old and not edit.private and _is_listed(edit)}
        self.left = (self.undated | rewritten) - self.own
        """What stays out of its checkpoint, and may hold some of its work."""

    def _when(self, edit: Edit) -> When:
        if edit.exposes and (not edit.covered or same(edit.old, edit.new)):
            return "during"  # no time dates that, and no undo touches the file
        if edit.new is None:
            return "during" if self._gone_by(edit.path) <= self._until else "unknown"
        try:
            statuses = [os.lstat(self._root / path) for path, _ in self._beneath(edit.path, edit.new)]
            if any(each.st_mtime > self._until for each in statuses):
                return "after"
            is_touched = any(each.st_ctime > self._until for each in statuses)
            return "unknown" if is_touched or self._may_have_moved_in(edit.path, statuses[0].st_ctime) else "during"
        except OSError:
            return "unknown"

    def _gone_by(self, path: str) -> float:
        """The latest time at which it can have gone. Any new name in its folder moves this on."""
        for folder in PurePosixPath(path).parents[:-1]:
            with suppress(OSError):
                return os.lstat(self._root / folder).st_ctime
        return self._root.stat().st_ctime

    def _may_have_moved_in(self, path: str, changed_at: float) -> bool:
        """Moving a folder changes its own ctime, and no time of what it holds."""
        for folder in PurePosixPath(path).parents[:-1]:
            status = os.lstat(self._root / folder)
            if status.st_ctime > self._until:
                was_there = is_kind(self._trees.entry(self._old, str(folder)), "folder")
                only_its_names_changed = status.st_ctime_ns == status.st_mtime_ns
                if not (was_there and only_its_names_changed and changed_at >= self._since):
                    return True
        return False

    def _last_copies(self, own: set[Edit], others: set[Edit]) -> set[Edit]:
        """Those of its `own` that gained what `others` lost, as by `mv a b` before the person wrote a new `a`."""
        found: set[Edit] = set()
        while lost := {piece for edit in others if edit.old for piece in self._only_in(edit.old, edit.new)}:
            others = {edit for edit in own - found if edit.new and lost & self._only_in(edit.new, edit.old)}
            found |= others
        return found

    def _only_in(self, one: Entry, other: Entry | None) -> set[bytes]:
        return set(self._pieces(one)).difference(self._pieces(other) if other else ())

    def _pieces(self, top: Entry) -> Iterator[bytes]:
        """Each stored file as a whole, and its lines other than bare punctuation."""
        for _, entry in self._beneath("", top):
            if entry.kind in ("file", "link") and (data := self._trees.objects.read(entry.sha)):
                yield entry.sha
                yield from filter(_WORD.search, map(bytes.strip, data.splitlines()))

    def _beneath(self, path: str, entry: Entry) -> Iterator[tuple[str, Entry]]:
        yield path, entry
        for name, child in self._trees.children(entry).items():
            yield from self._beneath(join(path, name), child)


def _is_listed(edit: Edit) -> bool:
    """Whether a checkpoint would name it. A file that took a folder's place counts, and the other way round."""
    return bool(diffs.shown([edit])) or {side.kind == "folder" for side in edit.sides} == {True, False}
