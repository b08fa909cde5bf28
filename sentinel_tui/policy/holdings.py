"""Which of a call's requirements are met already, and how the others are put on a card."""

from collections.abc import Callable

from msgspec import Struct, structs

from sentinel_tui.policy.principal_view import PrincipalView
from sentinel_tui.policy.reading import Reading
from sentinel_tui.policy.requirements import Wanted
from sentinel_tui.policy.rules import CONTAINED, Rule
from sentinel_tui.policy.verdicts import Requirement
from sentinel_tui.repo.paths import within
from sentinel_tui.sandbox.profile import SandboxProfile
from sentinel_tui.shell.types import Grade, Segment, stricter


class Sorted(Struct):
    """A call's requirements, sorted into those that are met and those that a person must be asked about."""

    grade: Grade
    why_met: list[str] = []
    unmet: list[Requirement] = []


class Holdings:
    """Compares requirements with the principal's rules and grants, and with what the sandbox does."""

    def __init__(self, view: PrincipalView) -> None:
        self._view = view
        self._locations = view.locations
        self._grants = view.grants

    def sort(
        self,
        reading: Reading,
        wanted: Wanted,
        profile: SandboxProfile | None,
        unasked: dict[Requirement, str],
        *,
        is_closed: bool,
    ) -> Sorted:
        """Also notes in the profile what the sandbox must do for a requirement to count as met."""
        found = Sorted(reading.grade)
        asked = (segment for each, segment in wanted.items() if each.grade == "destroy" and each not in unasked)
        destroying = {(each.span, each.shape) for each in asked if each.grade == "destroy"}
        for requirement, segment in wanted.items():
            if requirement.kind == "code" and (segment.span, segment.shape) in destroying:
                continue  # It is asked about as a destroy, for which no rule is stored.
            if requirement in unasked:
                found.why_met.append(unasked[requirement])
                continue
            if requirement.kind == "code" and (profile is None or profile.network):
                requirement = with_manifest(requirement, segment)
            if profile and (reason := self._why_sandbox_meets(requirement, profile)):
                found.why_met.append(reason)
                continue
            found.grade = stricter(found.grade, requirement.grade)
            reason = held_by_any_rule(self._view.why_held, requirement, segment)
            if not reason and profile and is_closed:
                reason = held_by_any_rule(self._grants.why_held_inside, requirement, segment)
                profile.is_strict |= bool(reason)
            if reason:
                found.why_met.append(reason)
            else:
                found.unmet.append(self._as_asked(requirement, is_closed=is_closed))
        return found

    def granted_secrets(self, wanted: Wanted, profile: SandboxProfile | None) -> tuple[str, ...]:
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

    def _why_sandbox_meets(self, requirement: Requirement, profile: SandboxProfile) -> str:
        if requirement.kind == "found" and requirement.path not in profile.revealed:
            profile.hidden.add(requirement.path)
            return "The sandbox hides the secrets in its way."
        if (
            requirement.kind == "named"
            and not profile.writes_git
            and within(requirement.path, self._view.tree_of(requirement.path).root)
        ):
            return "The sandbox keeps that file read-only."
        return ""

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


def pin_manifest(requirement: Requirement, segment: Segment) -> Requirement:
    """Ties the requirement's rule to the manifest's text as well as to the script's."""
    if not (requirement.rule and segment.manifest):
        return requirement
    pinned = segment.manifest
    if requirement.definition:
        pinned = structs.replace(requirement.definition.joined(pinned), script_digest=requirement.definition.digest)
    rule = structs.replace(requirement.rule, script=pinned.digest)
    return structs.replace(requirement, rule=rule, definition=pinned, pins_manifest=True)


def with_manifest(requirement: Requirement, segment: Segment) -> Requirement:
    """With the network or with no sandbox, a manifest that is code counts as a script does."""
    requirement = pin_manifest(requirement, segment)
    if requirement.rule and segment.manifest_writer:
        rule = Rule("exact", segment.manifest_writer, script=requirement.rule.script)
        why = "It runs a manifest that the same command writes."
        requirement = structs.replace(requirement, grade="opaque", why=why, rule=rule)
    return requirement


def held_by_any_rule(why_held: Callable[[Requirement], str], requirement: Requirement, segment: Segment) -> str:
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
