"""Works out one call's verdict.

Each segment of the call gives requirements, or raises a Refusal. The segments also say how far the sandbox must
open. A requirement is then met by the level, by the sandbox, by what the principal holds, or by what it holds only
while the sandbox opens for nothing. Whatever is left over is what the person is asked about.
"""

from collections.abc import Collection, Sequence

from msgspec import structs

from sentinel_tui.policy.calls import MAIN, Use
from sentinel_tui.policy.connections import ConnectionJudgement
from sentinel_tui.policy.context import Context
from sentinel_tui.policy.grants import Grants
from sentinel_tui.policy.holdings import Holdings, Sorted, pin_manifest
from sentinel_tui.policy.hosts import HostRules
from sentinel_tui.policy.ledger import Contents
from sentinel_tui.policy.local_git import with_local_git
from sentinel_tui.policy.network_commands import BY_HOST, NetworkPlan, apply_denials, manager_of
from sentinel_tui.policy.own_check import is_covered_by_check
from sentinel_tui.policy.path_rules import PathRules
from sentinel_tui.policy.principal_view import PolicySetup, PrincipalView
from sentinel_tui.policy.profile_builder import CommandAccess, ProfileBuilder
from sentinel_tui.policy.reading import Reading
from sentinel_tui.policy.repository_code import sealed_verdict
from sentinel_tui.policy.requirements import Requirements, Wanted
from sentinel_tui.policy.rules import Rule
from sentinel_tui.policy.sandbox_access import READ
from sentinel_tui.policy.unasked import Unasked
from sentinel_tui.policy.untraced import Untraced
from sentinel_tui.policy.verdicts import MustSplit, Refusal, Requirement, Verdict
from sentinel_tui.sandbox.profile import SandboxProfile, WorktreeUse
from sentinel_tui.shell.keys import shape_key
from sentinel_tui.shell.types import SEVERITY, Segment, Touch

_CHECK_ALLOWED = "You gave it as the loop's check."
_SETUP_ALLOWED = "You approved it as the worktree's set-up."


class Judgement:
    """Gives verdicts for one principal, at one moment."""

    def __init__(
        self,
        setup: PolicySetup,
        *,
        ledgers: Sequence[Contents],
        grants: Grants,
        open_gates: Sequence[str],
        is_sole_agent: bool,
        is_orchestrator: bool,
        worktrees: WorktreeUse,
    ) -> None:
        self._view = PrincipalView(
            setup=setup,
            ledgers=ledgers,
            grants=grants,
            open_gates=open_gates,
            hosts=HostRules(setup.network.registries, ledgers, grants, open_gates),
            paths=PathRules(setup.locations),
            worktrees=worktrees,
            is_sole_agent=is_sole_agent,
            is_orchestrator=is_orchestrator,
        )
        self._locations = setup.locations
        self._requirements = Requirements(self._view)
        self._profiles = ProfileBuilder(self._view)
        self._unasked = Unasked(self._view)
        self._holdings = Holdings(self._view)

    def verdict(self, reading: Reading, context: Context) -> Verdict:
        try:
            return self._verdict(reading, context)
        except Refusal as refusal:
            writes = () if isinstance(refusal, MustSplit) else reading.writes
            return Verdict("refuse", reading.grade, str(refusal), reading.shapes, writes=writes)

    def verdict_on_check(self, reading: Reading, context: Context) -> Verdict:
        """A person typed a loop's check, so nothing is asked. But it runs what the agent wrote, so it is contained.

        The sandbox opens for it only as far as it would, unasked, for the agent's own run of the same command.
        """
        try:
            own = self._verdict(reading, context)
        except Refusal as refusal:
            advice = "Give another with --until, or see `sentinel ledger`."
            return Verdict("refuse", reading.grade, f"The check may not run. {refusal.why} {advice}")
        for ledger in self._view.ledgers:
            if ledger.problem:
                reason = f"The check may not run, since a deny rule in a broken ledger may cover it. {ledger.problem}"
                return Verdict("refuse", reading.grade, reason)
        reason = _SETUP_ALLOWED if reading.call.tool == "setup" else _CHECK_ALLOWED
        allowed = Verdict("allow", "run", reason, code=own.code, by="person")
        is_unconfined = own.profile is not None and not own.profile.guards_gates
        if not context.has_sandbox or (own.is_allowed and not is_unconfined):
            return structs.replace(allowed, profile=own.profile, writes=own.writes)
        sealed = SandboxProfile(is_strict=True, is_sealed=context.can_seal)
        if own.profile:
            # So a download or an install is asked about as the manager's. git would get the person's keys.
            sealed.programs = tuple(each for each in own.profile.programs if manager_of(each.words))
            sealed.installers = own.profile.installers
        self._profiles.confine(sealed, ())
        self._view.setup.unreadable.hide(sealed, self._view.ledgers, ())
        return structs.replace(allowed, profile=sealed)

    def verdict_on_repository_code(self, reading: Reading, context: Context, *, may_write: bool) -> Verdict:
        """For a hook or an MCP server. One at an address is asked about as any tool that reaches a host is."""
        try:
            ordinary = self._verdict(reading, context)
            effect = reading.call.effects[0]
            if isinstance(effect, Use):
                self._view.hosts.refuse_denied(effect.target.split()[0])
                return ordinary
        except Refusal as refusal:
            return Verdict("refuse", reading.grade, refusal.why)
        for ledger in self._view.ledgers:
            if ledger.problem:
                return Verdict(
                    "refuse", reading.grade, f"A deny rule in a broken ledger may cover it. {ledger.problem}"
                )
        verdict = sealed_verdict(reading, ordinary, context, self._view.why_held)
        if verdict.profile:
            self._profiles.confine(verdict.profile, ())
            self._view.setup.unreadable.hide(verdict.profile, self._view.ledgers, reading.segments)
            if not may_write:
                verdict.profile.scope = ()
        return verdict

    def verdict_beside_check(self, reading: Reading, asked: Verdict, check: Reading, context: Context) -> Verdict:
        """Allows a call that is `asked` about only for running the loop's check. It is contained as the check is.

        A sub-agent, or a team's orchestrator, must hold leave to run that code.
        """
        is_main_worker = reading.call.principal == MAIN and not self._view.is_orchestrator
        may_run = is_main_worker or all(map(self._view.grants.why_held_inside, asked.requirements))
        if not (may_run and is_covered_by_check(reading, asked, check)):
            return asked
        verdict = self.verdict_on_check(reading, context)
        if not verdict.is_allowed:
            return asked
        return structs.replace(verdict, shapes=asked.shapes, lasting=asked.lasting)

    def verdict_on_secret(self, code: Sequence[Requirement], path: str) -> Verdict:
        """For a hidden file that a command is opening. All of its `code` could read it, so each shape needs a rule."""
        shown = self._locations.shown(path)
        try:
            needed = list(self._requirements.of_segment(Segment((0, 0), "look", "", "", (Touch(path, "read"),))))
        except Refusal as refusal:
            return Verdict("refuse", "reach", str(refusal))
        why = f"It is opening {shown}, which holds secrets."
        rules = [Rule("opening", f"{READ}{shown}", by=shape_key(each.rule.target)) for each in code if each.rule]
        wanted = [Requirement("reach", why, rule=rule, kind="opening") for rule in dict.fromkeys(rules)]
        unmet = [each for each in wanted if not self._view.why_held(each)]
        if not wanted:
            unmet.append(Requirement("reach", why))
        unmet += [each for each in needed if each.kind == "asked"]
        if unmet:
            return Verdict("ask", "reach", why, requirements=tuple(unmet))
        return Verdict("allow", "reach", self._view.why_held(wanted[0]))

    def of_connections(self, reading: Reading, accepted: Collection[Requirement]) -> ConnectionJudgement:
        return ConnectionJudgement(self._view.setup.network, self._view.hosts, self._view.grants, reading, accepted)

    def overreach(self, touch: Touch) -> list[Requirement]:
        """What a change that has already happened would have required."""
        segment = Segment((0, 0), "edit", "", "", (touch,))
        try:
            unmet = (
                requirement
                for requirement in self._requirements.of_segment(segment)
                if not self._view.why_held(requirement)
            )
            return [structs.replace(each, path=each.path or touch.path) for each in unmet]
        except Refusal as refusal:
            # An orchestrator's scope is no reason to overlook a gate.
            requirements: list[Requirement] = []
            if self._view.is_orchestrator:
                requirements += self._view.paths.requirements(touch, segment)
            return [
                *(requirement for requirement in requirements if not self._view.why_held(requirement)),
                Requirement("edit", f"It changed {self._locations.shown(touch.path)}. {refusal}", path=touch.path),
            ]

    def _verdict(self, reading: Reading, context: Context) -> Verdict:
        """Raises Refusal where no answer could allow the call."""
        # 1. What the segments require.
        segments = reading.segments
        wanted = self._requirements.of_call(segments, context)

        # 2. How far the sandbox opens, and what that requires in turn.
        access = self._profiles.open(reading, wanted, context)
        profile = access.profile
        self._requirements.settle_searches(wanted, is_contained=profile is not None)
        if profile and self._view.is_freed(context):
            wanted = self._for_freed(wanted, segments, profile, access.network, context)
        wanted.update(self._view.setup.history.requirements(segments, profile))

        # 3. What the level frees.
        unasked = self._unasked.reasons(reading, wanted, profile, access.openers, context)
        discards = None
        if self._view.is_freed(context):
            discards = self._unasked.judge_removals(
                segments, wanted, unasked, profile, context, is_open=bool(access.openers)
            )
        unasked |= {
            each: BY_HOST for each, part in wanted.items() if each.kind == "code" and access.network.covers(part)
        }
        writes = self._judged_writes(reading, unasked, access, context)

        # 4. What the principal holds, and what is left to ask.
        found = self._holdings.sort(reading, wanted, profile, unasked, is_closed=access.is_closed)
        if self._view.is_freed(context):
            found.unmet += self._requirements.of_edited_manifests(reading, found.unmet, context)
        found.unmet.sort(key=lambda requirement: -SEVERITY[requirement.grade])

        # 5. What the sandbox must enforce, and what could be lost even so.
        if profile:
            self._profiles.restrict(profile, segments, wanted, writes, context)
            self._view.setup.unreadable.hide(profile, self._view.ledgers, segments)
        has_any_host = apply_denials(self._view.hosts, segments, profile)
        found.unmet += self._requirements.of_losses(context.at_risk_for(profile))
        if context.has_outlived_call:
            # The rest was settled before the command ran.
            found.unmet = [each for each in found.unmet if each.needs_approval]

        return Verdict(
            outcome="ask" if found.unmet else "allow",
            grade=found.grade,
            reason=_reason(reading, found),
            shapes=reading.shapes,
            requirements=tuple(dict.fromkeys(found.unmet)),
            lasting=tuple(dict.fromkeys(segment.lasting for segment in segments if segment.lasting)),
            profile=profile,
            writes=writes,
            discards=discards,
            defers_new_files=profile is not None and context.logs_writes and self._view.is_freed(context),
            code=tuple(pin_manifest(each, segment) for each, segment in wanted.items() if each.kind == "code"),
            secrets=self._holdings.granted_secrets(wanted, profile),
            has_any_host=has_any_host,
        )

    def _for_freed(
        self,
        wanted: Wanted,
        segments: Sequence[Segment],
        profile: SandboxProfile,
        network: NetworkPlan,
        context: Context,
    ) -> Wanted:
        """Git is judged by what it would discard, wherever undo can take back the rest."""
        if context.logs_writes:
            return with_local_git(wanted, segments, context.own_discards)
        untraced = Untraced(segments, profile, network, self._locations)
        if untraced.is_git_undoable():
            wanted = with_local_git(wanted, segments, context.own_discards)
        return untraced.add_to(wanted, context)

    def _judged_writes(
        self, reading: Reading, unasked: Collection[Requirement], access: CommandAccess, context: Context
    ) -> tuple[str, ...]:
        """What is left to the after-check must not count there as allowed already."""
        unjudged = {each.path for each in unasked if each.kind == "scope"}
        if access.profile and context.logs_writes:
            unjudged |= reading.rewritten_folders
        writes = tuple(path for path in reading.writes if path not in unjudged)
        return writes + tuple(filter(self._view.is_ordinary_file, access.network.writes))


def _reason(reading: Reading, found: Sorted) -> str:
    if found.unmet:
        return found.unmet[0].why
    if found.why_met:
        return " ".join(dict.fromkeys(found.why_met))
    if not reading.segments:
        return "It touches nothing by itself."
    if found.grade == "look":
        return "It only reads."
    return "It only edits files, which a checkpoint can take back."
