"""Builds the sandbox profile of a command."""

import os
from collections.abc import Sequence

from msgspec import Struct

from sentinel_tui.policy.contained_changes import in_new_temp_repository, why_contained
from sentinel_tui.policy.context import Context
from sentinel_tui.policy.holdings import held_by_any_rule, with_manifest
from sentinel_tui.policy.hooks_beside import hooks_beside_secrets, refuse_hooks_beside_credentials
from sentinel_tui.policy.host_names import host_and_port
from sentinel_tui.policy.hosts import holder_of
from sentinel_tui.policy.local_git import prunes
from sentinel_tui.policy.network_commands import NetworkPlan, NetworkPlanner, guard_loopback, manager_of
from sentinel_tui.policy.open_gates import open_paths
from sentinel_tui.policy.path_rules import CHANGES
from sentinel_tui.policy.principal_view import PrincipalView
from sentinel_tui.policy.reading import Reading
from sentinel_tui.policy.requirements import Wanted
from sentinel_tui.policy.sandbox_access import BESIDE, NETWORK, OUTSIDE, PORT, open_for, opening_rule, runs_code
from sentinel_tui.policy.sealed import readable_paths
from sentinel_tui.policy.verdicts import Requirement
from sentinel_tui.repo.paths import within
from sentinel_tui.sandbox.network.connection import LOOPBACK_HOSTS
from sentinel_tui.sandbox.profile import SandboxProfile
from sentinel_tui.shell.types import Segment


class CommandAccess(Struct, frozen=True):
    """How far the sandbox opens for one call."""

    profile: SandboxProfile | None
    """None where nothing contains the call."""
    openers: list[Segment]
    """The segments for whose sake the sandbox allows more than by default."""
    network: NetworkPlan

    @property
    def is_closed(self) -> bool:
        return bool(self.profile and not self.openers and not self.profile.writes_git)


class ProfileBuilder:
    """Opens a profile as far as the command needs, and then restricts it to what the principal may do."""

    def __init__(self, view: PrincipalView) -> None:
        self._view = view
        self._locations = view.locations
        self._grants = view.grants

    def open(self, reading: Reading, wanted: Wanted, context: Context) -> CommandAccess:
        """Also adds to `wanted` what opening the sandbox requires."""
        segments = reading.segments
        profile: SandboxProfile | None = None
        openers: list[Segment] = []
        network = NetworkPlan()
        if context.has_sandbox and reading.is_lone_command:
            network = self._plan_network(segments, wanted, context)
            profile, openers = self._open_profile(segments, wanted, context, network)
        if profile is None or profile.network:
            network = network.with_whole_network()
        else:
            profile.readable |= network.readable
            if network.installers and context.logs_writes:
                profile.installs, profile.installers = False, tuple(network.installers)
            elif network.installers:
                profile.installs = True
            profile.revealed |= network.revealed
            if not context.holds_connections and self._view.is_freed(context):
                profile.proxies_loopback |= any(map(self._has_registry_on_loopback, segments))
        if profile and context.logs_writes:
            guard_loopback(segments, profile)
        wanted.update(network.requirements)
        if profile and context.ask == "irreversible":
            self._seal(profile, wanted, segments)
        if profile and context.logs_writes and self._view.is_freed(context):
            profile.may_run_git = True
        return CommandAccess(profile, openers, network)

    def restrict(
        self,
        profile: SandboxProfile,
        segments: Sequence[Segment],
        wanted: Wanted,
        writes: Sequence[str],
        context: Context,
    ) -> None:
        """Comes after the requirements are sorted, since that tells whether the profile is strict."""
        if profile.is_strict and context.can_seal:
            # At either level, code that nobody approved by name is sealed.
            self._seal(profile, wanted, segments)
        # A sole agent's command may write to a gate while a person is there to keep or undo that.
        must_confine = not (context.can_ask and self._view.is_sole_agent)
        if must_confine and any(runs_code(each) or each.grade == "reach" for each in segments):
            self.confine(profile, writes)
            if context.logs_writes and self._view.is_sole_agent:
                profile.defers_migrations = not self._may_reach_out(profile, segments, context)
            if profile.scope is not None:
                # Without the tracer, a file that is not there yet cannot be opened alone.
                locks = (path for path in self._grants.lock_files() if context.logs_writes or os.path.isfile(path))
                profile.scope += tuple(locks)

    def _has_registry_on_loopback(self, segment: Segment) -> bool:
        ecosystem = manager_of(segment.words) if segment.words else None
        registries = self._view.setup.network.registries.of(ecosystem, segment.folder) if ecosystem else ()
        return any(host_and_port(each.target)[0] in LOOPBACK_HOSTS for each in registries)

    def _may_reach_out(self, profile: SandboxProfile, segments: Sequence[Segment], context: Context) -> bool:
        """Whether the command could push a migration, or apply it to a database that no undo restores."""
        if profile.network or profile.host_ports or profile.trusts_remotes:
            return True
        if any(not within(path, self._locations.root) for path in profile.writable):
            return True
        rules = [rule for ledger in self._view.ledgers for rule in ledger.hosts if rule.action == "allow"]
        rules += [each.rule for given in context.inbox.passes for each in given.requirements if each.rule]
        holders = [holder_of(each.shape, each.words) for each in segments if each.words]
        return any(
            rule.kind == "host" and (not rule.by or any(rule.by.endswith(holder) for holder in holders))
            for rule in rules
        )

    def _seal(self, profile: SandboxProfile, wanted: Wanted, segments: Sequence[Segment]) -> None:
        profile.is_sealed = True
        profile.readable |= {*readable_paths(wanted, segments), *self._grants.outside_reads()}
        profile.readable |= self._view.setup.agent_files.task_output_in(segments)
        profile.prunes_git = any(map(prunes, segments))

    def confine(self, profile: SandboxProfile, writes: Sequence[str]) -> None:
        """Has the sandbox itself guard the gates, and hold any but a sole agent to its Write scope."""
        locations, store = self._locations, self._grants.store
        plain = [path for path in writes if within(path, self._view.tree_of(path).root)]
        profile.guards_gates = True
        if not self._view.is_sole_agent:
            scopes = {*store.targets("write"), *self._grants.ledger_writes()}
            profile.scope = (*sorted(map(locations.absolute, scopes)), *plain)
        # A call that names a withheld path runs only once a person has allowed it.
        withheld = store.withheld - {locations.shown(path).lower() for path in plain}
        profile.withheld = tuple(locations.absolute(path) for path in withheld if not store.for_path("write", path))
        profile.opened = (*(locations.absolute(gate.partition(" ")[2]) for gate in self._view.open_gates), *plain)
        profile.opened_under = tuple(open_paths(self._view.open_gates, locations))

    def _plan_network(self, segments: Sequence[Segment], wanted: Wanted, context: Context) -> NetworkPlan:
        """Empty unless the level frees this principal. A command that may reach the network is then asked by shape."""

        def has_whole_network(segment: Segment) -> bool:
            if any(rule.target in (NETWORK, OUTSIDE) for rule in self._grants.openings(segment)):
                return True
            own = [each for each, part in wanted.items() if part is segment and each.kind == "code"]
            return segment.reaches and any(
                held_by_any_rule(self._view.why_held, with_manifest(each, segment), segment) for each in own
            )

        self._view.setup.network.dependencies.note_start()
        if not self._view.is_freed(context):
            return NetworkPlan()
        by_rules = NetworkPlanner(self._view.setup.network, self._view.hosts, has_whole_network, context.host_ports)
        plan = by_rules.plan(segments)
        beside = [each for each in segments if runs_code(each) and not each.reaches]
        if not beside or any(map(self._grants.openings, beside)) or not any(map(has_whole_network, segments)):
            return plan
        # The code beside it would get the whole network too. It stays sealed if the hosts are allowed anyway.
        by_host = NetworkPlanner(self._view.setup.network, self._view.hosts, lambda _: False, context.host_ports).plan(
            segments
        )
        if all(each in plan.requirements or self._view.why_held(each) for each in by_host.requirements):
            return by_host
        return plan

    def _open_profile(
        self, segments: Sequence[Segment], wanted: Wanted, context: Context, network: NetworkPlan
    ) -> tuple[SandboxProfile | None, list[Segment]]:
        """The command's profile, or None where it runs uncontained, and the segments that the sandbox opens for.

        One profile serves the whole command. So where the sandbox opens for one segment, this adds a requirement to
        `wanted` for each other segment that runs code.
        """
        opening = open_for(
            segments,
            self._view.setup.catalog,
            self._grants.openings,
            self._locations.absolute,
            lambda: context.host_ports,
            logs_writes=context.logs_writes,
            worktrees=self._view.worktrees,
            goes_by_host=network.covers,
            in_new_repository=in_new_temp_repository(segments, self._locations) if self._view.is_freed(context) else (),
            holds_connections=context.holds_connections and self._view.is_freed(context),
        )
        profile, openers = opening.profile, [*opening.openers, *network.with_credentials]
        for requirement, segment in wanted.items():
            if profile and requirement.kind == "protected" and requirement.path in profile.removed_git_folders:
                continue
            if profile and self._view.is_freed(context):
                if why_contained(requirement, self._locations):
                    continue
                if scratchpad := self._view.setup.agent_files.scratchpad_of(requirement):
                    profile.writable.add(scratchpad)
                    continue
            if requirement.kind == "protected" or (requirement.kind == "outside" and requirement.access in CHANGES):
                profile = None
            elif requirement.kind == "secret":
                if profile:
                    profile.revealed.add(requirement.path)
            else:
                continue
            openers.append(segment)
        for segment, port in opening.ungranted_ports:
            why = f"It reaches port {port}, which a program outside the sandbox serves."
            wanted[Requirement("reach", why, segment.span, opening_rule(f"{PORT}{port}", segment), "opening")] = segment
        git = self._view.setup.catalog.sandbox.git
        if openers:
            for segment in filter(runs_code, segments):
                is_own = any(each.span == segment.span and each.shape == segment.shape for each in openers)
                if not is_own and segment.words and not git.match(" ".join(segment.words)):
                    why = "Another part of the command is let past the sandbox, and this part would be too."
                    wanted[Requirement("run", why, segment.span, opening_rule(BESIDE, segment), "opening")] = segment
        if profile:
            git_tools = [each for each in segments if git.match(" ".join(each.words))]
            if not context.is_check:  # No agent could split it.
                refuse_hooks_beside_credentials(git_tools, openers, self._view.setup.network)
            wanted.update(
                hooks_beside_secrets(git_tools, openers, profile.revealed | network.revealed, self._locations)
            )
        return profile, openers
