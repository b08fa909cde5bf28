"""Works out one call's verdict.

Each segment of the call gives requirements, or raises a Refusal. The segments also say how far the sandbox must
open. A requirement is then met by the level, by the sandbox, by what the principal holds, or by what it holds only
while the sandbox opens for nothing. Whatever is left over is what the person is asked about.
"""

import os
import re
from collections.abc import Callable, Collection, Iterator, Sequence

from msgspec import Struct, structs

from sentinel_tui.policy.agent_files import AgentFiles
from sentinel_tui.policy.capabilities import TREE
from sentinel_tui.policy.connections import ConnectionJudgement
from sentinel_tui.policy.contained_changes import in_new_temp_repository, why_contained
from sentinel_tui.policy.context import Context
from sentinel_tui.policy.deny_rules import denies
from sentinel_tui.policy.gates import gated_name
from sentinel_tui.policy.grants import Grants
from sentinel_tui.policy.history_secrets import HistorySecrets
from sentinel_tui.policy.hosts import HostRules
from sentinel_tui.policy.ledger import Contents
from sentinel_tui.policy.local_git import prunes, with_local_git
from sentinel_tui.policy.network_commands import BY_HOST, NetworkFacts, NetworkPlan, NetworkPlanner, apply_denials
from sentinel_tui.policy.new_files import may_judge_afterwards
from sentinel_tui.policy.path_rules import CHANGES, PathRules
from sentinel_tui.policy.reading import Reading
from sentinel_tui.policy.removals import Removals
from sentinel_tui.policy.rules import CONTAINED, Rule, RuleKind
from sentinel_tui.policy.sandbox_access import BESIDE, NETWORK, OUTSIDE, PORT, READ, open_for, opening_rule, runs_code
from sentinel_tui.policy.sealed import SEALED, may_hide, readable_paths, runs_sealed
from sentinel_tui.policy.verdicts import OffLimits, Refusal, Requirement, Verdict
from sentinel_tui.policy.worktrees import is_contained
from sentinel_tui.repo.gitignore import is_ignored
from sentinel_tui.repo.lazy_re import lazy
from sentinel_tui.repo.paths import Locations, within
from sentinel_tui.sandbox.profile import SandboxProfile, WorktreeUse
from sentinel_tui.shell.keys import shape_key
from sentinel_tui.shell.programs import ProgramCatalog
from sentinel_tui.shell.types import SEVERITY, Grade, Segment, Touch, stricter

_INSTRUCTIONS = lazy(r"(^|/)((AGENTS?|CLAUDE|GEMINI|SKILL)(\.\w+)?\.md|\.cursorrules)$|/skills/", re.IGNORECASE)


_CHECK_ALLOWED = "You gave it as the loop's check."

_Wanted = dict[Requirement, Segment]
"""Each requirement of a call, with the segment that has it."""


class PolicySetup(Struct, frozen=True):
    """What is the same for every call of a session."""

    locations: Locations
    catalog: ProgramCatalog
    names_own_state: re.Pattern[str]
    history: HistorySecrets
    agent_files: AgentFiles
    network: NetworkFacts


class _Sorted(Struct):
    """A call's requirements, sorted into those that are met and those that a person must be asked about."""

    grade: Grade
    why_met: list[str] = []
    unmet: list[Requirement] = []


class Judgement:
    """One principal's view of the ledgers, its store and the open gates, at one moment."""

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
        self._worktrees = worktrees
        self._setup = setup
        self._locations = setup.locations
        self._paths = PathRules(setup.locations)
        self._paths_by_tree = {top: PathRules(self._tree_of(top)) for top in worktrees.tops}
        self._ledgers = ledgers
        self._grants = grants
        self._open_gates = open_gates
        self._hosts = HostRules(setup.network.registries, ledgers, grants, open_gates)
        self._is_sole_agent = is_sole_agent
        self._is_orchestrator = is_orchestrator

    def verdict(self, reading: Reading, context: Context) -> Verdict:
        try:
            return self._verdict(reading, context)
        except Refusal as refusal:
            return Verdict("refuse", reading.grade, str(refusal), reading.shapes, writes=reading.writes)

    def verdict_on_check(self, reading: Reading, context: Context) -> Verdict:
        """A person typed a loop's check, so nothing is asked. But it runs what the agent wrote, so it is contained.

        The sandbox opens for it only as far as it would, unasked, for the agent's own run of the same command.
        """
        try:
            own = self._verdict(reading, context)
        except Refusal as refusal:
            advice = "Give another with --until, or see `sentinel ledger`."
            return Verdict("refuse", reading.grade, f"The check may not run. {refusal.why} {advice}")
        for ledger in self._ledgers:
            if ledger.problem:
                reason = f"The check may not run, since a deny rule in a broken ledger may cover it. {ledger.problem}"
                return Verdict("refuse", reading.grade, reason)
        allowed = Verdict("allow", "run", _CHECK_ALLOWED, code=own.code, by="person")
        is_unconfined = own.profile is not None and not own.profile.guards_gates
        if not context.has_sandbox or (own.is_allowed and not is_unconfined):
            return structs.replace(allowed, profile=own.profile, writes=own.writes)
        sealed = SandboxProfile(is_strict=True, is_sealed=context.is_tracing)
        self._confine(sealed, ())
        return structs.replace(allowed, profile=sealed)

    def verdict_on_secret(self, code: Sequence[Requirement], path: str) -> Verdict:
        """For a hidden file that a command is opening. All of its `code` could read it, so each shape needs a rule."""
        shown = self._locations.shown(path)
        try:
            needed = list(self._requirements(Segment((0, 0), "look", "", "", (Touch(path, "read"),))))
        except Refusal as refusal:
            return Verdict("refuse", "reach", str(refusal))
        why = f"It is opening {shown}, which holds secrets."
        rules = [Rule("opening", f"{READ}{shown}", by=shape_key(each.rule.target)) for each in code if each.rule]
        wanted = [Requirement("reach", why, rule=rule, kind="opening") for rule in dict.fromkeys(rules)]
        unmet = [each for each in wanted if not self._why_held(each)]
        if not wanted:
            unmet.append(Requirement("reach", why))
        unmet += [each for each in needed if each.kind == "asked"]
        if unmet:
            return Verdict("ask", "reach", why, requirements=tuple(unmet))
        return Verdict("allow", "reach", self._why_held(wanted[0]))

    def of_connections(self, reading: Reading, accepted: Collection[Requirement]) -> ConnectionJudgement:
        return ConnectionJudgement(self._setup.network, self._hosts, self._grants, reading, accepted)

    def overreach(self, touch: Touch) -> list[Requirement]:
        """What a change that has already happened would have required."""
        segment = Segment((0, 0), "edit", "", "", (touch,))
        try:
            unmet = (requirement for requirement in self._requirements(segment) if not self._why_held(requirement))
            return [structs.replace(each, path=each.path or touch.path) for each in unmet]
        except Refusal as refusal:
            # An orchestrator's scope is no reason to overlook a gate.
            requirements: list[Requirement] = []
            if self._is_orchestrator:
                requirements += self._paths.requirements(touch, segment)
            return [
                *(requirement for requirement in requirements if not self._why_held(requirement)),
                Requirement("edit", f"It changed {self._locations.shown(touch.path)}. {refusal}", path=touch.path),
            ]

    def _verdict(self, reading: Reading, context: Context) -> Verdict:
        """Raises Refusal where no answer could allow the call."""
        segments = reading.segments
        wanted = {requirement: segment for segment in segments for requirement in self._requirements(segment)}
        wanted.update(self._hidden_restrictions(segments, context))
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
            if network.installers:
                profile.installs, profile.installers = False, tuple(network.installers)
            profile.revealed |= network.revealed
        wanted.update(network.requirements)
        if profile and context.ask == "irreversible":
            self._seal(profile, wanted, segments)
        if profile and self._is_freed(context):
            profile.may_run_git = True
            wanted = with_local_git(wanted, segments, context.own_discards)
        wanted.update(self._setup.history.requirements(segments, profile))
        unasked = self._unasked(reading, wanted, profile, openers, context)
        discards = None
        if self._is_freed(context):
            discards = self._judge_removals(segments, wanted, unasked, profile, context, is_open=bool(openers))
        unasked |= {each: BY_HOST for each, part in wanted.items() if each.kind == "code" and network.covers(part)}
        # What is left to the after-check must not count there as allowed already.
        unjudged = {each.path for each in unasked if each.kind == "scope"}
        if profile and context.is_tracing:
            unjudged |= reading.rewritten_folders
        writes = tuple(path for path in reading.writes if path not in unjudged)
        writes += tuple(filter(self._is_ordinary_file, network.writes))
        is_closed = bool(profile and not openers and not profile.writes_git)
        found = self._sort(reading, wanted, profile, unasked, is_closed=is_closed)
        if profile and profile.is_strict and context.is_tracing:
            # At either level, code that nobody approved by name is sealed.
            self._seal(profile, wanted, segments)
        # A sole agent's command may write to a gate while a person is there to keep or undo that.
        must_confine = not (context.can_ask and self._is_sole_agent)
        if profile and must_confine and any(runs_code(each) or each.grade == "reach" for each in segments):
            self._confine(profile, writes)
            if profile.scope is not None:
                # Without the tracer, a file that is not there yet cannot be opened alone.
                locks = (path for path in self._grants.lock_files() if context.is_tracing or os.path.isfile(path))
                profile.scope += tuple(locks)
        has_any_host = apply_denials(self._hosts, segments, profile)
        found.unmet.sort(key=lambda requirement: -SEVERITY[requirement.grade])
        found.unmet += self._losses(context.at_risk_for(profile))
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
            defers_new_files=profile is not None and context.is_tracing and self._is_freed(context),
            code=tuple(_pin_manifest(each, segment) for each, segment in wanted.items() if each.kind == "code"),
            secrets=self._granted_secrets(wanted, profile),
            has_any_host=has_any_host,
        )

    def _seal(self, profile: SandboxProfile, wanted: _Wanted, segments: Sequence[Segment]) -> None:
        profile.is_sealed = True
        profile.readable |= {*readable_paths(wanted, segments), *self._grants.outside_reads()}
        profile.readable |= self._setup.agent_files.task_output_in(segments)
        profile.prunes_git = any(map(prunes, segments))

    def _plan_network(self, segments: Sequence[Segment], wanted: _Wanted, context: Context) -> NetworkPlan:
        """Empty unless the level frees this principal. A command that may reach the network is then asked by shape."""

        def has_whole_network(segment: Segment) -> bool:
            if any(rule.target in (NETWORK, OUTSIDE) for rule in self._grants.openings(segment)):
                return True
            own = [each for each, part in wanted.items() if part is segment and each.kind == "code"]
            return segment.reaches and any(
                _held_by_any_rule(self._why_held, _with_manifest(each, segment), segment) for each in own
            )

        self._setup.network.dependencies.note_start()
        if not self._is_freed(context):
            return NetworkPlan()
        by_rules = NetworkPlanner(self._setup.network, self._hosts, has_whole_network, context.host_ports)
        plan = by_rules.plan(segments)
        beside = [each for each in segments if runs_code(each) and not each.reaches]
        if not beside or any(map(self._grants.openings, beside)) or not any(map(has_whole_network, segments)):
            return plan
        # The code beside it would get the whole network too. It stays sealed if the hosts are allowed anyway.
        by_host = NetworkPlanner(self._setup.network, self._hosts, lambda _: False, context.host_ports).plan(segments)
        if all(each in plan.requirements or self._why_held(each) for each in by_host.requirements):
            return by_host
        return plan

    def _is_ordinary_file(self, path: str) -> bool:
        """Whether only the Write scope could stand in the way of writing it."""
        is_withheld = self._locations.shown(path).lower() in self._grants.store.withheld
        return not is_withheld and gated_name(path, self._locations) is None

    def _is_freed(self, context: Context) -> bool:
        """Whether the level frees this principal. Roles, `--team` and `--exec` bind at either level."""
        return context.ask == "irreversible" and self._is_sole_agent and not context.is_exec_stated

    def _unasked(
        self,
        reading: Reading,
        wanted: _Wanted,
        profile: SandboxProfile | None,
        openers: Sequence[Segment],
        context: Context,
    ) -> dict[Requirement, str]:
        """The requirements that need no question although the principal may not hold them, each with the reason."""
        reasons = {}
        for requirement, segment in wanted.items():
            reason = ""
            if requirement.kind == "outside" and context.ask == "irreversible" and not self._is_orchestrator:
                reason = self._setup.agent_files.why_unasked(requirement, may_write=self._is_sole_agent)
            elif requirement.kind == "code" and segment.shape.startswith("tool:Skill ") and self._is_freed(context):
                reason = self._setup.agent_files.why_skill_unasked(segment.words[-1])
            elif profile and requirement.kind == "protected" and self._is_freed(context):
                reason = why_contained(requirement, self._locations)
            elif profile and requirement.kind == "scope" and requirement.access == "write":
                if context.is_tracing and requirement.path in reading.rewritten_folders:
                    reason = "What it writes in that folder is checked afterwards."
                elif self._may_write_first(requirement, reading, context):
                    reason = "The new files that it makes are checked afterwards."
            elif profile and requirement.kind == "code" and self._is_freed(context):
                rules = self._grants.openings(segment)
                if runs_sealed(segment, profile, openers, rules):
                    reason = SEALED
            if reason:
                reasons[requirement] = reason
        return reasons

    def _may_write_first(self, requirement: Requirement, reading: Reading, context: Context) -> bool:
        """A command that only edits gets no after-check, so it is asked about first, as the file tools are."""
        if reading.grade in ("look", "edit") or not (context.is_tracing and self._is_freed(context)):
            return False
        if self._why_held(requirement) or not self._is_ordinary_file(requirement.path):
            return False
        root = self._locations.root
        return may_judge_afterwards(requirement.path, root, context.waiting_files, can_ask=context.can_ask)

    def _judge_removals(
        self,
        segments: Sequence[Segment],
        wanted: _Wanted,
        unasked: dict[Requirement, str],
        profile: SandboxProfile | None,
        context: Context,
        *,
        is_open: bool,
    ) -> tuple[str, ...]:
        """Adds to `wanted` and `unasked` by whose work the call removes. Returns the paths that it judged so."""
        removals = Removals(self._locations, self._paths.walks)
        if profile:
            unasked |= removals.needless(
                wanted, segments, context.own_files, lambda each: not is_open and self._is_local(each)
            )
            # A search that finds only build output is no leave to lose whatever else its folder holds.
            searches = (touch for segment in segments for touch in segment.touches if touch.search)
            profile.losable -= {
                each.path for each in searches if each.access == "delete" and not removals.work_at(each)
            }
            unasked.update(removals.of_own_files(wanted, context.own_files))
        wanted.update(removals.questions(segments, context.own_files))
        return tuple(path for segment in segments for path in removals.work_in(segment))

    def _is_local(self, segment: Segment) -> bool:
        """False where a rule lets it reach some host unasked, or its program is known to act beyond the tree."""
        program = self._setup.catalog.get(segment.words[0]) if segment.words else None
        if program and program.grade in ("reach", "opaque"):
            return False
        rules = (rule for ledger in self._ledgers for rule in ledger.hosts if rule.action == "allow")
        return not any(rule.sealed or rule.by in ("", shape_key(segment.shape)) for rule in rules)

    def _hidden_restrictions(self, segments: Sequence[Segment], context: Context) -> _Wanted:
        """Code that runs unasked must not be a way around a deny rule or an ask rule."""
        rules = [rule for ledger in self._ledgers for group in ledger.restrictions.values() for rule in group]
        if not self._is_freed(context):
            rules = [rule for rule in rules if rule.action == "ask"]
        found = {}
        for segment in filter(runs_code, segments):
            for rule in rules:
                if may_hide(segment, rule):
                    why = f"Its code may run what your {rule.action} rule covers: {rule.describe()}."
                    found[Requirement(segment.grade, why, segment.span, kind="asked")] = segment
        return found

    def _sort(
        self,
        reading: Reading,
        wanted: _Wanted,
        profile: SandboxProfile | None,
        unasked: dict[Requirement, str],
        *,
        is_closed: bool,
    ) -> _Sorted:
        """Also notes in the profile what the sandbox must do for a requirement to count as met."""
        found = _Sorted(reading.grade)
        asked = (segment for each, segment in wanted.items() if each.grade == "destroy" and each not in unasked)
        destroying = {(each.span, each.shape) for each in asked if each.grade == "destroy"}
        for requirement, segment in wanted.items():
            if requirement.kind == "code" and (segment.span, segment.shape) in destroying:
                continue  # It is asked about as a destroy, for which no rule is stored.
            if requirement in unasked:
                found.why_met.append(unasked[requirement])
                continue
            if requirement.kind == "code" and (profile is None or profile.network):
                requirement = _with_manifest(requirement, segment)
            if profile and (reason := self._why_sandbox_meets(requirement, profile)):
                found.why_met.append(reason)
                continue
            found.grade = stricter(found.grade, requirement.grade)
            reason = _held_by_any_rule(self._why_held, requirement, segment)
            if not reason and profile and is_closed:
                reason = _held_by_any_rule(self._grants.why_held_inside, requirement, segment)
                profile.is_strict |= bool(reason)
            if reason:
                found.why_met.append(reason)
            else:
                found.unmet.append(self._as_asked(requirement, is_closed=is_closed))
        return found

    def _why_sandbox_meets(self, requirement: Requirement, profile: SandboxProfile) -> str:
        if requirement.kind == "found" and requirement.path not in profile.revealed:
            profile.hidden.add(requirement.path)
            return "The sandbox hides the secrets in its way."
        if (
            requirement.kind == "named"
            and not profile.writes_git
            and within(requirement.path, self._tree_of(requirement.path).root)
        ):
            return "The sandbox keeps that file read-only."
        return ""

    def _losses(self, at_risk: Sequence[str]) -> Iterator[Requirement]:
        """Changing what no checkpoint holds is asked about once in a session, as a gate is."""
        for each in at_risk:
            gate = f"lose {each}"
            if gate not in self._open_gates:
                why = f"No checkpoint holds {each}, so undo could not bring it back."
                yield Requirement("edit", why, kind="loss", gate=gate)

    def _requirements(self, segment: Segment) -> Iterator[Requirement]:
        if segment.off_limits or (segment.grade == "opaque" and self._setup.names_own_state.search(segment.shape)):
            raise OffLimits
        for ledger in self._ledgers:
            program = ""
            if segment.words:
                program = segment.words[0]
            if ledger.restrictions:
                yield from self._restrictions(ledger.restrictions_for(program, segment.shape), segment)
            if ledger.problem:
                yield Requirement(
                    segment.grade, "The ledger is broken, and a deny rule in it may cover this.", segment.span
                )
        for touch in dict.fromkeys(segment.touches):
            if touch.access == "mkdir" and is_contained(segment, self._worktrees):
                continue
            tree = self._tree_of(touch.path)
            yield from self._paths_by_tree.get(tree.root, self._paths).requirements(touch, segment)
            if touch.access not in ("list", "variable") and within(touch.path, tree.root):
                yield from self._scope_requirements(touch, segment, tree)
        if segment.grade == "destroy":
            yield Requirement("destroy", segment.why, segment.span, definition=segment.definition)
        elif SEVERITY[segment.grade] >= SEVERITY["run"]:
            definition = segment.definition
            kind: RuleKind = "exact" if segment.grade == "opaque" else "shape"
            rule = Rule(kind, segment.shape, script=definition.digest if definition else "")
            yield Requirement(segment.grade, segment.why, segment.span, rule, "code", definition=definition)

    def _restrictions(self, rules: Sequence[Rule], segment: Segment) -> Iterator[Requirement]:
        for rule in rules:
            if not denies(rule, segment, self._locations, self._paths.walks):
                continue
            if rule.action == "deny":
                raise Refusal(f"A deny rule forbids {rule.describe()}.", "Do not try it another way.")
            yield Requirement(segment.grade, f"An ask rule covers {rule.describe()}.", segment.span, kind="asked")

    def _tree_of(self, path: str) -> Locations:
        return self._locations.tree_of(path, self._worktrees.tops)

    def _scope_requirements(self, touch: Touch, segment: Segment, tree: Locations) -> Iterator[Requirement]:
        store = self._grants.store
        if touch.access not in CHANGES and not self._is_orchestrator and store.for_path("read", TREE):
            return
        shown = tree.shown(touch.path)
        if touch.access not in CHANGES:
            if self._is_orchestrator and _INSTRUCTIONS.search(f"/{shown}"):
                raise Refusal("A team's orchestrator is not given the repository's instruction files. Its team is.")
            # A revision, or a folder's names, is no file's content.
            has_content = touch.access == "search" or os.path.isfile(touch.path)
            if not store.for_path("read", shown) and has_content:
                why = f"{shown} is outside what this agent may read."
                yield Requirement("look", why, segment.span, kind="scope", path=touch.path, access=touch.access)
        elif not store.for_path("write", shown):
            if self._is_orchestrator:
                raise Refusal("A team's orchestrator only reads. Delegate the change to a patcher, and name the file.")
            if _is_scratch_log(touch.path, tree) and (store.targets("write") or store.targets("exec")):
                return
            if touch.access == "write" and self._grants.follows_manifest(shown):
                return
            # An empty folder is no change, for whoever may write at all.
            if touch.access == "mkdir" and (store.targets("write") or self._grants.ledger_writes()):
                return
            is_withheld = shown.lower() in store.withheld
            if is_withheld:
                why = f"Another agent was refused a write to {shown}, so it is not passed on."
            else:
                why = f"{shown} is outside what this agent may write."
            yield Requirement(
                "edit", why, segment.span, Rule("write", shown), "scope", path=touch.path, access=touch.access
            )

    def _granted_secrets(self, wanted: _Wanted, profile: SandboxProfile | None) -> tuple[str, ...]:
        granted = {requirement.path for requirement in wanted if requirement.rule and requirement.rule.kind == "secret"}
        for segment in wanted.values():
            for rule in self._grants.openings(segment):
                if rule.kind == "secret" and rule.target.startswith("$"):
                    granted.add(rule.target)
                elif rule.kind == "secret":
                    granted.add(self._locations.absolute(rule.target))
        if profile:
            granted -= profile.hidden
        return tuple(sorted(granted))

    def _why_held(self, requirement: Requirement) -> str:
        if requirement.kind == "host":
            return self._hosts.why_held(requirement)
        if requirement.gate:
            if requirement.gate in self._open_gates:
                return "Its gate is open for this session."
            return ""
        return self._grants.why_held(requirement)

    def _open_profile(
        self, segments: Sequence[Segment], wanted: _Wanted, context: Context, network: NetworkPlan
    ) -> tuple[SandboxProfile | None, list[Segment]]:
        """The command's profile, or None where it runs uncontained, and the segments that the sandbox opens for.

        One profile serves the whole command. So where the sandbox opens for one segment, this adds a requirement to
        `wanted` for each other segment that runs code.
        """
        opening = open_for(
            segments,
            self._setup.catalog,
            self._grants.openings,
            self._locations.absolute,
            lambda: context.host_ports,
            is_tracing=context.is_tracing,
            worktrees=self._worktrees,
            goes_by_host=network.covers,
            in_new_repository=in_new_temp_repository(segments, self._locations) if self._is_freed(context) else (),
            holds_connections=context.is_tracing and self._is_freed(context),
        )
        profile, openers = opening.profile, [*opening.openers, *network.with_credentials]
        for requirement, segment in wanted.items():
            if profile and requirement.kind == "protected" and requirement.path in profile.removed_git_folders:
                continue
            if profile and self._is_freed(context):
                if why_contained(requirement, self._locations):
                    continue
                if scratchpad := self._setup.agent_files.scratchpad_of(requirement):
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
        git = self._setup.catalog.sandbox.git
        if openers:
            for segment in filter(runs_code, segments):
                is_own = any(each.span == segment.span and each.shape == segment.shape for each in openers)
                if not is_own and segment.words and not git.match(" ".join(segment.words)):
                    why = "Another part of the command is let past the sandbox, and this part would be too."
                    wanted[Requirement("run", why, segment.span, opening_rule(BESIDE, segment), "opening")] = segment
        return profile, openers

    def _as_asked(self, requirement: Requirement, *, is_closed: bool) -> Requirement:
        """An unmet requirement as its card should put it."""
        if requirement.kind != "code" or requirement.rule is None:
            return requirement
        if is_closed and requirement.grade == "opaque":
            return structs.replace(requirement, rule=CONTAINED)
        requirement = structs.replace(requirement, is_containable=is_closed and requirement.grade == "run")
        earlier = []
        if requirement.rule and requirement.definition:
            earlier = self._grants.rules(requirement.rule)
        if earlier:
            why = f"Its {'manifest' if requirement.pins_manifest else 'script'} has changed since you approved it."
            return structs.replace(requirement, why=why, approved=earlier[-1].script)
        return requirement

    def _confine(self, profile: SandboxProfile, writes: Sequence[str]) -> None:
        """Has the sandbox itself guard the gates, and hold any but a sole agent to its Write scope."""
        locations, store = self._locations, self._grants.store
        plain = [path for path in writes if within(path, self._tree_of(path).root)]
        profile.guards_gates = True
        if not self._is_sole_agent:
            scopes = {*store.targets("write"), *self._grants.ledger_writes()}
            profile.scope = (*sorted(map(locations.absolute, scopes)), *plain)
        # A call that names a withheld path runs only once a person has allowed it.
        withheld = store.withheld - {locations.shown(path).lower() for path in plain}
        profile.withheld = tuple(locations.absolute(path) for path in withheld if not store.for_path("write", path))
        profile.opened = (*(locations.absolute(gate.partition(" ")[2]) for gate in self._open_gates), *plain)


def _reason(reading: Reading, found: _Sorted) -> str:
    if found.unmet:
        return found.unmet[0].why
    if found.why_met:
        return " ".join(dict.fromkeys(found.why_met))
    if not reading.segments:
        return "It touches nothing by itself."
    if found.grade == "look":
        return "It only reads."
    return "It only edits files, which a checkpoint can take back."


def _pin_manifest(requirement: Requirement, segment: Segment) -> Requirement:
    """Ties the requirement's rule to the manifest's text as well as to the script's."""
    if not (requirement.rule and segment.manifest):
        return requirement
    pinned = segment.manifest
    if requirement.definition:
        pinned = structs.replace(requirement.definition.joined(pinned), script_digest=requirement.definition.digest)
    rule = structs.replace(requirement.rule, script=pinned.digest)
    return structs.replace(requirement, rule=rule, definition=pinned, pins_manifest=True)


def _with_manifest(requirement: Requirement, segment: Segment) -> Requirement:
    """With the network or with no sandbox, a manifest that is code counts as a script does."""
    requirement = _pin_manifest(requirement, segment)
    if requirement.rule and segment.manifest_writer:
        rule = Rule("exact", segment.manifest_writer, script=requirement.rule.script)
        why = "It runs a manifest that the same command writes."
        requirement = structs.replace(requirement, grade="opaque", why=why, rule=rule)
    return requirement


def _held_by_any_rule(why_held: Callable[[Requirement], str], requirement: Requirement, segment: Segment) -> str:
    """Why the requirement is held, by its own rule or by one for a wider shape. '' where it is not."""
    reason = why_held(requirement)
    if reason or requirement.kind != "code" or requirement.rule is None:
        return reason
    if requirement.rule.target == segment.manifest_writer:
        return ""
    rules = [structs.replace(requirement.rule, target=shape) for shape in segment.wider]
    if segment.spelled:
        rules.append(structs.replace(requirement.rule, kind="exact", target=segment.spelled))
    for rule in rules:
        reason = why_held(structs.replace(requirement, rule=rule))
        if reason:
            return reason
    return ""


def _is_scratch_log(path: str, locations: Locations) -> bool:
    return path.endswith(".log") and is_ignored(path, locations.root, locations.home)
