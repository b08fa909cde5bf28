"""`sentinel sessions`: searches past sessions, and exports one."""

from argparse import ArgumentParser, Namespace
from datetime import datetime

from sentinel_tui.cli.common import here
from sentinel_tui.errors import UsageError
from sentinel_tui.printable import printable
from sentinel_tui.workspace import export


def configure(parser: ArgumentParser) -> None:
    parser.usage = "sentinel sessions [TEXT ...]\n       sentinel sessions export ID"
    parser.add_argument("words", metavar="TEXT", nargs="*", help="words to find in prompts, replies and commands")


def run(arguments: Namespace) -> int:
    workspace, words = here(), arguments.words
    if words[:1] == ["export"]:
        if len(words) != 2:
            raise UsageError("Name one session: `sentinel sessions export ID`. `sentinel sessions` lists them.")
        print(export.markdown(workspace, words[1]), end="")
        return 0
    records = export.search(workspace, " ".join(words))
    for record in records:
        when = datetime.fromtimestamp(record.updated)
        tree = ""
        if record.root != workspace.root:
            tree = f"  (in {record.root})"
        row = f"{record.id}  {when:%Y-%m-%d %H:%M}  {record.options.agent}  {record.title}{tree}"
        print(printable(row, lines=False))
    if not records:
        if words:
            print("No session matches.")
        else:
            print("No sessions in this repository yet.")
    return int(bool(words) and not records)
