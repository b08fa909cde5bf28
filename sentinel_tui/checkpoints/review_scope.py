"""Works out which checkpoints a scope means."""

from collections.abc import Sequence
from typing import NamedTuple

from msgspec.structs import replace

from sentinel_tui.checkpoints.hunks import LAST_TURN, Author, Scope
from sentinel_tui.checkpoints.records import Checkpoint, HistoryError
from sentinel_tui.checkpoints.store import Commit


class Selection(NamedTuple):
    """A scope, as it applies to one history."""

    scope: Scope
    commits: Sequence[Commit]
    """From just before the session's first step to the latest, so that all its scopes give a hunk the same id."""
    chosen: frozenset[str]
    turns: tuple[int, ...]


def select(log: Sequence[Commit], scope: Scope) -> Selection:
    """`log` is oldest first. A session that has changed nothing has an empty selection."""
    notes = [commit.checkpoint.note for commit in log]
    named = [note.session for note in notes if note.kind == "step" and note.session.startswith(scope.session)]
    if scope.session and scope.session not in named and len(set(named)) > 1:
        raise HistoryError(f"Several sessions start with {scope.session!r}. Give more of the id.")
    session = named[-1] if named and not (scope.session and scope.session in named) else scope.session
    steps = [index for index, note in enumerate(notes) if note.kind == "step" and note.session == session]
    steps = [index for index in steps if log[index].checkpoint.changes]
    turns = tuple(sorted({notes[index].turn for index in steps}))
    scope = replace(scope, session=session)
    if scope.turn == LAST_TURN:
        scope = replace(scope, turn=max(turns, default=0))
    if scope.base:
        return Selection(scope, log, frozenset(commit.checkpoint.id for commit in log), turns)
    # A checkpoint that was pruned is older than all that is left.
    since = next((index for index, each in enumerate(log) if each.checkpoint.id == scope.since), 0)
    chosen = [index for index in steps if index > since and scope.turn in (None, notes[index].turn)]
    start = min(steps, default=len(log))
    if scope.with_person:
        first = since + 1 if scope.since else min(chosen, default=len(log))
        chosen += [index for index in range(first, len(log)) if notes[index].kind in ("person", "manual", "start")]
        start = min(start, first)
    ids = frozenset(log[index].checkpoint.id for index in chosen)
    return Selection(scope, log[max(start - 1, 0) :], ids, turns)


def author_of(checkpoint: Checkpoint | None) -> Author:
    if checkpoint is None:
        return Author(is_person=True, label="Before the first checkpoint")
    note = checkpoint.note
    if note.kind != "step":
        return Author(is_person=True, label=note.label if note.kind != "start" else "", checkpoint=checkpoint.id)
    return Author(False, note.session, note.turn, note.step, note.who, note.label, checkpoint.id)
