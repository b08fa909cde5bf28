"""`sentinel moved OLD`: brings along what Sentinel kept for this repository at its old path."""

from argparse import ArgumentParser, Namespace
from pathlib import Path

from sentinel_tui.cli.common import found_here
from sentinel_tui.printable import printable
from sentinel_tui.workspace.relocation import declare_move


def configure(parser: ArgumentParser) -> None:
    parser.add_argument("old", metavar="DIR", type=Path, help="where this repository was before")


def run(arguments: Namespace) -> int:
    print(printable(declare_move(arguments.old.resolve(), found_here())))
    return 0
