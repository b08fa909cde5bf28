"""`sentinel log`: every decision and its reason."""

from argparse import ArgumentParser, Namespace
from contextlib import closing
from datetime import datetime

import msgspec

from sentinel_tui.cli.common import here
from sentinel_tui.session.events import Decided
from sentinel_tui.session.journal import Journal, SessionRecord
from sentinel_tui.session.printable import printable


def configure(parser: ArgumentParser) -> None:
    parser.add_argument("session", metavar="ID", nargs="?", help="one session (default: all of this tree's)")
    parser.add_argument("--sessions", action="store_true", help="list the sessions instead")
    parser.add_argument("--json", action="store_true", help="one JSON object a line")


def run(arguments: Namespace) -> int:
    workspace = here()
    with closing(Journal(workspace.journal_file)) as journal:
        if arguments.session:
            records = [journal.find(workspace.root, arguments.session)]
        else:
            records = journal.sessions(workspace.root, limit=-1)[::-1]
        if not records and not arguments.json:
            print(f"No sessions in {printable(str(workspace.root), lines=False)} yet.")
        for record in records:
            if not arguments.json:
                print(_heading(record))
            elif arguments.sessions:
                _print_json(record.id, {"title": record.title, "agent": record.options.agent, "at": record.started})
            for decision in () if arguments.sessions else journal.decisions(record.id):
                if arguments.json:
                    _print_json(record.id, msgspec.to_builtins(decision))
                else:
                    print(_entry(decision))
    return 0


def _print_json(session: str, fields: dict[str, object]) -> None:
    print(msgspec.json.encode({"session": session, **fields}).decode())


def _heading(record: SessionRecord) -> str:
    started = datetime.fromtimestamp(record.started)
    return printable(f"{record.id}  {started:%Y-%m-%d %H:%M}  {record.options.agent}  {record.title}", lines=False)


def _entry(decision: Decided) -> str:
    verdict = "allowed" if decision.allowed else "rejected" if decision.by == "person" else "refused"
    when = datetime.fromtimestamp(decision.at)
    call = f"{decision.principal}  {decision.tool}: {decision.summary}"
    lines = [
        f"  {when:%H:%M:%S}  {verdict:<8}  {decision.grade:<7}  {call}",
        f"{'':12}{decision.reason}",
        *(f"{'':12}Remembered: {rule}" for rule in decision.remembered),
    ]
    return "\n".join(printable(line, lines=False) for line in lines)
