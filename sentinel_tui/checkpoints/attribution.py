"""Shares out what has changed among the running steps and the person."""

import os
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from msgspec.structs import replace

from sentinel_tui.checkpoints.claims import Claim, Reach
from sentinel_tui.checkpoints.records import CUT_OFF, PERSONS_EDITS, Note
from sentinel_tui.checkpoints.repository import Repository
from sentinel_tui.checkpoints.trees import Edit, Trees

CHECKOUT = "Branch switch or rebase"


class Suspects(NamedTuple):
    """The ids of the steps that could have made a change, the likeliest first."""

    steps: tuple[str, ...] = ()
    is_checkout: bool = False
    """Git made it, and none of these is known to run git."""


class Attribution:
    """A change that only running steps could have made is left for the first of them to end."""

    def __init__(self, root: Path, trees: Trees, repository: Repository, claims: Sequence[Claim], ending: str) -> None:
        self._root = root
        self._trees = trees
        self._repository = repository
        self._ending = ending
        ranked = sorted(claims, key=lambda each: (each.is_standing, not each.reach.named, each.note.step != ending))
        self._claims = {claim.note.step: claim for claim in ranked}
        self._checkouts: dict[int, set[tuple[str, bytes]]] = {}

    def shares(self, old: bytes, new: bytes, note: Note, disturbed: Reach) -> list[tuple[Note, bytes]]:
        """The commits that lead from `old` towards `new`. `note` is for what no step could have made.

        Nothing is left for later where the next writer could have `disturbed` it.
        """
        groups: dict[Suspects, set[str]] = {}
        is_whole = True
        for edit in self._trees.differences(old, new):
            suspects = self._suspects(edit)
            if self._is_due(suspects) or disturbed.covers(edit.path):
                groups.setdefault(suspects, set()).add(edit.path)
            else:
                is_whole = False
        for step, claim in self._claims.items():
            if claim.note.lasting and self._has_ended(claim):
                groups.setdefault(Suspects((step,)), set())
        if note.stands_alone:
            groups.setdefault(Suspects(), set())
        # The person's come first, unless they are to be a checkpoint of the whole tree.
        order = sorted(groups, key=lambda each: (bool(each.steps) != note.stands_alone, self._ending in each.steps))
        shares, tree = [], old
        for suspects in order:
            tree = new if is_whole and suspects is order[-1] else self._trees.blend(tree, new, groups[suspects])
            shares.append((self._note(suspects, note), tree))
        return shares

    def _has_ended(self, claim: Claim) -> bool:
        return claim.until is not None or claim.note.step == self._ending

    def _is_due(self, suspects: Suspects) -> bool:
        claims = [self._claims[step] for step in suspects.steps]
        return all(claim.is_standing for claim in claims) or any(map(self._has_ended, claims))

    def _note(self, suspects: Suspects, unclaimed: Note) -> Note:
        if suspects.is_checkout:
            return replace(PERSONS_EDITS, label=CHECKOUT, session=unclaimed.session, beside=suspects.steps)
        if not suspects.steps:
            return unclaimed
        first, *others = (self._claims[step] for step in suspects.steps)
        label = f"{CUT_OFF * (first.until is not None)}{first.note.label}"
        if others:
            label += f" (or {others[0].note.label[:60]}{' and more' * (len(others) > 1)})"
        lasting = first.note.lasting if self._has_ended(first) and not others else ()
        return replace(first.note, label=label, lasting=lasting, beside=suspects.steps[1:])

    def _suspects(self, edit: Edit) -> Suspects:
        able = [claim for claim in self._claims.values() if self._could_make(claim, edit)]
        if edit.new and (sure := [each for each in able if each.reach.contents.get(edit.path) == edit.new.sha.hex()]):
            able = sure[:1]
        elif able and all(claim.reach.git != "does" and self._was_checked_out(claim, edit) for claim in able):
            return Suspects(tuple(claim.note.step for claim in able if claim.reach.git == "could"), is_checkout=True)
        asked = {claim.note.session for claim in able if not claim.is_standing}
        return Suspects(tuple(each.note.step for each in able if not (each.is_standing and each.note.session in asked)))

    def _could_make(self, claim: Claim, edit: Edit) -> bool:
        if edit.exposes and claim.reach.git != "cannot":
            return True
        if not (claim.reach.covers(edit.path) or (not edit.covered and claim.reach.enters(edit.path))):
            return False
        return claim.until is None or self._changed_at(edit.path) <= claim.until

    def _changed_at(self, path: str) -> float:
        """For a path that has gone, the latest time at which it can have."""
        while path:
            with suppress(OSError):
                return os.lstat(self._root / path).st_ctime
            path = path.rpartition("/")[0]
        return self._root.stat().st_ctime

    def _was_checked_out(self, claim: Claim, edit: Edit) -> bool:
        if claim.reflog not in self._checkouts:
            self._checkouts[claim.reflog] = self._repository.checked_out_since(claim.reflog)
        return (edit.path, edit.new.sha if edit.new else bytes(20)) in self._checkouts[claim.reflog]
