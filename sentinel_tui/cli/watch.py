"""`sentinel watch [ID]`: the screen of a loop that runs in another process, or the overview."""

from argparse import ArgumentParser, Namespace

from sentinel_tui.cli.common import here, require_terminal
from sentinel_tui.cli.tui import open_app
from sentinel_tui.errors import UsageError
from sentinel_tui.journal.options import Options


def configure(parser: ArgumentParser) -> None:
    parser.add_argument(
        "id", metavar="ID", nargs="?", help="the start of a loop's id (default: the one that runs, or the latest)"
    )
    parser.add_argument("--all", action="store_true", help="show every session and loop of this repository")


def run(arguments: Namespace) -> int:
    if arguments.id and arguments.all:
        raise UsageError("Give a loop's id or --all, not both.")
    require_terminal()
    workspace = here()
    if arguments.all:
        return open_app(workspace, Options(), overview=True)
    from sentinel_tui.loop.remote import loop_to_watch

    loop = arguments.id or loop_to_watch(workspace)
    return open_app(workspace, Options(), watch=loop, overview=loop is None)
