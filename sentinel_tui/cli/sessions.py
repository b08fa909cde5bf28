"""`sentinel sessions`: searches past sessions, shows where each stands, and exports one."""

from argparse import ArgumentParser, Namespace
from datetime import datetime

from sentinel_tui.cli.common import here, say
from sentinel_tui.errors import UsageError
from sentinel_tui.workspace import export
from sentinel_tui.workspace.workspace import Workspace


def configure(parser: ArgumentParser) -> None:
    parser.usage = "sentinel sessions [--status] [--json] [TEXT ...]\n       sentinel sessions export ID"
    parser.add_argument("words", metavar="TEXT", nargs="*", help="words to find in prompts, replies and commands")
    parser.add_argument("--status", action="store_true", help="add each one's state, diff size, check and spend")
    parser.add_argument("--json", action="store_true", help="as --status, with one JSON object a line")


def run(arguments: Namespace) -> int:
    workspace, words = here(), arguments.words
    if words[:1] == ["export"]:
        if len(words) != 2:
            raise UsageError("Name one session: `sentinel sessions export ID`. `sentinel sessions` lists them.")
        print(export.markdown(workspace, words[1]), end="")
        return 0
    if arguments.status or arguments.json:
        from sentinel_tui.cli.session_status import print_status

        found = print_status(workspace, " ".join(words), as_json=arguments.json)
    else:
        found = _print_list(workspace, words)
    if not (found or arguments.json):
        print("No session matches." if words else "No sessions in this repository yet.")
    return int(bool(words) and not found)


def _print_list(workspace: Workspace, words: list[str]) -> int:
    records = export.search(workspace, " ".join(words))
    for record in records:
        when = datetime.fromtimestamp(record.updated)
        tree = ""
        if record.root != workspace.root:
            tree = f"  (in {record.root})"
        row = f"{record.id}  {when:%Y-%m-%d %H:%M}  {record.options.agent}  {record.title}{tree}"
        say(row)
    return len(records)
