"""Works out the verdict on a connection that the proxy holds."""

from collections.abc import Collection, Sequence
from typing import TYPE_CHECKING

from msgspec import Struct

from sentinel_tui.policy.ecosystems import Ecosystem, ecosystem_of, ecosystems
from sentinel_tui.policy.grants import Grants
from sentinel_tui.policy.host_names import covers
from sentinel_tui.policy.hosts import BEYOND_UNDO, FETCHES, MANAGERS, HostRules, for_host, holder_of, shown_host
from sentinel_tui.policy.network_commands import ANY_HOST, NetworkFacts, is_fetch, manager_of
from sentinel_tui.policy.reading import Reading
from sentinel_tui.policy.remotes import Remotes
from sentinel_tui.policy.rules import Rule, shown_holder
from sentinel_tui.policy.verdicts import Refusal, Requirement, Verdict
from sentinel_tui.sandbox.network.connection import Connection, host_target
from sentinel_tui.sandbox.profile import Program, SandboxProfile
from sentinel_tui.shell.types import Segment

if TYPE_CHECKING:
    from sentinel_tui.sandbox.lineage import Origin

INSTALLS = "with writes to the dependency folders"


class ConnectionJudgement(Struct, frozen=True):
    """For the connections of one command."""

    facts: NetworkFacts
    hosts: HostRules
    grants: Grants
    reading: Reading
    accepted: Collection[Requirement]
    """What the person has said yes to for this command, before it started or since."""

    def verdict(self, connection: Connection, *, has_any_host: bool) -> Verdict:
        """With `has_any_host`, the command was given the whole network, less the denied hosts."""
        target = host_target(connection.host, connection.port)
        try:
            self.hosts.refuse_denied(target)
        except Refusal as refusal:
            return Verdict("refuse", "reach", refusal.why)
        if has_any_host:
            return Verdict("allow", "reach", "The command was given the network.")
        own = for_host(target, holder_for(connection), _why(connection, target))
        shared, new_dependencies = self._shared(connection)
        if new_dependencies:
            return _asking(new_dependencies)
        reason = self._why_met(own, connection) or self._why_any_host(connection)
        if shared is not None and not reason:
            needed = [each for each in shared if _is_for(each, connection)]
            if all(self._why_met(each, connection) for each in needed):
                return Verdict("allow", "reach", "You allow the repository's registries or remotes.")
            return _asking([each for each in shared if not self._why_met(each)])
        if reason:
            return Verdict("allow", "reach", reason)
        return _asking([own, *(each for each in _for_downloads(connection, target) if not self._why_met(each))])

    def verdict_on_install(self, program: Program) -> Verdict:
        """For a program's first write to a dependency folder, which the answer for the registries covers."""
        ecosystem = ecosystem_of(program.words)
        if ecosystem:
            segment = self._segment_of(program)
            wanted = self._new_dependencies(ecosystem, segment) or self.hosts.for_registries(ecosystem, segment.folder)
        else:
            why = "It writes a dependency folder, of which no checkpoint keeps a copy."
            rule = Rule("opening", INSTALLS, by=holder_of(program.shape, program.words))
            wanted = [Requirement("edit", why, rule=rule, kind="opening")]
            if self.grants.rules(rule):
                wanted = []
        unmet = [each for each in wanted if not self._is_accepted(each)]
        if unmet:
            return _asking(unmet)
        return Verdict("allow", "reach", "It may install.")

    def local_addresses(self, connection: Connection) -> frozenset[str]:
        holders = [holder_for(connection)]
        if connection.program and manager_of(connection.program.words):
            holders.append(MANAGERS)
        elif connection.program and is_fetch(connection.program.shape, connection.program.words):
            holders.append(FETCHES)
        return frozenset().union(*(self.hosts.local_addresses(connection.port, by) for by in holders))

    def _shared(self, connection: Connection) -> tuple[list[Requirement] | None, list[Requirement]]:
        """What is left of a shared answer that would cover it, or None. And any dependencies that are not approved."""
        program = connection.program
        if program is None:
            return None, []
        ecosystem = manager_of(program.words)
        if ecosystem:
            segment = self._segment_of(program)
            new = [each for each in self._new_dependencies(ecosystem, segment) if not self._is_accepted(each)]
            registries = self.facts.registries.of(ecosystem, segment.folder)
            if any(covers(each.target, connection.host, connection.port) for each in registries):
                return self.hosts.for_registries(ecosystem, segment.folder), new
            return None, new
        if is_fetch(program.shape, program.words):
            remotes = Remotes(self.facts.locations)
            for target in (*remotes.for_fetching(), *remotes.of_forges()):
                if covers(target, connection.host, connection.port):
                    return self.hosts.for_remotes(remotes.worth_asking([target])), []
        return None, []

    def _new_dependencies(self, ecosystem: Ecosystem, segment: Segment) -> list[Requirement]:
        """The command may have changed a manifest since it was judged."""
        if not ecosystem.may_fetch_declared(segment.words):
            return []
        names = self.facts.dependencies.declared_for(ecosystem, segment, is_thorough=True)
        return self.hosts.for_dependencies(ecosystem, names, segment.folder)

    def _segment_of(self, program: Program) -> Segment:
        return next(each for each in self.reading.segments if each.words == program.words)

    def _why_met(self, requirement: Requirement, connection: Connection | None = None) -> str:
        if self._is_accepted(requirement) or (connection and self._accepts_host(requirement, connection)):
            return "You allowed it for this command."
        return self.hosts.why_held(requirement, needs_port=bool(connection and connection.is_local))

    def _is_accepted(self, requirement: Requirement) -> bool:
        if requirement.rule:
            return any(each.rule == requirement.rule for each in self.accepted)
        return any(each.gate == requirement.gate for each in self.accepted)

    def _accepts_host(self, requirement: Requirement, connection: Connection) -> bool:
        """The card before the command may have spelled the host in another way."""
        wanted = requirement.rule
        assert wanted
        given = [each for each in self.accepted if _is_for(each, connection)]
        return any(each.rule and (each.rule.by, each.rule.script) == (wanted.by, wanted.script) for each in given)

    def _why_any_host(self, connection: Connection) -> str:
        if connection.program is None or connection.is_local:
            return ""
        rule = Rule("opening", ANY_HOST, by=holder_for(connection))
        if self.grants.rules(rule) or any(each.rule and each.rule.key == rule.key for each in self.accepted):
            return "You approved this command with any host."
        return ""


def installer_of(origin: "Origin", profile: SandboxProfile | None) -> Program | None:
    """The program for whose install a process writes, if any. That includes its install scripts, but not its tests."""
    program = origin.started_by
    if profile is None or origin.is_left_over or program is None or program not in profile.installers:
        return None
    if origin.program is None and "run" in program.words[1:2]:
        return None
    return program


def holder_for(connection: Connection) -> str:
    """Whom a rule for this connection serves. A program's rule does not serve the code that it starts."""
    if connection.program:
        return holder_of(connection.program.shape, connection.program.words)
    parent = "a command"
    if connection.started_by:
        parent = holder_of(connection.started_by.shape, connection.started_by.words)
    if connection.is_left_over:
        return f"a job left by {parent}"
    return f"code under {parent}"


def _why(connection: Connection, target: str) -> str:
    who = shown_holder(holder_for(connection))
    if connection.program is None and connection.process:
        who += f" ({connection.process})"
    if connection.is_local:
        return f"{target}, a service of this machine, would be reached by {who}. Undo cannot cover that."
    return f"{shown_host(target)} would be reached by {who}. {BEYOND_UNDO}"


def _for_downloads(connection: Connection, index: str) -> list[Requirement]:
    """Code that reads an index goes on to its packages, as pip does under tox or `python -m build`."""
    targets = [each.downloads[index] for each in ecosystems() if index in each.downloads]
    why = "A yes also covers {}, which serves that index's packages."
    return [for_host(target, holder_for(connection), why.format(shown_host(target))) for target in targets]


def _is_for(requirement: Requirement, connection: Connection) -> bool:
    rule = requirement.rule
    return rule is not None and rule.kind == "host" and covers(rule.target, connection.host, connection.port)


def _asking(requirements: Sequence[Requirement]) -> Verdict:
    return Verdict("ask", "reach", requirements[0].why, requirements=tuple(requirements))
