"""What the subcommands share."""

import os
import sys
from argparse import ArgumentParser
from pathlib import Path

from sentinel_tui.errors import SessionError, UsageError
from sentinel_tui.policy.levels import LEVELS
from sentinel_tui.printable import printable
from sentinel_tui.workspace.relocation import follow_move
from sentinel_tui.workspace.workspace import Workspace


def found_here() -> Workspace:
    """The current folder's workspace, without checking whether the repository has moved."""
    try:
        return Workspace.find(Path.cwd(), dict(os.environ))
    except FileNotFoundError:
        raise SessionError("The current folder no longer exists. Change to your repository.") from None


def here() -> Workspace:
    """The current folder's workspace, with its rules brought along if it has moved."""
    workspace = found_here()
    if news := follow_move(workspace):
        print(f"sentinel: {printable(news)}", file=sys.stderr)
    return workspace


def say(text: str) -> None:
    print(printable(text, lines=False), flush=True)


def require_terminal() -> None:
    if not (os.isatty(0) and os.isatty(1)):
        raise UsageError("The app needs a terminal. `sentinel --help` lists the subcommands that do not.")


def confirmed(question: str) -> bool:
    """False without a terminal."""
    try:
        return os.isatty(0) and input(f"{printable(question)} [y/N] ").strip().lower() in ("y", "yes")
    except EOFError:
        return False


def add_ask_option(parser: ArgumentParser) -> None:
    about = "ask only about what undo cannot take back (the default in the sandbox), or about each new command too"
    parser.add_argument("--ask", choices=LEVELS, help=about)
