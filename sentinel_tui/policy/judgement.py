"""One call's way to a verdict: what it needs, how far the sandbox opens, and what is held already."""

import os
import re
from collections.abc import Callable, Collection, Iterator, Sequence

from msgspec import Struct, structs

from sentinel_tui.policy.capabilities import TREE
from sentinel_tui.policy.deny_rules import denies
from sentinel_tui.policy.grants import Holdings
from sentinel_tui.policy.history_secrets import HistorySecrets
from sentinel_tui.policy.ledger import Contents
from sentinel_tui.policy.path_rules import CHANGES, OFF_LIMITS, PathRules
from sentinel_tui.policy.rules import CONTAINED, Rule, RuleKind
from sentinel_tui.policy.sandbox_access import BESIDE, PORT, Room, open_for, opening_rule, runs_code
from sentinel_tui.policy.verdicts import Need, Refusal, Verdict
from sentinel_tui.repo.gitignore import is_ignored
from sentinel_tui.repo.lazy_re import lazy
from sentinel_tui.repo.paths import Places, within
from sentinel_tui.shell.programs import Catalogue
from sentinel_tui.shell.types import SEVERITY, Grade, Segment, Touch, stricter

_INSTRUCTIONS = lazy(r"(^|/)((AGENTS?|CLAUDE|GEMINI|SKILL)(\.\w+)?\.md|\.cursorrules)$|/skills/", re.IGNORECASE)


class Setting(Struct, frozen=True):
    """What is the same for every call of a session."""

    places: Places
    catalogue: Catalogue
    names_own_state: re.Pattern[str]
    host_ports: Callable[[], Collection[int]]
    history: HistorySecrets


class Judgement:
    def __init__(
        self,
        setting: Setting,
        ledgers: Sequence[Contents],
        holdings: Holdings,
        opened: Sequence[str],
        *,
        is_orchestrator: bool,
    ) -> None:
        self._setting = setting
        self._places = setting.places
        self._paths = PathRules(setting.places)
        self._ledgers = ledgers
        self._holdings = holdings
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
            wanted = {need: segment for segment in segments for need in self._needs(segment)}
        except Refusal as refusal:
            return Verdict("refuse", grade, str(refusal), shapes, writes=writes)
        wanted.update(self._setting.history.needs(segments))
        room, is_sealed = self._open_room(segments, wanted) if can_contain else (None, False)
        needs, held = [], []
        destroying = {(each.span, each.shape) for each in segments if each.grade == "destroy"}
        for need, segment in wanted.items():
            if need.kind == "code" and (segment.span, segment.shape) in destroying:
                continue  # It is asked about as a destroy, for which no rule is stored.
            if need.kind == "code" and (room is None or room.network):
                need = _with_manifest(need, segment)
            if need.kind == "found" and room and need.path not in room.revealed:
                room.hidden.add(need.path)
                held.append("The sandbox hides the secrets in its way.")
                continue
            if need.kind == "named" and room and not room.writes_git and within(need.path, self._places.root):
                held.append("The sandbox keeps that file read-only.")
                continue
            grade = stricter(grade, need.grade)
            if reason := _first(self._why_held, need, segment):
                held.append(reason)
            elif room and is_sealed and (reason := _first(self._holdings.why_held_inside, need, segment)):
                held.append(reason)
                room.is_strict = True
            else:
                needs.append(self._as_asked(need, is_sealed=is_sealed))
        if room and confines and any(runs_code(each) or each.grade == "reach" for each in segments):
            self._confine(room, writes)
        needs.sort(key=lambda need: -SEVERITY[need.grade])
        plain = "It only reads." if grade == "look" else "It only edits files, which a checkpoint can take back."
        plain = plain if segments else "It touches nothing by itself."
        return Verdict(
            "ask" if needs else "allow",
            grade,
            needs[0].why if needs else " ".join(dict.fromkeys(held)) or plain,
            shapes,
            tuple(dict.fromkeys(needs)),
            tuple(dict.fromkeys(segment.lasting for segment in segments if segment.lasting)),
            room,
            writes,
            tuple(need for need in wanted if need.kind == "code"),
            secrets=self._granted_secrets(wanted, room),
        )

    def overreach(self, touch: Touch) -> list[Need]:
        """What a change that has already happened would have needed."""
        segment = Segment((0, 0), "edit", "", "", (touch,))
        try:
            return [need for need in self._needs(segment) if not self._why_held(need)]
        except Refusal as refusal:
            # An orchestrator's scope is no reason to overlook a gate.
            needs = [] if not self._is_orchestrator else self._paths.needs(touch, segment)
            return [
                *(need for need in needs if not self._why_held(need)),
                Need("edit", f"It changed {self._places.shown(touch.path)}. {refusal}", path=touch.path),
            ]

    def _needs(self, segment: Segment) -> Iterator[Need]:
        if segment.off_limits or (segment.grade == "opaque" and self._setting.names_own_state.search(segment.shape)):
            raise Refusal(OFF_LIMITS)
        for ledger in self._ledgers:
            program = segment.words[0] if segment.words else ""
            for denial in ledger.denials_for(program, segment.shape) if ledger.denied else ():
                if denies(denial, segment, self._places, self._paths.walks):
                    raise Refusal(f"A deny rule forbids {denial.describe()}. Do not try it another way.")
            if ledger.problem:
                yield Need(segment.grade, "The ledger is broken, and a deny rule in it may cover this.", segment.span)
        for touch in dict.fromkeys(segment.touches):
            yield from self._paths.needs(touch, segment)
            if touch.access not in ("list", "variable") and within(touch.path, self._places.root):
                yield from self._scope_needs(touch, segment)
        if segment.grade == "destroy":
            yield Need("destroy", segment.why, segment.span, definition=segment.definition)
        elif SEVERITY[segment.grade] >= SEVERITY["run"]:
            definition = segment.definition
            kind: RuleKind = "exact" if segment.grade == "opaque" else "shape"
            rule = Rule(kind, segment.shape, script=definition.digest if definition else "")
            yield Need(segment.grade, segment.why, segment.span, rule, "code", definition=definition)

    def _scope_needs(self, touch: Touch, segment: Segment) -> Iterator[Need]:
        store = self._holdings.store
        if touch.access not in CHANGES and not self._is_orchestrator and store.for_path("read", TREE):
            return
        shown = self._places.shown(touch.path)
        if touch.access not in CHANGES:
            if self._is_orchestrator and _INSTRUCTIONS.search(f"/{shown}"):
                raise Refusal("A team's orchestrator is not given the repository's instruction files. Its team is.")
            # A revision, or a folder's names, is no file's content.
            has_content = touch.access == "search" or os.path.isfile(touch.path)
            if not store.for_path("read", shown) and has_content:
                why = f"{shown} is outside what this agent may read."
                yield Need("look", why, segment.span, kind="scope", path=touch.path, access=touch.access)
        elif not store.for_path("write", shown):
            if self._is_orchestrator:
                raise Refusal("A team's orchestrator only reads. Delegate the change to a patcher, and name the file.")
            if _is_scratch_log(touch.path, self._places) and (store.targets("write") or store.targets("exec")):
                return
            # An empty folder is no change, for whoever may write at all.
            if touch.access == "mkdir" and (store.targets("write") or self._holdings.ledger_writes()):
                return
            is_withheld = shown.lower() in store.withheld
            why = (
                f"Another agent was refused a write to {shown}, so it is not passed on."
                if is_withheld
                else f"{shown} is outside what this agent may write."
            )
            yield Need("edit", why, segment.span, Rule("write", shown), "scope", path=touch.path, access=touch.access)

    def _granted_secrets(self, wanted: dict[Need, Segment], room: Room | None) -> tuple[str, ...]:
        granted = {need.path for need in wanted if need.rule and need.rule.kind == "secret"}
        for segment in wanted.values():
            for rule in self._holdings.openings(segment):
                if rule.kind == "secret":
                    granted.add(rule.target if rule.target.startswith("$") else self._places.absolute(rule.target))
        return tuple(sorted(granted - room.hidden if room else granted))

    def _why_held(self, need: Need) -> str:
        if need.gate:
            return "Its gate is open for this session." if need.gate in self._opened else ""
        return self._holdings.why_held(need)

    def _open_room(self, segments: Sequence[Segment], wanted: dict[Need, Segment]) -> tuple[Room | None, bool]:
        """The room, and whether every wall stands. Adds a need for code that would ride on another's opening."""
        opening = open_for(
            segments, self._setting.catalogue, self._holdings.openings, self._places.absolute, self._setting.host_ports
        )
        room, openers = opening.room, opening.openers
        for need, segment in wanted.items():
            if need.kind == "protected" or (need.kind == "outside" and need.access in CHANGES):
                room = None
            elif need.kind == "secret":
                if room:
                    room.revealed.add(need.path)
            else:
                continue
            openers.append(segment)
        for segment, port in opening.ungranted_ports:
            why = f"It reaches port {port}, which a program outside the sandbox serves."
            wanted[Need("reach", why, segment.span, opening_rule(f"{PORT}{port}", segment), "opening")] = segment
        git = self._setting.catalogue.sandbox.git
        for segment in filter(runs_code, segments) if openers else ():
            is_own = any(each.span == segment.span and each.shape == segment.shape for each in openers)
            if not is_own and segment.words and not git.match(" ".join(segment.words)):
                why = "Another part of the command is let past the sandbox, and this part would be too."
                wanted[Need("run", why, segment.span, opening_rule(BESIDE, segment), "opening")] = segment
        return room, bool(room and not openers and not room.writes_git)

    def _as_asked(self, need: Need, *, is_sealed: bool) -> Need:
        if need.kind != "code" or need.rule is None:
            return need
        if is_sealed and need.grade == "opaque":
            return structs.replace(need, rule=CONTAINED)
        need = structs.replace(need, is_containable=is_sealed and need.grade == "run")
        earlier = self._holdings.rules(need.rule) if need.rule and need.definition else []
        if earlier:
            why = f"Its {'manifest' if need.pins_manifest else 'script'} has changed since you approved it."
            return structs.replace(need, why=why, approved=earlier[-1].script)
        return need

    def _confine(self, room: Room, writes: Sequence[str]) -> None:
        places, store = self._places, self._holdings.store
        scopes = {*store.targets("write"), *self._holdings.ledger_writes()}
        plain = [path for path in writes if within(path, places.root)]
        room.scope = (places.root,) if TREE in scopes else (*sorted(map(places.absolute, scopes)), *plain)
        # A call that names a withheld path runs only once a person has allowed it.
        withheld = store.withheld - {places.shown(path).lower() for path in plain}
        room.withheld = tuple(places.absolute(path) for path in withheld if not store.for_path("write", path))
        room.opened = (*(places.absolute(gate.partition(" ")[2]) for gate in self._opened), *plain)


def _with_manifest(need: Need, segment: Segment) -> Need:
    """With the network or with no sandbox, a manifest that is code is pinned as a script is."""
    if need.rule and segment.manifest:
        pinned = segment.manifest
        if need.definition:
            pinned = structs.replace(need.definition.joined(pinned), script_digest=need.definition.digest)
        rule = structs.replace(need.rule, script=pinned.digest)
        need = structs.replace(need, rule=rule, definition=pinned, pins_manifest=True)
    if need.rule and segment.manifest_writer:
        rule = Rule("exact", segment.manifest_writer, script=need.rule.script)
        why = "It runs a manifest that the same command writes."
        need = structs.replace(need, grade="opaque", why=why, rule=rule)
    return need


def _first(why_held: Callable[[Need], str], need: Need, segment: Segment) -> str:
    """Why the need is held, by its own rule or by a wider one."""
    if (reason := why_held(need)) or need.kind != "code" or need.rule is None or not (segment.wider or segment.spelled):
        return reason
    if need.rule.target == segment.manifest_writer:
        return ""
    rules = [structs.replace(need.rule, target=shape) for shape in segment.wider]
    rules += [structs.replace(need.rule, kind="exact", target=segment.spelled)] if segment.spelled else []
    return next(filter(None, (why_held(structs.replace(need, rule=rule)) for rule in rules)), "")


def _is_scratch_log(path: str, places: Places) -> bool:
    return path.endswith(".log") and is_ignored(path, places.root, places.home)
