"""`sentinel watch [ID]`: the screen of a loop or a session that runs in another process, or the overview."""

from argparse import ArgumentParser, Namespace

from sentinel_tui.cli.common import here, require_terminal
from sentinel_tui.cli.tui import open_app
from sentinel_tui.errors import UsageError
from sentinel_tui.journal.options import Options


def configure(parser: ArgumentParser) -> None:
    parser.add_argument(
        "id",
        metavar="ID",
        nargs="?",
        help="the start of an id (default: the loop that runs, the session that is open, or the latest loop)",
    )
    parser.add_argument("--all", action="store_true", help="show every session and loop of this repository")


def run(arguments: Namespace) -> int:
    if arguments.id and arguments.all:
        raise UsageError("Give an id or --all, not both.")
    require_terminal()
    workspace = here()
    if arguments.all:
        return open_app(workspace, Options(), overview=True)
    from sentinel_tui.overview.choice import record_to_watch

    record = record_to_watch(workspace, arguments.id or "")
    return open_app(workspace, Options(), watch=record and record.id, overview=record is None)
