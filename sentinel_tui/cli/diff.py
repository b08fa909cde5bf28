"""`sentinel diff`: the agents' changes that still stand, hunk by hunk."""

import gc
import json
import sys
from argparse import ArgumentParser, Namespace
from contextlib import closing

from sentinel_tui.checkpoints.hunk_review import Review
from sentinel_tui.checkpoints.hunks import Author, Hunk, Scope
from sentinel_tui.checkpoints.records import HistoryError
from sentinel_tui.cli.common import here
from sentinel_tui.errors import SessionError, UsageError
from sentinel_tui.journal.store import Journal
from sentinel_tui.printable import printable
from sentinel_tui.review.changes import Changes
from sentinel_tui.workspace.workspace import Workspace
from sentinel_tui.worktrees.records import sessions_from, workspace_to_resume, worktrees_of


def configure(parser: ArgumentParser) -> None:
    parser.add_argument("--turn", metavar="N", type=int, help="only this turn's")
    parser.add_argument("--session", metavar="ID", default="", help="this session's, and not the latest one's")
    parser.add_argument("--base", metavar="REF", help="everybody's, since the branch left this git ref")
    parser.add_argument("--mine", action="store_true", help="your own edits too, marked as yours")
    parser.add_argument("--json", action="store_true", help="print one JSON object a line for each hunk")


def run(arguments: Namespace) -> int:
    if arguments.base is not None and (arguments.turn is not None or arguments.session):
        raise UsageError("Give --base alone, without --turn or --session.")
    if arguments.base == "":
        raise UsageError("--base needs a branch, a tag or a commit.")
    if arguments.turn is not None and arguments.turn < 1:
        raise UsageError("Turns are counted from 1.")
    gc.disable()  # A review makes many objects and no garbage.
    workspace, session = here(), ""
    if arguments.base:
        workspace.prepare()
    else:
        workspace, session = _session(workspace, arguments.session)
    scope = Scope(session, arguments.turn, base=arguments.base or "", with_person=arguments.mine)
    try:
        with closing(Changes(workspace)) as changes:
            _print(changes.review(scope), as_json=arguments.json)
    except HistoryError as error:
        raise SessionError(str(error)) from error
    if not (arguments.base or arguments.session):
        _mention_newer_session(workspace)
    return 0


def _mention_newer_session(workspace: Workspace) -> None:
    if not any(each.origin == workspace.root for each in worktrees_of(workspace)):
        return
    with closing(Journal(workspace.journal_file)) as journal:
        latest = next(iter(sessions_from(workspace, journal)), None)
    if latest and latest.root != workspace.root:
        print(f"The latest session worked in a worktree: sentinel diff --session {latest.id}", file=sys.stderr)


def _session(workspace: Workspace, name: str) -> tuple[Workspace, str]:
    """The tree that it worked in, and its id. With no name it is the latest, if there has been one."""
    if not (name or workspace.journal_file.exists()):
        return workspace, ""
    if name:
        workspace = workspace_to_resume(workspace, name)
    with closing(Journal(workspace.journal_file)) as journal:
        if not (name or journal.sessions(workspace.root, 1)):
            return workspace, ""
        record = journal.find(workspace.root, name)
    if record.root != workspace.root:
        raise SessionError(f"That session worked in {record.root}. Run this there.")
    return workspace, record.id


def _print(review: Review, *, as_json: bool) -> None:
    for file in review.files:
        hunks = review.hunks(file.path)
        print("".join(map(_json if as_json else _text, hunks)), end="")
    turn = review.scope.turn
    if turn is not None and turn not in review.turns:
        print(f"Turn {turn} of that session changed no file.", file=sys.stderr)
    elif not review.files:
        print("No changes stand.", file=sys.stderr)


def _json(hunk: Hunk) -> str:
    author = hunk.author
    who = "merge" if author.is_merged else "person" if author.is_person else "agent"
    fields = {
        "id": hunk.id,
        "path": hunk.path,
        "turn": author.turn if who == "agent" else None,
        "step": author.checkpoint if who == "agent" else None,
        "author": who,
        "session": author.session,
        "call": author.call,
        "agent": author.principal,
        "command": author.label,
        "summary": hunk.summary,
        "patch": hunk.patch,
    }
    return json.dumps(fields) + "\n"  # the standard library's, since it can escape bytes that are not UTF-8


def _text(hunk: Hunk) -> str:
    title = printable(f"hunk {hunk.id}  {_credit(hunk.author)}", lines=False)
    if hunk.kind == "file":
        header = hunk.header.partition("\nindex ")[0].rstrip("\n")
        return f"{title}\n{printable(header)}\n{printable(hunk.summary, lines=False)}\n"
    patch = hunk.patch
    if all(line.text.endswith("\r\n") for line in hunk.lines):
        patch = patch.replace("\r\n", "\n")  # it shows only where the line endings differ
    return f"{title}\n{printable(patch)}"


def _credit(author: Author) -> str:
    if author.is_person:
        return "yours"
    if author.is_merged:
        return author.label
    return "  ".join(filter(None, (f"turn {author.turn}", author.principal, author.label)))
