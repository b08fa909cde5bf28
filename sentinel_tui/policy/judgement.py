"""One call's way to a verdict: what it needs, how far the sandbox opens, and what is held already."""

import os
import re
from collections.abc import Callable, Collection, Iterator, Sequence

from msgspec import Struct, structs

from sentinel_tui.policy.capabilities import TREE
from sentinel_tui.policy.deny_rules import denies
from sentinel_tui.policy.grants import Grants
from sentinel_tui.policy.history_secrets import HistorySecrets
from sentinel_tui.policy.ledger import Contents
from sentinel_tui.policy.path_rules import CHANGES, OFF_LIMITS, PathRules
from sentinel_tui.policy.rules import CONTAINED, Rule, RuleKind
from sentinel_tui.policy.sandbox_access import BESIDE, PORT, open_for, opening_rule, runs_code
from sentinel_tui.policy.verdicts import Refusal, Requirement, Verdict
from sentinel_tui.repo.gitignore import is_ignored
from sentinel_tui.repo.lazy_re import lazy
from sentinel_tui.repo.paths import Locations, within
from sentinel_tui.sandbox.profile import SandboxProfile
from sentinel_tui.shell.programs import ProgramCatalog
from sentinel_tui.shell.types import SEVERITY, Grade, Segment, Touch, stricter

_INSTRUCTIONS = lazy(r"(^|/)((AGENTS?|CLAUDE|GEMINI|SKILL)(\.\w+)?\.md|\.cursorrules)$|/skills/", re.IGNORECASE)


class PolicyContext(Struct, frozen=True):
    """What is the same for every call of a session."""

    locations: Locations
    catalog: ProgramCatalog
    names_own_state: re.Pattern[str]
    host_ports: Callable[[], Collection[int]]
    history: HistorySecrets


class Judgement:
    def __init__(
        self,
        setting: PolicyContext,
        ledgers: Sequence[Contents],
        grants: Grants,
        opened: Sequence[str],
        *,
        is_orchestrator: bool,
    ) -> None:
        self._setting = setting
        self._locations = setting.locations
        self._paths = PathRules(setting.locations)
        self._ledgers = ledgers
        self._grants = grants
        self._opened = opened
        self._is_orchestrator = is_orchestrator

    def verdict(self, segments: Sequence[Segment], *, can_contain: bool, confines: bool) -> Verdict:
        """With `confines`, the sandbox itself holds a command to the principal's Write scope."""
        shapes = tuple(dict.fromkeys(segment.shape for segment in segments if segment.shape))
        grade: Grade = "look"
        for segment in segments:
            grade = stricter(grade, segment.grade)
        writes = tuple(each.path for one in segments for each in one.touches if each.access in ("write", "delete"))
        try:
            wanted = {requirement: segment for segment in segments for requirement in self._requirements(segment)}
        except Refusal as refusal:
            return Verdict("refuse", grade, str(refusal), shapes, writes=writes)
        wanted.update(self._setting.history.requirements(segments))
        if can_contain:
            profile, is_sealed = self._open_profile(segments, wanted)
        else:
            profile, is_sealed = (None, False)
        requirements, held = [], []
        destroying = {(each.span, each.shape) for each in segments if each.grade == "destroy"}
        for requirement, segment in wanted.items():
            if requirement.kind == "code" and (segment.span, segment.shape) in destroying:
                continue  # It is asked about as a destroy, for which no rule is stored.
            if requirement.kind == "code" and (profile is None or profile.network):
                requirement = _with_manifest(requirement, segment)
            if requirement.kind == "found" and profile and requirement.path not in profile.revealed:
                profile.hidden.add(requirement.path)
                held.append("The sandbox hides the secrets in its way.")
                continue
            if (
                requirement.kind == "named"
                and profile
                and not profile.writes_git
                and within(requirement.path, self._locations.root)
            ):
                held.append("The sandbox keeps that file read-only.")
                continue
            grade = stricter(grade, requirement.grade)
            if reason := _first(self._why_held, requirement, segment):
                held.append(reason)
            elif profile and is_sealed and (reason := _first(self._grants.why_held_inside, requirement, segment)):
                held.append(reason)
                profile.is_strict = True
            else:
                requirements.append(self._as_asked(requirement, is_sealed=is_sealed))
        if profile and confines and any(runs_code(each) or each.grade == "reach" for each in segments):
            self._confine(profile, writes)
        requirements.sort(key=lambda requirement: -SEVERITY[requirement.grade])
        plain = "It only edits files, which a checkpoint can take back."
        if grade == "look":
            plain = "It only reads."
        plain = plain if segments else "It touches nothing by itself."
        return Verdict(
            "ask" if requirements else "allow",
            grade,
            requirements[0].why if requirements else " ".join(dict.fromkeys(held)) or plain,
            shapes,
            tuple(dict.fromkeys(requirements)),
            tuple(dict.fromkeys(segment.lasting for segment in segments if segment.lasting)),
            profile,
            writes,
            tuple(requirement for requirement in wanted if requirement.kind == "code"),
            secrets=self._granted_secrets(wanted, profile),
        )

    def overreach(self, touch: Touch) -> list[Requirement]:
        """What a change that has already happened would have needed."""
        segment = Segment((0, 0), "edit", "", "", (touch,))
        try:
            return [requirement for requirement in self._requirements(segment) if not self._why_held(requirement)]
        except Refusal as refusal:
            # An orchestrator's scope is no reason to overlook a gate.
            requirements = [] if not self._is_orchestrator else self._paths.requirements(touch, segment)
            return [
                *(requirement for requirement in requirements if not self._why_held(requirement)),
                Requirement("edit", f"It changed {self._locations.shown(touch.path)}. {refusal}", path=touch.path),
            ]

    def _requirements(self, segment: Segment) -> Iterator[Requirement]:
        if segment.off_limits or (segment.grade == "opaque" and self._setting.names_own_state.search(segment.shape)):
            raise Refusal(OFF_LIMITS)
        for ledger in self._ledgers:
            program = ""
            if segment.words:
                program = segment.words[0]
            if ledger.denied:
                for denial in ledger.denials_for(program, segment.shape):
                    if denies(denial, segment, self._locations, self._paths.walks):
                        raise Refusal(f"A deny rule forbids {denial.describe()}. Do not try it another way.")
            if ledger.problem:
                yield Requirement(
                    segment.grade, "The ledger is broken, and a deny rule in it may cover this.", segment.span
                )
        for touch in dict.fromkeys(segment.touches):
            yield from self._paths.requirements(touch, segment)
            if touch.access not in ("list", "variable") and within(touch.path, self._locations.root):
                yield from self._scope_requirements(touch, segment)
        if segment.grade == "destroy":
            yield Requirement("destroy", segment.why, segment.span, definition=segment.definition)
        elif SEVERITY[segment.grade] >= SEVERITY["run"]:
            definition = segment.definition
            kind: RuleKind = "exact" if segment.grade == "opaque" else "shape"
            rule = Rule(kind, segment.shape, script=definition.digest if definition else "")
            yield Requirement(segment.grade, segment.why, segment.span, rule, "code", definition=definition)

    def _scope_requirements(self, touch: Touch, segment: Segment) -> Iterator[Requirement]:
        store = self._grants.store
        if touch.access not in CHANGES and not self._is_orchestrator and store.for_path("read", TREE):
            return
        shown = self._locations.shown(touch.path)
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
            if _is_scratch_log(touch.path, self._locations) and (store.targets("write") or store.targets("exec")):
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

    def _granted_secrets(self, wanted: dict[Requirement, Segment], profile: SandboxProfile | None) -> tuple[str, ...]:
        granted = {requirement.path for requirement in wanted if requirement.rule and requirement.rule.kind == "secret"}
        for segment in wanted.values():
            for rule in self._grants.openings(segment):
                if rule.kind == "secret":
                    granted.add(rule.target if rule.target.startswith("$") else self._locations.absolute(rule.target))
        return tuple(sorted(granted - profile.hidden if profile else granted))

    def _why_held(self, requirement: Requirement) -> str:
        if requirement.gate:
            if requirement.gate in self._opened:
                return "Its gate is open for this session."
            return ""
        return self._grants.why_held(requirement)

    def _open_profile(
        self, segments: Sequence[Segment], wanted: dict[Requirement, Segment]
    ) -> tuple[SandboxProfile | None, bool]:
        """The room, and whether every wall stands. Adds a need for code that would ride on another's opening."""
        opening = open_for(
            segments, self._setting.catalog, self._grants.openings, self._locations.absolute, self._setting.host_ports
        )
        profile, openers = opening.profile, opening.openers
        for requirement, segment in wanted.items():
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
        git = self._setting.catalog.sandbox.git
        if openers:
            for segment in filter(runs_code, segments):
                is_own = any(each.span == segment.span and each.shape == segment.shape for each in openers)
                if not is_own and segment.words and not git.match(" ".join(segment.words)):
                    why = "Another part of the command is let past the sandbox, and this part would be too."
                    wanted[Requirement("run", why, segment.span, opening_rule(BESIDE, segment), "opening")] = segment
        return profile, bool(profile and not openers and not profile.writes_git)

    def _as_asked(self, requirement: Requirement, *, is_sealed: bool) -> Requirement:
        if requirement.kind != "code" or requirement.rule is None:
            return requirement
        if is_sealed and requirement.grade == "opaque":
            return structs.replace(requirement, rule=CONTAINED)
        requirement = structs.replace(requirement, is_containable=is_sealed and requirement.grade == "run")
        earlier = []
        if requirement.rule and requirement.definition:
            earlier = self._grants.rules(requirement.rule)
        if earlier:
            why = f"Its {'manifest' if requirement.pins_manifest else 'script'} has changed since you approved it."
            return structs.replace(requirement, why=why, approved=earlier[-1].script)
        return requirement

    def _confine(self, profile: SandboxProfile, writes: Sequence[str]) -> None:
        locations, store = self._locations, self._grants.store
        scopes = {*store.targets("write"), *self._grants.ledger_writes()}
        plain = [path for path in writes if within(path, locations.root)]
        if TREE in scopes:
            profile.scope = (locations.root,)
        else:
            profile.scope = (*sorted(map(locations.absolute, scopes)), *plain)
        # A call that names a withheld path runs only once a person has allowed it.
        withheld = store.withheld - {locations.shown(path).lower() for path in plain}
        profile.withheld = tuple(locations.absolute(path) for path in withheld if not store.for_path("write", path))
        profile.opened = (*(locations.absolute(gate.partition(" ")[2]) for gate in self._opened), *plain)


def _with_manifest(requirement: Requirement, segment: Segment) -> Requirement:
    """With the network or with no sandbox, a manifest that is code is pinned as a script is."""
    if requirement.rule and segment.manifest:
        pinned = segment.manifest
        if requirement.definition:
            pinned = structs.replace(requirement.definition.joined(pinned), script_digest=requirement.definition.digest)
        rule = structs.replace(requirement.rule, script=pinned.digest)
        requirement = structs.replace(requirement, rule=rule, definition=pinned, pins_manifest=True)
    if requirement.rule and segment.manifest_writer:
        rule = Rule("exact", segment.manifest_writer, script=requirement.rule.script)
        why = "It runs a manifest that the same command writes."
        requirement = structs.replace(requirement, grade="opaque", why=why, rule=rule)
    return requirement


def _first(why_held: Callable[[Requirement], str], requirement: Requirement, segment: Segment) -> str:
    """Why the need is held, by its own rule or by a wider one."""
    if (
        (reason := why_held(requirement))
        or requirement.kind != "code"
        or requirement.rule is None
        or not (segment.wider or segment.spelled)
    ):
        return reason
    if requirement.rule.target == segment.manifest_writer:
        return ""
    rules = [structs.replace(requirement.rule, target=shape) for shape in segment.wider]
    if segment.spelled:
        rules += [structs.replace(requirement.rule, kind="exact", target=segment.spelled)]
    return next(filter(None, (why_held(structs.replace(requirement, rule=rule)) for rule in rules)), "")


def _is_scratch_log(path: str, locations: Locations) -> bool:
    return path.endswith(".log") and is_ignored(path, locations.root, locations.home)
