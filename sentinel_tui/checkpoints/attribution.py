"""Shares out what has changed among the running steps and the person."""

from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from msgspec.structs import replace

from sentinel_tui.checkpoints.crash_attribution import CutOff
from sentinel_tui.checkpoints.leases import StepLease, WriteSet
from sentinel_tui.checkpoints.records import CUT_OFF, PERSONS_EDITS, CheckpointMetadata
from sentinel_tui.checkpoints.repository import Repository
from sentinel_tui.checkpoints.trees import Edit, Trees

CHECKOUT = "Branch switch or rebase"
UNDATED = "Your edits, or a cut-off step's"


class Suspects(NamedTuple):
    """The ids of the steps that could have made a change, the likeliest first."""

    steps: tuple[str, ...] = ()
    is_checkout: bool = False
    """Git made it, and none of these is known to run git."""
    is_undated: bool = False
    """These were cut off, and the person may as well have made it afterwards."""


class Attribution:
    """A change that only running steps could have made is left for the first of them to end."""

    def __init__(
        self, root: Path, trees: Trees, repository: Repository, leases: Sequence[StepLease], ending: str
    ) -> None:
        self._root = root
        self._trees = trees
        self._repository = repository
        self._ending = ending
        ranked = sorted(leases, key=lambda each: (each.is_standing, not each.reach.named, each.note.step != ending))
        self._leases = {lease.note.step: lease for lease in ranked}
        self._checkouts: dict[int, set[tuple[str, bytes]]] = {}
        self._cut_off: dict[str, CutOff] = {}

    def shares(
        self, old: bytes, new: bytes, note: CheckpointMetadata, disturbed: WriteSet
    ) -> list[tuple[CheckpointMetadata, bytes]]:
        """The commits that lead from `old` towards `new`. `note` is for what no step could have made.

        Nothing is left for later where the next writer could have `disturbed` it.
        """
        groups: dict[Suspects, set[str]] = {}
        is_whole = True
        edits = list(self._trees.differences(old, new))
        for step, lease in self._leases.items():
            if lease.until is not None:
                reached = (edit for edit in edits if _reaches(lease.reach, edit))
                self._cut_off[step] = CutOff(self._root, self._trees, old, reached, lease.since, lease.until)
        for edit in edits:
            suspects = self._suspects(edit)
            if self._is_due(suspects) or disturbed.covers(edit.path):
                groups.setdefault(suspects, set()).add(edit.path)
            else:
                is_whole = False
        for step, lease in self._leases.items():
            leaves_doubt = step in self._cut_off and self._cut_off[step].left and not lease.is_standing
            if leaves_doubt or (lease.note.lasting and self._has_ended(lease)):
                groups.setdefault(Suspects((step,)), set())
        if note.stands_alone:
            groups.setdefault(Suspects(), set())
        # The person's come first, unless they are to be a checkpoint of the whole tree.
        order = sorted(
            groups,
            key=lambda each: (bool(each.steps) != note.stands_alone, not each.is_undated, self._ending in each.steps),
        )
        shares, tree = [], old
        for suspects in order:
            tree = new if is_whole and suspects is order[-1] else self._trees.blend(tree, new, groups[suspects])
            shares.append((self._note(suspects, note, groups[suspects]), tree))
        return shares

    def _has_ended(self, lease: StepLease) -> bool:
        return lease.until is not None or lease.note.step == self._ending

    def _is_due(self, suspects: Suspects) -> bool:
        leases = [self._leases[step] for step in suspects.steps]
        return all(lease.is_standing for lease in leases) or any(map(self._has_ended, leases))

    def _note(self, suspects: Suspects, unclaimed: CheckpointMetadata, paths: set[str]) -> CheckpointMetadata:
        if suspects.is_checkout or suspects.is_undated:
            label = CHECKOUT if suspects.is_checkout else UNDATED
            return replace(PERSONS_EDITS, label=label, session=unclaimed.session, beside=suspects.steps)
        if not suspects.steps:
            return unclaimed
        first, *others = (self._leases[step] for step in suspects.steps)
        label = f"{CUT_OFF * (first.until is not None)}{first.note.label}"
        if others:
            label += f" (or {others[0].note.label[:60]}{' and more' * (len(others) > 1)})"
        lasting = first.note.lasting if self._has_ended(first) and not others else ()
        cut_off = [self._cut_off[step] for step in suspects.steps if step in self._cut_off]
        in_doubt = tuple(sorted({path for each in cut_off for path in (each.undated & paths) | (each.left - paths)}))
        return replace(first.note, label=label, lasting=lasting, beside=suspects.steps[1:], in_doubt=in_doubt)

    def _suspects(self, edit: Edit) -> Suspects:
        able = [lease for lease in self._leases.values() if self._could_make(lease, edit)]
        if not able and (unsure := tuple(step for step, each in self._cut_off.items() if edit.path in each.undated)):
            return Suspects(unsure, is_undated=True)
        if edit.new and (sure := [each for each in able if each.reach.contents.get(edit.path) == edit.new.sha.hex()]):
            able = sure[:1]
        elif able and all(lease.reach.git != "does" and self._was_checked_out(lease, edit) for lease in able):
            return Suspects(tuple(lease.note.step for lease in able if lease.reach.git == "could"), is_checkout=True)
        asked = {lease.note.session for lease in able if not lease.is_standing}
        return Suspects(tuple(each.note.step for each in able if not (each.is_standing and each.note.session in asked)))

    def _could_make(self, lease: StepLease, edit: Edit) -> bool:
        cut_off = self._cut_off.get(lease.note.step)
        return edit.path in cut_off.own if cut_off else _reaches(lease.reach, edit)

    def _was_checked_out(self, lease: StepLease, edit: Edit) -> bool:
        if lease.reflog not in self._checkouts:
            self._checkouts[lease.reflog] = self._repository.checked_out_since(lease.reflog)
        return (edit.path, edit.new.sha if edit.new else bytes(20)) in self._checkouts[lease.reflog]


def _reaches(reach: WriteSet, edit: Edit) -> bool:
    if edit.exposes and reach.git != "cannot":
        return True
    return reach.covers(edit.path) or (not edit.covered and reach.enters(edit.path))
