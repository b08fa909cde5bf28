"""`sentinel watch [ID]`: the loop screen, on a run in another process."""

from argparse import ArgumentParser, Namespace

from sentinel_tui.cli.common import here, require_terminal
from sentinel_tui.cli.tui import open_app
from sentinel_tui.journal.options import Options


def configure(parser: ArgumentParser) -> None:
    parser.add_argument("id", metavar="ID", nargs="?", help="the start of a loop's id (default: the latest loop here)")


def run(arguments: Namespace) -> int:
    require_terminal()
    return open_app(here(), Options(), watch=arguments.id or "")
