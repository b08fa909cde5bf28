"""Tells apart the changes of several commands to one saved file.

A step's checkpoint is made when it ends, by which time another command may have written the file again. What the step
left is then what that command found, and saved.
"""

from collections.abc import Callable, Iterator, Sequence
from functools import cached_property
from pathlib import Path

from sentinel_tui.checkpoints.attachments import bodies
from sentinel_tui.checkpoints.saved_items import ABSENT, Item, Run, State, decode
from sentinel_tui.checkpoints.store import HistoryStore
from sentinel_tui.checkpoints.traces import Claim, StepWrites, Trace
from sentinel_tui.repo.write_log import Before


class RunFinder:
    """For one step. `others` are the other commands' traces, and `read` stores what a trace's folder has saved."""

    def __init__(
        self, store: HistoryStore, writes: StepWrites, others: Sequence[Trace], read: Callable[[Path, Before], State]
    ) -> None:
        self._store = store
        self._writes = writes
        self._others = others
        self._read = read

    def runs(self, item: Item, location: str) -> tuple[Run, ...]:
        """Empty where nobody else has written the file, so that the item says it all."""
        written = self._writes.paths[location]
        if not item.is_shared and not any(self._others_claims(location)):
            return ()
        befores = [self._read(self._writes.folder, claim.before) for claim in written.claims]
        next_states = [*befores[1:], item.after]
        runs = []
        for claim, before, next_state in zip(written.claims, befores, next_states, strict=True):
            after: State | None = next_state
            if claim is not written.claims[-1] or not written.is_as_left:
                after = self._left_by(claim, item.path, location)
            found = claim.before.stamp
            if claim.is_partly_stored:
                found = None
            is_shared = after is None or (claim.is_shared and item.role != "database")
            runs.append(Run(claim.at, self._writes.since, before, after or next_state, found, is_shared))
        return tuple(runs)

    def _left_by(self, claim: Claim, path: str, location: str) -> State | None:
        """None if somebody wrote over it without saving it."""
        if claim.is_open:
            return None
        if claim.left is None:
            return ABSENT
        for folder, other in self._others_claims(location):
            if other.at > claim.at and other.before.stamp == claim.left:
                return _if_stored(self._read(folder, other.before))
        for run in self._committed_runs.get(path, ()):
            if run.at > claim.at and run.found == claim.left:
                return _if_stored(run.before)
        return None

    def _others_claims(self, location: str) -> Iterator[tuple[Path, Claim]]:
        for trace in self._others:
            for claim in trace.claims.get(location, ()):
                if not claim.changed_nothing:
                    yield trace.folder, claim

    @cached_property
    def _committed_runs(self) -> dict[str, list[Run]]:
        """Those in the checkpoints that were made while the step ran."""
        found: dict[str, list[Run]] = {}
        for commit in self._store.newest_first():
            if commit.checkpoint.at < self._writes.since:
                break
            for body in bodies(self._store, [commit], "files"):
                for item in decode(body):
                    found.setdefault(item.path, []).extend(item.runs)
        return found


def in_order_of_writing(history: Sequence[tuple[Item, float]]) -> list[Item]:
    """One path's items, each with its checkpoint's time, as an item for each run. Both lists are newest first."""
    ordered: list[tuple[Item, float]] = []
    for item, stored_at in reversed(history):
        if not item.runs:
            ordered.append((item, stored_at))
        for run in item.runs:
            position = len(ordered)
            while position and _came_after(run, *ordered[position - 1]):
                position -= 1
            ordered.insert(position, (item.only(run), stored_at))
    return [item for item, _ in reversed(ordered)]


def _came_after(run: Run, other: Item, stored_at: float) -> bool:
    """The runs' clock starts again with the machine, so it orders only what was stored while the step ran."""
    return bool(other.runs) and stored_at >= run.since and other.runs[0].at > run.at


def _if_stored(state: State) -> State | None:
    if state.kind == "unsaved":
        return None
    return state
