"""`sentinel completion SHELL`: a completion script, made from the parsers that read the command line."""

from argparse import ArgumentParser, Namespace
from importlib import import_module

from sentinel_tui.agents.catalog import AGENTS
from sentinel_tui.cli.agent_options import add_agent_options
from sentinel_tui.cli.main import SUBCOMMANDS

SHELLS = ("bash", "zsh", "fish")
PATHS = ("PATH", "FILE", "DIR")


def configure(parser: ArgumentParser) -> None:
    parser.add_argument("shell", choices=SHELLS, help="the shell to print a script for")


def run(arguments: Namespace) -> int:
    import shtab

    parser = ArgumentParser("sentinel")
    parser.add_argument("--version", action="store_true", help="print the version")
    add_agent_options(parser)
    subcommands = parser.add_subparsers()
    for name, about in SUBCOMMANDS.items():
        module, subparser = import_module(f"sentinel_tui.cli.{name}"), subcommands.add_parser(name, help=about)
        if hasattr(module, "configure"):
            module.configure(subparser)
    for each in (parser, *subcommands.choices.values()):
        for action in each._actions:
            if action.dest == "agent" and not action.choices:
                action.choices = list(AGENTS)
            elif action.metavar in PATHS:
                vars(action)["complete"] = shtab.FILE
            elif not (action.option_strings or action.choices):
                # With no list at all for free text, zsh shows a flag that matches but does not insert it.
                vars(action)["complete"] = {"zsh": "( )"}
    print(shtab.complete(parser, arguments.shell))
    return 0
