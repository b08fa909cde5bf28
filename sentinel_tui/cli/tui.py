"""`sentinel [PROMPT]`: the terminal app."""

import gc
from argparse import ArgumentParser, Namespace
from difflib import get_close_matches

from sentinel_tui.cli.agent_options import add_agent_options, options_from
from sentinel_tui.cli.common import here, require_terminal
from sentinel_tui.cli.main import SUBCOMMANDS
from sentinel_tui.session.config import chosen_agent, load_config
from sentinel_tui.session.errors import UsageError


def configure(parser: ArgumentParser) -> None:
    parser.add_argument("prompt", metavar="PROMPT", nargs="?", help="the first task")
    add_agent_options(parser)


def run(arguments: Namespace) -> int:
    if near := get_close_matches(arguments.prompt or "", SUBCOMMANDS, 1, 0.8):
        raise UsageError(f"There is no subcommand {arguments.prompt!r}. Did you mean `sentinel {near[0]}`?")
    workspace = here()
    if arguments.agent:
        chosen_agent(arguments.agent, load_config(workspace))
    require_terminal()
    gc.disable()  # Starting makes many objects and little garbage. The app turns it on again.
    from sentinel_tui.ui.app import run_app

    gc.freeze()
    return run_app(workspace, options_from(arguments), prompt=arguments.prompt, resume=arguments.resume)
