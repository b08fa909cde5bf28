"""`sentinel spend`: what all the user's sessions cost."""

import csv
import json
import shutil
import sys
from argparse import ArgumentParser, Namespace

from msgspec.structs import asdict

from sentinel_tui.cli.agent_options import argument
from sentinel_tui.cli.common import here
from sentinel_tui.printable import printable
from sentinel_tui.spend.report import GROUPS, Report, Row
from sentinel_tui.ui.spend.table import NOTHING, footnotes, table
from sentinel_tui.workspace.options import read_count
from sentinel_tui.workspace.spend_report import read_report

MAX_ROWS = 40


def configure(parser: ArgumentParser) -> None:
    parser.add_argument("--by", choices=list(GROUPS), default="day", help="what a row stands for (default: day)")
    parser.add_argument("--days", metavar="N", type=argument(read_count), help="only the last N days, today included")
    form = parser.add_mutually_exclusive_group()
    form.add_argument("--json", action="store_true", help="one JSON object for each row")
    form.add_argument("--csv", action="store_true", help="a heading and the rows, for a spreadsheet")


def run(arguments: Namespace) -> int:
    report = read_report(here().journal_file, arguments.by, arguments.days)
    if arguments.json:
        sys.stdout.writelines(json.dumps(_fields(report, row)) + "\n" for row in report.rows)
    elif arguments.csv:
        _print_csv(report)
    elif report.rows:
        lines = [(text + bar).rstrip() for text, bar in table(report, shutil.get_terminal_size().columns, MAX_ROWS)]
        print(*lines, *footnotes(report, MAX_ROWS), sep="\n")
    else:
        print(NOTHING)
    return 0


def _fields(report: Report, row: Row) -> dict[str, object]:
    totals = row.totals
    fields: dict[str, object] = {report.by: row.name}
    if report.by == "session":
        fields["title"] = row.title
    fields |= {"cost": None, "known_cost": None}
    if totals.cost is not None:
        fields["cost"] = f"{totals.cost:f}"
    if totals.unpriced != totals.requests:
        fields["known_cost"] = f"{totals.known_cost:f}"
    return {
        **fields,
        "requests": totals.requests,
        "estimated_requests": totals.estimated,
        "unpriced_requests": totals.unpriced,
        "api_equivalent_requests": totals.equivalent,
        **asdict(totals.usage),
        "charged_cost": f"{totals.charged_cost:f}",
        "api_equivalent_cost": f"{totals.equivalent_cost:f}",
    }


def _print_csv(report: Report) -> None:
    writer = csv.writer(sys.stdout, lineterminator="\n")
    writer.writerow(_fields(report, Row("", "", report.total)))
    for row in report.rows:
        if report.by == "day":
            name = row.name
        else:
            name = _as_text(row.name, always=report.by == "session")
        fields = _fields(report, Row(name, _as_text(row.title), row.totals))
        writer.writerow("unknown" if value is None else value for value in fields.values())


def _as_text(text: str, *, always: bool = False) -> str:
    """A spreadsheet would run `=…` as a formula, and read an id such as 12e45678 as a number."""
    text = printable(text, lines=False)
    if not always and (not text or text[0].isalpha() or text[0] == "/"):
        return text
    return f"'{text}"
