"""What the level lets a principal do without a question."""

from collections.abc import Sequence

from sentinel_tui.policy.agent_files import OWN_PLAN
from sentinel_tui.policy.calls import MAIN
from sentinel_tui.policy.contained_changes import why_contained
from sentinel_tui.policy.context import Context
from sentinel_tui.policy.new_files import may_judge_afterwards
from sentinel_tui.policy.path_rules import CHANGES
from sentinel_tui.policy.principal_view import PrincipalView
from sentinel_tui.policy.reading import Reading
from sentinel_tui.policy.removals import Removals
from sentinel_tui.policy.requirements import Wanted
from sentinel_tui.policy.sealed import SEALED, runs_sealed
from sentinel_tui.policy.verdicts import Requirement
from sentinel_tui.sandbox.profile import SandboxProfile
from sentinel_tui.shell.keys import shape_key
from sentinel_tui.shell.types import Segment


class Unasked:
    """Finds the requirements that the seal, the after-check or undo makes needless to ask about."""

    def __init__(self, view: PrincipalView) -> None:
        self._view = view
        self._locations = view.locations
        self._grants = view.grants

    def reasons(
        self,
        reading: Reading,
        wanted: Wanted,
        profile: SandboxProfile | None,
        openers: Sequence[Segment],
        context: Context,
    ) -> dict[Requirement, str]:
        """The requirements that need no question although the principal may not hold them, each with the reason."""
        reasons = {}
        for requirement, segment in wanted.items():
            reason = ""
            if requirement.kind == "outside" and self._is_own_plan(requirement, reading, context):
                reason = OWN_PLAN
            elif requirement.kind == "outside" and context.ask == "irreversible" and not self._view.is_orchestrator:
                reason = self._view.setup.agent_files.why_unasked(requirement, may_write=self._view.is_sole_agent)
            elif (
                requirement.kind == "code" and segment.shape.startswith("tool:Skill ") and self._view.is_freed(context)
            ):
                reason = self._view.setup.agent_files.why_skill_unasked(segment.words[-1])
            elif profile and requirement.kind == "protected" and self._view.is_freed(context):
                reason = why_contained(requirement, self._locations)
            elif profile and requirement.kind == "scope" and requirement.access == "write":
                if context.logs_writes and requirement.path in reading.rewritten_folders:
                    reason = "What it writes in that folder is checked afterwards."
                elif self._may_write_first(requirement, reading, context):
                    reason = "The new files that it makes are checked afterwards."
            elif profile and requirement.kind == "code" and self._view.is_freed(context):
                rules = self._grants.openings(segment)
                if not requirement.needs_approval and runs_sealed(segment, profile, openers, rules):
                    reason = SEALED
            if reason:
                reasons[requirement] = reason
        return reasons

    def judge_removals(
        self,
        segments: Sequence[Segment],
        wanted: Wanted,
        unasked: dict[Requirement, str],
        profile: SandboxProfile | None,
        context: Context,
        *,
        is_open: bool,
    ) -> tuple[str, ...]:
        """Adds to `wanted` and `unasked` by whose work the call removes. Returns the paths that it judged so."""
        removals = Removals(self._locations, self._view.paths.walks)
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

    def _is_own_plan(self, requirement: Requirement, reading: Reading, context: Context) -> bool:
        """The main agent's file tools may keep a plan at either level. A command that does so leaves the sandbox."""
        if reading.is_lone_command:
            may_keep_plan = context.ask == "irreversible" and self._view.is_sole_agent and requirement.access in CHANGES
        else:
            may_keep_plan = reading.call.principal == MAIN
        return may_keep_plan and self._view.setup.agent_files.is_own_plan(requirement.path)

    def _may_write_first(self, requirement: Requirement, reading: Reading, context: Context) -> bool:
        """A command that only edits gets no after-check, so it is asked about first, as the file tools are."""
        if reading.grade in ("look", "edit") or not (context.logs_writes and self._view.is_freed(context)):
            return False
        if self._view.why_held(requirement) or not self._view.is_ordinary_file(requirement.path):
            return False
        root = self._locations.root
        return may_judge_afterwards(requirement.path, root, context.waiting_files, can_ask=context.can_ask)

    def _is_local(self, segment: Segment) -> bool:
        """False where a rule lets it reach some host unasked, or its program is known to act beyond the tree."""
        program = self._view.setup.catalog.get(segment.words[0]) if segment.words else None
        if program and program.grade in ("reach", "opaque"):
            return False
        rules = (rule for ledger in self._view.ledgers for rule in ledger.hosts if rule.action == "allow")
        return not any(rule.sealed or rule.by in ("", shape_key(segment.shape)) for rule in rules)
