"""Past sessions: finds them, and writes one out as Markdown."""

import os
from contextlib import closing
from datetime import datetime
from pathlib import Path

from sentinel_tui.errors import SessionError
from sentinel_tui.journal import events
from sentinel_tui.journal.redaction import Redactor
from sentinel_tui.journal.store import Journal, SessionRecord
from sentinel_tui.policy.calls import PERSON
from sentinel_tui.printable import fenced, printable
from sentinel_tui.workspace.workspace import Workspace


def search(workspace: Workspace, text: str = "", *, with_unprompted: bool = False) -> list[SessionRecord]:
    """The sessions of this repository and its worktrees that hold every word, newest first."""
    with closing(Journal(workspace.journal_file)) as journal:
        records = journal.sessions(None, -1, with_unprompted=with_unprompted)
        roots = {record.root for record in records}
        ours = {root for root in roots if _belongs(root, workspace)}
        return [
            record
            for record in records
            if record.root in ours
            and all(
                word.casefold() in f"{record.id} {record.options.agent} {record.title}".casefold()
                or journal.mentions(record.id, word)
                for word in text.split()
            )
        ]


def _belongs(root: Path, workspace: Workspace) -> bool:
    if root == workspace.root:
        return True
    return os.path.isdir(root) and Workspace.find(root, workspace.environment).repository == workspace.repository


def markdown(workspace: Workspace, prefix: str) -> str:
    # Redacted again, since a secret may be known now that was not when the session ran.
    with closing(Journal(workspace.journal_file, Redactor(workspace.environment, workspace.root))) as journal:
        record = journal.find(workspace.root, prefix)
        started = datetime.fromtimestamp(record.started)
        parts = [f"# Session {record.id}", f"{record.options.agent}, {started:%Y-%m-%d %H:%M}"]
        parts += filter(None, map(_block, journal.events(record.id)))
        return printable(journal.redacted("\n\n".join(parts))) + "\n"


def export(workspace: Workspace, session: str) -> Path:
    """Writes into the state folder, where no commit picks it up."""
    text, path = markdown(workspace, session), workspace.state / "exports" / f"{session}.md"
    try:
        path.parent.mkdir(mode=0o700, exist_ok=True)
        path.write_text(text, encoding="utf-8")
    except OSError as error:
        raise SessionError(f"Cannot write {path}: {error.strerror}.") from error
    return path


def _block(event: events.Stored) -> str:
    match event:
        case events.Prompted():
            return f"## Turn {event.turn}\n\n{fenced(event.text)}"
        case events.Interjected():
            return f"You, during the turn:\n\n{fenced(event.text)}"
        case events.Called() if event.principal == PERSON:
            return f"You ran:\n\n{fenced(event.summary)}"
        case events.Said(thinking=False):
            return f"Agent:\n\n{fenced(event.text, 'markdown')}"
        case events.PlanProposed():
            return f"Plan:\n\n{fenced(event.markdown, 'markdown')}"
        case events.Decided():
            call = f"{event.principal} {event.tool}: {event.summary}\n{event.reason}"
            outcome = {True: "Allowed", False: "Refused"}[event.allowed]
            return f"{outcome} by the {event.by}:\n\n{fenced(call)}"
        case events.Finished() if event.output.strip():
            heading = {True: "Output", False: "Failed"}[event.ok]
            return f"{heading}:\n\n{fenced(event.output)}"
        case events.Noticed() if event.level != "info":
            return f"{event.level.capitalize()}:\n\n{fenced(event.text)}"
        case events.TurnEnded() if event.ending != "done":
            return f"The turn ended early: {event.ending}."
    return ""
