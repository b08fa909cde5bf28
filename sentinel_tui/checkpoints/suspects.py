"""Who may have made a change that no write log has: a step that is not traced, or the person.

A file tool or a plain edit names its paths, and is taken to have made the changes there. Any other such step can write
anywhere, so all that changes while it runs goes into its checkpoint, which is marked as doubtful. The exception is
what git's reflog shows that a checkout wrote, while the step ran no git.
"""

from collections.abc import Collection, Sequence
from pathlib import Path
from typing import NamedTuple

from sentinel_tui.checkpoints.crash_attribution import CutOff
from sentinel_tui.checkpoints.leases import StepLease, WriteSet
from sentinel_tui.checkpoints.repository import Repository, is_blob_of
from sentinel_tui.checkpoints.trees import Edit, Trees


class Authors(NamedTuple):
    """The steps that may have made a change, by `StepLease.key` and the likeliest first. With none it is the person."""

    steps: tuple[str, ...] = ()
    is_checkout: bool = False
    """Git made it, and none of these is known to run git."""
    is_undated: bool = False
    """These were cut off, and the person may as well have made it afterwards."""
    is_unexpected: bool = False
    """A file tool named the path, but was to put something else there."""


class Suspects:
    """Judges the `edits` to the tree `old` by the leases of the steps that are not traced."""

    def __init__(
        self,
        *,
        root: Path,
        trees: Trees,
        repository: Repository,
        leases: Sequence[StepLease],
        ended: Collection[str],
        old: bytes,
        edits: Sequence[Edit],
    ) -> None:
        self._trees = trees
        self._repository = repository
        self._leases = sorted(leases, key=lambda each: (each.is_standing, not each.reach.named, each.key not in ended))
        self._checkouts: dict[int, dict[str, set[str]]] = {}
        self.contested: dict[str, set[str]] = {lease.key: set() for lease in leases}
        """For each step, the paths that a checkout wrote and that were changed besides."""
        self.cut_off: dict[str, CutOff] = {}
        for lease in self._leases:
            if lease.until is not None:
                reached = (edit for edit in edits if _reaches(lease.reach, edit))
                self.cut_off[lease.key] = CutOff(root, trees, old, reached, lease.since, lease.until)

    def of(self, edit: Edit) -> Authors:
        able = [lease for lease in self._leases if self._could_make(lease, edit)]
        if not able:
            unsure = tuple(step for step, each in self.cut_off.items() if edit.path in each.undated)
            return Authors(unsure, is_undated=bool(unsure))
        for lease in able:
            if edit.new and lease.reach.contents.get(edit.path) == edit.new.sha.hex():
                return Authors((lease.key,))
        if all(edit.path in self._checked_out(lease) for lease in able):
            if any(self._is_one_of(edit, self._checked_out(lease)[edit.path]) for lease in able):
                return Authors(tuple(lease.key for lease in able), is_checkout=True)
            self.contested[able[0].key].add(edit.path)
        asked = {lease.note.session for lease in able if not lease.is_standing}
        steps = tuple(each.key for each in able if not (each.is_standing and each.note.session in asked))
        return Authors(steps, is_unexpected=edit.path in able[0].reach.contents)

    def _could_make(self, lease: StepLease, edit: Edit) -> bool:
        if lease.key in self.cut_off:
            return edit.path in self.cut_off[lease.key].own
        return _reaches(lease.reach, edit)

    def _checked_out(self, lease: StepLease) -> dict[str, set[str]]:
        if lease.head_moves is None:
            return {}
        if lease.head_moves not in self._checkouts:
            self._checkouts[lease.head_moves] = self._repository.checked_out_since(lease.head_moves)
        return self._checkouts[lease.head_moves]

    def _is_one_of(self, edit: Edit, ids: set[str]) -> bool:
        if edit.new is None:
            return "" in ids
        if edit.new.kind not in ("file", "link"):
            return True
        data = self._trees.objects.read(edit.new.sha)
        return any(is_blob_of(id, data) for id in ids)


def _reaches(reach: WriteSet, edit: Edit) -> bool:
    if edit.exposes and reach.git != "cannot":
        return True
    return reach.covers(edit.path) or (not edit.covered and reach.enters(edit.path))
