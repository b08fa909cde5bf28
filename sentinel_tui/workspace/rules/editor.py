"""The rules that a command or a path stands for, and how they are stored."""

import os
import re
from collections.abc import Iterable
from datetime import UTC, datetime
from typing import Literal

from msgspec import structs

from sentinel_tui.errors import SessionError
from sentinel_tui.policy.calls import ToolCall
from sentinel_tui.policy.deny_rules import command_pattern
from sentinel_tui.policy.ledger import Ledger
from sentinel_tui.policy.monitor import Monitor
from sentinel_tui.policy.rules import Action, Rule
from sentinel_tui.policy.verdicts import Requirement, Verdict
from sentinel_tui.repo.secret_files import is_secret
from sentinel_tui.workspace.policy_loader import catalog_of, ledgers_of, locations_of
from sentinel_tui.workspace.rules.approvals import ApprovalStore
from sentinel_tui.workspace.rules.replay import command_call
from sentinel_tui.workspace.workspace import Workspace

MAX_SOURCE = 500


class NoRule(SessionError):
    """Says why this cannot become a rule."""


class NotNeeded(NoRule):
    """No rule is stored, because none is needed."""


class RuleEditor:
    """Makes and stores rules for the repository's ledger, or with `user` for the user's."""

    def __init__(self, workspace: Workspace, *, user: bool = False) -> None:
        self.workspace = workspace
        self.locations, self._catalog = locations_of(workspace), catalog_of(workspace)
        self.ledgers = ledgers_of(workspace)
        self.ledger = self.ledgers[user]
        self.approvals = ApprovalStore(workspace, self.monitor_with(()))

    def monitor_with(self, rules: Iterable[Rule]) -> Monitor:
        """A monitor that holds these rules and no others."""
        scratch = Ledger(None)
        scratch.add(rules)
        return Monitor(self.locations, [scratch], self._catalog)

    def denials(self) -> list[Rule]:
        return [rule for ledger in self.ledgers for rule in ledger.contents().denied]

    def restrictions(self) -> list[Rule]:
        """The deny and ask rules."""
        return [rule for ledger in self.ledgers for rule in ledger.contents().rules if rule.action != "allow"]

    def approvable(self, call: ToolCall, monitor: Monitor) -> Verdict:
        verdict = monitor.judge(call)
        if verdict.outcome == "refuse":
            raise NoRule(f"Sentinel refuses it. {verdict.reason.removesuffix(' Do not try it another way.')}")
        if verdict.grade == "destroy":
            raise NoRule(f"It destroys, so it is asked about every time. {verdict.reason}")
        if verdict.outcome == "allow":
            raise NotNeeded("It needs no rule: Sentinel does not ask about it.")
        if not verdict.rules:
            raise NoRule(f"No rule can answer for it. {verdict.reason}")
        return verdict

    def path_rule(self, action: Action, kind: Literal["read", "write"], path: str) -> Rule:
        """`path` is absolute. Only a deny or ask rule may hold a pattern."""
        real = os.path.realpath(path)
        if action == "allow":
            if re.search(r"[*?\[]", path) and not os.path.lexists(path):
                raise NoRule("An allow rule names one file or folder, not a pattern.")
            if is_secret(real):
                raise NoRule("It holds secrets, which are allowed only to one command at a time.")
            if self.locations.is_inside(real):
                raise NotNeeded("It needs no rule: it lies in the repository or the temp folder.")
        return Rule(kind, self.locations.shown(real), action)

    def forbids(self, rule: Rule, command: str) -> bool:
        return self.monitor_with([rule]).judge(command_call(command)).outcome == "refuse"

    def store(self, rules: Iterable[Rule], requirements: Iterable[Requirement] = ()) -> list[Rule]:
        stored = self.prepared(rules, requirements)
        self.ledger.add(stored)
        return stored

    def prepared(self, rules: Iterable[Rule], requirements: Iterable[Requirement]) -> list[Rule]:
        """The rules as they are stored: dated, and without secrets. Their scripts' texts are kept."""
        self.workspace.prepare()
        self.approvals.keep_scripts(requirements)
        now = datetime.now(UTC).replace(microsecond=0)
        return [
            structs.replace(
                self.approvals.sealed(rule), added=now, source=self.approvals.shown(rule.source)[:MAX_SOURCE]
            )
            for rule in rules
        ]


def prefix_rule(prefix: str) -> Rule:
    pattern = command_pattern(prefix)
    if not pattern:
        raise NoRule("The command is empty.")
    return Rule("command", pattern, "deny")
