"""`sentinel log`: every decision and its reason, and every mint and its source."""

from argparse import ArgumentParser, Namespace
from collections.abc import Iterable
from contextlib import closing
from datetime import datetime
from heapq import merge
from operator import attrgetter

import msgspec

from sentinel_tui.cli.common import here
from sentinel_tui.journal.events import Decided, Minted
from sentinel_tui.journal.store import Journal, SessionRecord
from sentinel_tui.printable import printable
from sentinel_tui.worktrees.records import sessions_from


def configure(parser: ArgumentParser) -> None:
    parser.add_argument("session", metavar="ID", nargs="?", help="one session (default: all of this tree's)")
    parser.add_argument("--sessions", action="store_true", help="list the sessions instead")
    parser.add_argument("--mints", action="store_true", help="only what raised the ceiling")
    parser.add_argument("--json", action="store_true", help="one JSON object for each decision, session or mint")


def run(arguments: Namespace) -> int:
    workspace = here()
    with closing(Journal(workspace.journal_file)) as journal:
        if arguments.session:
            records = [journal.find(workspace.root, arguments.session)]
        else:
            records = sessions_from(workspace, journal)[::-1]
        if not records and not arguments.json:
            print(f"No sessions in {printable(str(workspace.root), lines=False)} yet.")
        for record in records:
            if not arguments.json:
                print(_heading(record))
            elif arguments.sessions:
                _print_json(record.id, {"title": record.title, "agent": record.options.agent, "at": record.started})
            if not arguments.sessions:
                for event in _history(journal, record.id, arguments):
                    if arguments.json:
                        _print_json(record.id, msgspec.to_builtins(event))
                    elif isinstance(event, Minted):
                        print(_mint(event))
                    else:
                        print(_entry(event))
    return 0


def _history(journal: Journal, session: str, arguments: Namespace) -> Iterable[Minted | Decided]:
    mints = [event for event in journal.events(session, only=Minted) if isinstance(event, Minted)]
    if arguments.mints:
        return mints
    # JSON lines are all of one shape.
    if arguments.json:
        return journal.decisions(session)
    return merge(mints, journal.decisions(session), key=attrgetter("at"))


def _print_json(session: str, fields: dict[str, object]) -> None:
    print(msgspec.json.encode({"session": session, **fields}).decode())


def _heading(record: SessionRecord) -> str:
    started = datetime.fromtimestamp(record.started)
    return printable(f"{record.id}  {started:%Y-%m-%d %H:%M}  {record.options.agent}  {record.title}", lines=False)


def _mint(mint: Minted) -> str:
    when = datetime.fromtimestamp(mint.at)
    holder = "ceiling"
    if mint.principal:
        holder = f"ceiling and {mint.principal}"
    granted = ", ".join(f"{each.describe()} (source: {each.source})" for each in mint.capabilities)
    return printable(f"  {when:%H:%M:%S}  {'minted':<17}  {holder}  {granted}", lines=False)


def _entry(decision: Decided) -> str:
    if decision.allowed:
        verdict = "allowed"
    elif decision.by == "person":
        verdict = "rejected"
    else:
        verdict = "refused"
    when = datetime.fromtimestamp(decision.at)
    call = f"{decision.principal}  {decision.tool}: {decision.summary}"
    lines = [
        f"  {when:%H:%M:%S}  {verdict:<8}  {decision.grade:<7}  {call}",
        f"{'':12}{decision.reason}",
        *(f"{'':12}Remembered: {rule}" for rule in decision.remembered),
    ]
    return "\n".join(printable(line, lines=False) for line in lines)
