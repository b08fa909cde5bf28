"""`sentinel [PROMPT]`: the terminal app."""

from argparse import ArgumentParser, Namespace

from sentinel_tui.cli.agent_options import add_agent_options, options_from
from sentinel_tui.cli.common import here, require_terminal


def configure(parser: ArgumentParser) -> None:
    parser.add_argument("prompt", metavar="PROMPT", nargs="?", help="the first task")
    add_agent_options(parser)


def run(arguments: Namespace) -> int:
    require_terminal()
    from sentinel_tui.ui.app import run_app

    return run_app(here(), options_from(arguments), prompt=arguments.prompt, resume=arguments.resume)
