"""Builds the monitor for a working tree."""

from sentinel_tui.policy.ledger import Ledger
from sentinel_tui.policy.monitor import Monitor
from sentinel_tui.session.workspace import Workspace
from sentinel_tui.shell.places import Places


def monitor_for(workspace: Workspace) -> Monitor:
    places = Places(
        root=str(workspace.root),
        cwd=str(workspace.cwd),
        home=str(workspace.home),
        temp=tuple(map(str, workspace.temp_folders)),
        own=(str(workspace.state), str(workspace.config)),
    )
    return Monitor(places, (Ledger(workspace.ledger_file), Ledger(workspace.user_ledger_file)))
