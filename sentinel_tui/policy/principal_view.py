"""The facts that each stage of a verdict works from."""

import re
from collections.abc import Sequence

from msgspec import Struct

from sentinel_tui.policy.agent_files import AgentFiles
from sentinel_tui.policy.context import Context
from sentinel_tui.policy.gates import gated_name
from sentinel_tui.policy.grants import Grants
from sentinel_tui.policy.history_secrets import HistorySecrets
from sentinel_tui.policy.hosts import HostRules
from sentinel_tui.policy.ledger import Contents
from sentinel_tui.policy.network_commands import NetworkFacts
from sentinel_tui.policy.open_gates import is_under_open_path
from sentinel_tui.policy.path_rules import PathRules
from sentinel_tui.policy.unreadable_paths import UnreadablePaths
from sentinel_tui.policy.verdicts import Requirement
from sentinel_tui.repo.paths import Locations
from sentinel_tui.sandbox.profile import WorktreeUse
from sentinel_tui.shell.programs import ProgramCatalog


class PolicySetup(Struct, frozen=True):
    """What is the same for every call of a session."""

    locations: Locations
    catalog: ProgramCatalog
    names_own_state: re.Pattern[str]
    history: HistorySecrets
    agent_files: AgentFiles
    unreadable: UnreadablePaths
    network: NetworkFacts


class PrincipalView(Struct, frozen=True):
    """One principal's view of the ledgers, its store and the open gates, at one moment."""

    setup: PolicySetup
    ledgers: Sequence[Contents]
    grants: Grants
    open_gates: Sequence[str]
    hosts: HostRules
    paths: PathRules
    worktrees: WorktreeUse
    is_sole_agent: bool
    is_orchestrator: bool

    @property
    def locations(self) -> Locations:
        return self.setup.locations

    def why_held(self, requirement: Requirement) -> str:
        if requirement.kind == "host":
            return self.hosts.why_held(requirement)
        may_be_opened = requirement.kind == "gate" or (requirement.kind == "scope" and self.is_sole_agent)
        if may_be_opened and is_under_open_path(requirement, self.open_gates, self.locations):
            return "Its gate is open for this session."
        if requirement.gate:
            if requirement.gate in self.open_gates:
                return "Its gate is open for this session."
            return ""
        return self.grants.why_held(requirement)

    def is_freed(self, context: Context) -> bool:
        """Whether the level frees this principal. Roles, `--team` and `--exec` bind at either level."""
        return context.ask == "irreversible" and self.is_sole_agent and not context.is_exec_stated

    def is_ordinary_file(self, path: str) -> bool:
        """Whether only the Write scope could stand in the way of writing it."""
        is_withheld = self.locations.shown(path).lower() in self.grants.store.withheld
        return not is_withheld and gated_name(path, self.locations) is None

    def tree_of(self, path: str) -> Locations:
        return self.locations.tree_of(path, self.worktrees.tops)
