"""Whether a principal already holds what a call requires, through its store or the ledger."""

import os
from collections.abc import Sequence

from sentinel_tui.policy.capabilities import ANY_RULE, CHECK_RULES, Capability, CapabilityStore
from sentinel_tui.policy.capability_parser import activates, as_check, is_check
from sentinel_tui.policy.ledger import Contents
from sentinel_tui.policy.path_rules import CHANGES
from sentinel_tui.policy.rules import CONTAINED, Rule, RuleKind
from sentinel_tui.policy.verdicts import Requirement
from sentinel_tui.repo.lock_files import MANIFEST_OF
from sentinel_tui.repo.paths import Locations, upwards, within
from sentinel_tui.shell.keys import shape_key
from sentinel_tui.shell.programs import ProgramCatalog
from sentinel_tui.shell.types import Segment

_GIVERS = {"preflight": "Your request", "rules": "Your request", "person": "You", "command line": "The command line"}


class Grants:
    """One principal's store, and the rules of the ledgers that this store lets it use."""

    def __init__(
        self, store: CapabilityStore, ledgers: Sequence[Contents], locations: Locations, catalog: ProgramCatalog
    ) -> None:
        self.store = store
        self._ledgers = ledgers
        self._locations = locations
        self._catalog = catalog
        self._usable_rules = store.targets("ledger")

    def rules(self, wanted: Rule) -> list[Rule]:
        """The ledger's rules that say this, as far as they reach the principal."""
        shape = wanted.by
        if not shape and wanted.kind == "shape":
            shape = wanted.target
        if not self._may_use_ledger(shape):
            return []
        return [rule for ledger in self._ledgers for rule in ledger.matching(wanted)]

    def openings(self, segment: Segment) -> list[Rule]:
        shape = shape_key(segment.shape)
        if not self._may_use_ledger(shape):
            return []
        return [rule for ledger in self._ledgers for rule in ledger.granted_to(shape)]

    def why_held(self, requirement: Requirement) -> str:
        """For what holds with or without a sandbox. '' where it is not held."""
        if requirement.kind in ("outside", "scope"):
            rule = self._covering(requirement)
            if not rule:
                return ""
            return f"The ledger allows {rule.describe()}."
        if requirement.rule is None:
            return ""
        for rule in self.rules(requirement.rule):
            if _pin_holds(rule, requirement):
                return f"The ledger allows {_brief(rule.describe())}."
        capability = self._to_run(requirement)
        if capability and capability.source == "command line":
            return f"{_granted(capability)}."
        return ""

    def why_held_inside(self, requirement: Requirement) -> str:
        """For code that goes unasked only because the sandbox opens for nothing."""
        if requirement.kind != "code" or requirement.rule is None or requirement.grade not in ("run", "opaque"):
            return ""
        capability = self._to_run(requirement)
        if capability:
            return f"{_granted(capability)}, in the sandbox."
        if self.rules(requirement.rule):
            return "Its script has changed since you approved it, so it runs only in the sandbox."
        is_given = self._may_use_ledger(requirement.rule.target) and any(
            each.matching(CONTAINED) for each in self._ledgers
        )
        if not is_given:
            return ""
        return f"The ledger allows {CONTAINED.describe()}."

    def ledger_writes(self) -> list[str]:
        """The paths of the tree that the ledger lets this principal write."""
        if ANY_RULE not in self._usable_rules:
            return []
        paths = (self._locations.absolute(rule.target) for ledger in self._ledgers for rule in ledger.writes)
        return [self._locations.shown(path) for path in paths if within(path, self._locations.root)]

    def outside_reads(self) -> list[str]:
        """The absolute paths outside the tree that the ledger lets this principal read."""
        if ANY_RULE not in self._usable_rules:
            return []
        paths = (self._locations.absolute(rule.target) for ledger in self._ledgers for rule in ledger.reads)
        return [path for path in paths if not within(path, self._locations.root)]

    def lock_files(self) -> list[str]:
        """The lock files of the manifests that the principal may write, beside them or in a folder above. Absolute."""
        locations = self._locations
        found = []
        for target in (*self.store.targets("write"), *self.ledger_writes()):
            path = locations.absolute(target)
            for folder in upwards(path):
                if within(folder, locations.root):
                    found += [f"{folder}/{name}" for name in MANIFEST_OF]
        paths = [path for path in dict.fromkeys(found) if self.follows_manifest(locations.shown(path))]
        return [path for path in paths if not os.path.islink(path) and os.path.isdir(os.path.dirname(path))]

    def follows_manifest(self, shown: str) -> bool:
        """Whether this is the lock file of a manifest that the principal may write, beside it or in a package below."""
        folder, name = os.path.split(shown)
        manifest = MANIFEST_OF.get(name)
        if manifest is None or shown.lower() in self.store.withheld:
            return False
        top = self._locations.absolute(folder)
        for target in (*self.store.targets("write"), *self.ledger_writes()):
            path = self._locations.absolute(target)
            if within(path, top) and (os.path.basename(path) == manifest or os.path.isfile(f"{path}/{manifest}")):
                return True
        return False

    def _may_use_ledger(self, shape: str) -> bool:
        usable = self._usable_rules
        return (
            ANY_RULE in usable
            or shape_key(shape) in usable
            or (CHECK_RULES in usable and is_check(shape, self._catalog))
        )

    def _to_run(self, requirement: Requirement) -> Capability | None:
        if requirement.rule is None or requirement.kind != "code":
            return None
        shape = shape_key(requirement.rule.target)
        held = [each for each in self.store.capabilities if each.kind == "exec" and _runs(each, shape)]
        return max(held, key=lambda each: each.source == "command line", default=None)

    def _covering(self, requirement: Requirement) -> Rule | None:
        path, locations = requirement.path, self._locations
        if requirement.kind == "scope" and (
            requirement.access not in CHANGES or locations.shown(path).lower() in self.store.withheld
        ):
            return None
        if requirement.access == "list" and (listed := self.rules(Rule("list", locations.shown(path)))):
            return listed[0]
        kinds: tuple[RuleKind, ...] = ("write",) if requirement.access in CHANGES else ("read", "write")
        top = "/"
        if requirement.kind == "scope":
            top = locations.root
        while True:
            for rule in (Rule(kind, spelling) for kind in kinds for spelling in {path, locations.shown(path)}):
                found = self.rules(rule)
                if found:
                    return found[0]
            if path in (top, "/"):
                return None
            path = path.rpartition("/")[0] or "/"


def _pin_holds(rule: Rule, requirement: Requirement) -> bool:
    if requirement.definition is None:
        # Any hash is then of a manifest, which does not count for this call.
        return True
    if rule.script:
        return rule.script.startswith(requirement.definition.digest)
    # A rule written by hand passes any content. One from a card was given without the manifest in view.
    return not (requirement.pins_manifest and rule.added)


def _runs(capability: Capability, shape: str) -> bool:
    if capability.source == "command line":
        return capability.target == shape
    return capability.target in (shape, as_check(shape)) or activates(shape)


def _granted(capability: Capability) -> str:
    return f"{_GIVERS.get(capability.source, 'The ledger')} allowed it to {capability.describe()}"


def _brief(text: str) -> str:
    if len(text) <= 200 and "\n" not in text:
        return text
    return "this exact text"
