"""What the subcommands share."""

import os
from pathlib import Path

from sentinel_tui.session.errors import SessionError, UsageError
from sentinel_tui.session.workspace import Workspace


def here() -> Workspace:
    try:
        return Workspace.find(Path.cwd(), dict(os.environ))
    except FileNotFoundError:
        raise SessionError("The current folder no longer exists. Change to your repository.") from None


def require_terminal() -> None:
    if not (os.isatty(0) and os.isatty(1)):
        raise UsageError("The app needs a terminal. `sentinel --help` lists the subcommands that do not.")
