"""What a call and each of its segments require."""

import os
import re
from collections.abc import Iterator, Sequence

from msgspec import structs

from sentinel_tui.policy.calls import Write
from sentinel_tui.policy.capabilities import TREE
from sentinel_tui.policy.context import Context
from sentinel_tui.policy.deny_rules import denies, only_searches_over, reads_git_objects
from sentinel_tui.policy.ecosystems import ecosystem_of_manifest
from sentinel_tui.policy.path_rules import CHANGES, PathRules
from sentinel_tui.policy.principal_view import PrincipalView
from sentinel_tui.policy.reading import Reading
from sentinel_tui.policy.rules import Rule, RuleKind
from sentinel_tui.policy.sandbox_access import runs_code
from sentinel_tui.policy.sealed import may_hide
from sentinel_tui.policy.verdicts import OffLimits, Refusal, Requirement
from sentinel_tui.policy.worktrees import is_contained
from sentinel_tui.repo.gitignore import is_ignored
from sentinel_tui.repo.lazy_re import lazy
from sentinel_tui.repo.paths import Locations, within
from sentinel_tui.shell.types import SEVERITY, Segment, Touch

_INSTRUCTIONS = lazy(r"(^|/)((AGENTS?|CLAUDE|GEMINI|SKILL)(\.\w+)?\.md|\.cursorrules)$|/skills/", re.IGNORECASE)

Wanted = dict[Requirement, Segment]
"""Each requirement of a call, with the segment that has it."""


class Requirements:
    """Lists requirements whether or not the principal holds them. Raises Refusal where no answer could allow one."""

    def __init__(self, view: PrincipalView) -> None:
        self._view = view
        self._locations = view.locations
        self._grants = view.grants
        self._paths_by_tree = {top: PathRules(view.tree_of(top)) for top in view.worktrees.tops}

    def of_call(self, segments: Sequence[Segment], context: Context) -> Wanted:
        wanted = {requirement: segment for segment in segments for requirement in self.of_segment(segment)}
        wanted.update(self._hidden_restrictions(segments, context))
        return wanted

    def of_segment(self, segment: Segment) -> Iterator[Requirement]:
        if segment.off_limits or (segment.grade == "opaque" and self._view.setup.names_own_state.search(segment.shape)):
            raise OffLimits
        for ledger in self._view.ledgers:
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
            if touch.access == "mkdir" and is_contained(segment, self._view.worktrees):
                continue
            tree = self._view.tree_of(touch.path)
            yield from self._paths_by_tree.get(tree.root, self._view.paths).requirements(touch, segment)
            if touch.access not in ("list", "variable") and within(touch.path, tree.root):
                yield from self._scope_requirements(touch, segment, tree)
        if segment.grade == "destroy":
            yield Requirement("destroy", segment.why, segment.span, definition=segment.definition)
        elif SEVERITY[segment.grade] >= SEVERITY["run"]:
            definition = segment.definition
            kind: RuleKind = "exact" if segment.grade == "opaque" else "shape"
            rule = Rule(kind, segment.shape, script=definition.digest if definition else "")
            yield Requirement(segment.grade, segment.why, segment.span, rule, "code", definition=definition)

    def of_losses(self, at_risk: Sequence[str]) -> Iterator[Requirement]:
        """Changing what no checkpoint holds is asked about once in a session, as a gate is."""
        for each in at_risk:
            gate = f"lose {each}"
            if gate not in self._view.open_gates:
                why = f"No checkpoint holds {each}, so undo could not bring it back."
                yield Requirement("edit", why, kind="loss", gate=gate)

    def of_edited_manifests(
        self, reading: Reading, unmet: Sequence[Requirement], context: Context
    ) -> list[Requirement]:
        """An edit that is asked about anyway names the packages that it adds, so that the next build asks nothing."""
        asked = {each.path for each in unmet if each.kind == "scope"}
        texts = dict(context.manifest_texts)
        for effect in reading.call.effects:
            if isinstance(effect, Write) and effect.after is not None:
                texts[os.path.realpath(os.path.join(reading.cwd, effect.path))] = effect.after
        requirements = []
        for path, text in texts.items():
            ecosystem = ecosystem_of_manifest(os.path.basename(path))
            if ecosystem and path in asked:
                names = self._view.setup.network.dependencies.declared_in_text(ecosystem, path, text)
                requirements += self._view.hosts.for_dependencies(ecosystem, names, os.path.dirname(path))
        return requirements

    def _restrictions(self, rules: Sequence[Rule], segment: Segment) -> Iterator[Requirement]:
        for rule in rules:
            if not denies(rule, segment, self._locations, self._view.paths.walks):
                continue
            if only_searches_over(rule, segment, self._locations):
                yield Requirement(segment.grade, _why_restricted(rule), segment.span, rule, "searched")
            elif rule.action == "deny":
                raise Refusal(_why_restricted(rule), "Do not try it another way.")
            else:
                yield Requirement(segment.grade, _why_restricted(rule), segment.span, kind="asked")

    def settle_searches(self, wanted: Wanted, *, is_contained: bool) -> None:
        """A search may pass over restricted files where the sandbox hides them. It does not in an agent's worktree."""
        for requirement in [each for each in wanted if each.kind == "searched"]:
            segment = wanted.pop(requirement)
            if is_contained and not self._view.worktrees.tops and not reads_git_objects(segment):
                continue
            if requirement.rule and requirement.rule.action == "deny":
                raise Refusal(requirement.why, "This would open such a file. Name the other files or folders instead.")
            wanted[structs.replace(requirement, rule=None, kind="asked")] = segment

    def _hidden_restrictions(self, segments: Sequence[Segment], context: Context) -> Wanted:
        """Code that runs unasked must not be a way around a deny rule or an ask rule."""
        rules = [rule for ledger in self._view.ledgers for group in ledger.restrictions.values() for rule in group]
        if not self._view.is_freed(context):
            rules = [rule for rule in rules if rule.action == "ask"]
        found = {}
        for segment in filter(runs_code, segments):
            for rule in rules:
                if may_hide(segment, rule):
                    why = f"Its code may run what your {rule.action} rule covers: {rule.describe()}."
                    found[Requirement(segment.grade, why, segment.span, kind="asked")] = segment
        return found

    def _scope_requirements(self, touch: Touch, segment: Segment, tree: Locations) -> Iterator[Requirement]:
        store = self._grants.store
        if touch.access not in CHANGES and not self._view.is_orchestrator and store.for_path("read", TREE):
            return
        shown = tree.shown(touch.path)
        if touch.access not in CHANGES:
            if self._view.is_orchestrator and _INSTRUCTIONS.search(f"/{shown}"):
                raise Refusal("A team's orchestrator is not given the repository's instruction files. Its team is.")
            # A revision, or a folder's names, is no file's content.
            has_content = touch.access == "search" or os.path.isfile(touch.path)
            if not store.for_path("read", shown) and has_content:
                why = f"{shown} is outside what this agent may read."
                yield Requirement("look", why, segment.span, kind="scope", path=touch.path, access=touch.access)
        elif not store.for_path("write", shown):
            if self._view.is_orchestrator:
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


def _why_restricted(rule: Rule) -> str:
    if rule.action == "deny":
        return f"A deny rule{rule.place} forbids {rule.describe()}."
    return f"An ask rule{rule.place} covers {rule.describe()}."


def _is_scratch_log(path: str, locations: Locations) -> bool:
    return path.endswith(".log") and is_ignored(path, locations.root, locations.home)
