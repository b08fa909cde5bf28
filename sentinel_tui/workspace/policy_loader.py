"""Builds the monitor for a working tree, from its paths, its two ledgers and the catalog of programs.

`session_monitor` supervises an agent. `monitor_for` is for commands that only grade or edit rules.
"""

import os
from collections.abc import Sequence

from sentinel_tui.errors import SessionError
from sentinel_tui.journal.options import Options
from sentinel_tui.policy.authority import Authority
from sentinel_tui.policy.ledger import Ledger
from sentinel_tui.policy.monitor import Monitor
from sentinel_tui.policy.repository_rules import RepositoryRules
from sentinel_tui.policy.roles import RoleError, load_roles
from sentinel_tui.repo.paths import Locations
from sentinel_tui.shell.programs import ProgramCatalog, ProgramDataError
from sentinel_tui.workspace.config import Config, load_config
from sentinel_tui.workspace.workspace import Workspace


def locations_of(workspace: Workspace, config: Config | None = None) -> Locations:
    gates = (config or load_config(workspace)).gates
    on_path = workspace.environment.get("PATH", "").split(os.pathsep)
    return Locations(
        root=str(workspace.root),
        cwd=str(workspace.cwd),
        home=str(workspace.home),
        temp=tuple(map(str, workspace.temp_folders)),
        own=tuple({str(workspace.state), str(workspace.config)}),
        programs=tuple(os.path.realpath(folder) for folder in on_path if os.path.isabs(folder)),
        exported=frozenset(workspace.environment),
        folds_case=_folds_case(str(workspace.root)),
        gates=tuple((kind, tuple(patterns)) for kind, patterns in gates.items()),
    )


def _folds_case(folder: str) -> bool:
    inside = f"{folder}/.git"
    if os.path.exists(inside):
        one, other = (inside, f"{folder}/.GIT")
    else:
        one, other = (folder, folder.swapcase())
    return one != other and os.path.exists(other) and os.path.samefile(one, other)


def ledgers_of(workspace: Workspace) -> Sequence[Ledger]:
    """The repository's ledger, then the user's."""
    return Ledger(workspace.ledger_file), Ledger(workspace.user_ledger_file)


def repository_rules(workspace: Workspace, agent: str = "") -> RepositoryRules:
    return RepositoryRules(workspace.root, workspace.cwd, workspace.repository, agent)


def catalog_of(workspace: Workspace) -> ProgramCatalog:
    try:
        return ProgramCatalog(workspace.config / "programs")
    except ProgramDataError as error:
        raise SessionError(str(error)) from error


def monitor_for(workspace: Workspace, rules: RepositoryRules | None = None) -> Monitor:
    """A monitor with the default authority, for use outside a session."""
    ledgers = [*ledgers_of(workspace), rules or repository_rules(workspace)]
    return Monitor(locations_of(workspace), ledgers, catalog_of(workspace), environment=workspace.environment)


def session_monitor(workspace: Workspace, options: Options, config: Config | None = None) -> Monitor:
    """A monitor for a session: it has roles, and its ceiling starts empty."""
    try:
        roles = load_roles(workspace.config / "roles.toml")
    except RoleError as error:
        raise SessionError(str(error)) from error
    authority = Authority(team=bool(options.team))
    return Monitor(
        locations_of(workspace, config),
        [*ledgers_of(workspace), repository_rules(workspace, options.agent or "")],
        catalog_of(workspace),
        authority,
        roles,
        workspace.environment,
    )
