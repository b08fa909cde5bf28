"""`sentinel [PROMPT]`: the terminal app."""

import sys
from argparse import ArgumentParser, Namespace

from sentinel_tui.cli.agent_options import add_agent_options, options_from
from sentinel_tui.cli.common import here
from sentinel_tui.session.errors import UsageError


def configure(parser: ArgumentParser) -> None:
    parser.add_argument("prompt", metavar="PROMPT", nargs="?", help="the first task")
    add_agent_options(parser)


def run(arguments: Namespace) -> int:
    if not (sys.stdin.isatty() and sys.stdout.isatty()):
        raise UsageError("The app needs a terminal. `sentinel --help` lists the subcommands, which do not.")
    from sentinel_tui.ui.app import run_app

    return run_app(here(), options_from(arguments), prompt=arguments.prompt, resume=arguments.resume)
