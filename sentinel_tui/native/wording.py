"""The status line in the agent's screen, and the summary that is printed after it."""

import shlex
from collections.abc import Iterator, Sequence
from pathlib import Path

from sentinel_tui.agents.protocol import AgentError
from sentinel_tui.agents.turn_errors import CARRY_ON
from sentinel_tui.checkpoints.records import Checkpoint, HistoryError
from sentinel_tui.errors import SessionError
from sentinel_tui.journal.events import Metered
from sentinel_tui.journal.gauges import cost_words, other_limit_words, token_words
from sentinel_tui.loop.prompts import counted, spent
from sentinel_tui.session.session import Session


def status_line(meter: Metered) -> str:
    parts = [cost_words(meter)]
    if meter.cost is None or meter.token_limit:
        parts.append(token_words(meter))
    return " · ".join(["Sentinel", *parts, *(words for words, _ in other_limit_words(meter))])


def fault_words(fault: Exception) -> str:
    if isinstance(fault, AgentError) and fault.advice == CARRY_ON:
        return fault.cause
    if isinstance(fault, AgentError | HistoryError | SessionError):
        return str(fault)
    return f"The agent was ended after {type(fault).__name__}: {fault}."


def summary(session: Session, steps: Sequence[Checkpoint], started_in: Path) -> Iterator[str]:
    """`steps` are the checkpoints of the session's steps."""
    move = ""
    if session.workspace.root != started_in:
        move = f"cd {shlex.quote(str(session.workspace.root))} && "
    files = {change.path for step in steps for change in step.changes}
    turns, changed = counted(session.turn, "turn"), counted(len(files), "file")
    yield f"Sentinel session {session.id}: {turns}, {changed} changed, {spent(session.meter())}."
    if steps:
        yield f"To review:   {move}sentinel diff --session {session.id}"
        yield f"To undo:     {move}sentinel checkpoint undo --session {session.id}"
    yield f"To carry on: {move}sentinel --native --resume {session.id}"
