"""The only place that decides."""

import os
from collections.abc import Iterator, Sequence
from datetime import UTC, datetime

from msgspec import structs

from sentinel_tui.policy.calls import MAIN, Effect, Exec, Grant, Read, ToolCall, Write
from sentinel_tui.policy.gates import gate_on
from sentinel_tui.policy.ledger import Ledger
from sentinel_tui.policy.rules import Rule
from sentinel_tui.policy.sensitive import is_protected, is_secret
from sentinel_tui.policy.verdicts import Need, Verdict
from sentinel_tui.shell.places import Places, within
from sentinel_tui.shell.reader import read_command
from sentinel_tui.shell.reading import SEVERITY, Segment, Touch


class _Refused(Exception):
    pass


class Monitor:
    def __init__(self, places: Places, ledgers: Sequence[Ledger]) -> None:
        self.places = places
        self.ledgers = ledgers
        self._writable: dict[str, tuple[str, ...]] = {MAIN: (places.root, *places.temp)}
        self._opened: set[str] = set()

    def problems(self) -> list[str]:
        return [problem for ledger in self.ledgers if (problem := ledger.contents().problem)]

    def derive(self, principal: str, parent: str, grant: Grant | None) -> str:
        ceiling = self._writable.get(parent, ())
        wanted = [self.places.resolved(path, self.places.root) for path in grant.write] if grant else ceiling
        held = self._writable[principal] = tuple(p for p in wanted if any(within(p, top) for top in ceiling))
        return f"You may read the tree and write {', '.join(map(self.places.shown, held)) or 'nothing'}."

    def retire(self, principal: str) -> None:
        self._writable.pop(principal, None)

    def judge(self, call: ToolCall) -> Verdict:
        cwd = os.path.realpath(call.cwd or self.places.cwd)
        segments = [segment for effect in call.effects for segment in self._segments(effect, cwd)]
        shapes = tuple(segment.shape for segment in segments if segment.shape)
        grade = max((segment.grade for segment in segments), key=SEVERITY.__getitem__, default="look")
        try:
            needs = tuple(need for segment in segments for need in self._needs(call.principal, segment))
        except _Refused as refusal:
            return Verdict("refuse", grade, str(refusal), shapes)
        if needs:
            return Verdict("ask", grade, needs[0].why, shapes, needs)
        reason = {"look": "It only reads.", "edit": "It writes inside the tree."}.get(grade, "The ledger allows it.")
        return Verdict("allow", grade, reason, shapes)

    def open_gates(self, verdict: Verdict) -> None:
        self._opened.update(need.gate for need in verdict.needs if need.gate)

    def remember(self, principal: str, verdict: Verdict, source: str) -> list[Rule]:
        now = datetime.now(UTC).replace(microsecond=0)
        rules = [structs.replace(need.rule, added=now, source=source) for need in verdict.needs if need.rule]
        self.ledgers[0].add(rules)
        return rules

    def _segments(self, effect: Effect, cwd: str) -> Sequence[Segment]:
        if isinstance(effect, Exec):
            return read_command(effect.command, self.places, cwd)
        if isinstance(effect, Read):
            touch = Touch(self.places.resolved(effect.path, cwd), "search" if effect.recursive else "read")
            return [Segment((0, 0), "look", "", "", (touch,))]
        if isinstance(effect, Write):
            return [Segment((0, 0), "edit", "", "", (Touch(self.places.resolved(effect.path, cwd), "write"),))]
        return [Segment((0, 0), "reach", f"{effect.name} {effect.target}".strip(), "It is a tool not yet approved.")]

    def _needs(self, principal: str, segment: Segment) -> Iterator[Need]:
        for touch in segment.touches:
            yield from self._path_needs(principal, touch)
        if segment.grade == "destroy":
            yield Need("destroy", segment.why)
        elif segment.grade not in ("look", "edit"):
            yield from self._unless_held(Need(segment.grade, segment.why, rule=Rule("shape", segment.shape)))

    def _path_needs(self, principal: str, touch: Touch) -> Iterator[Need]:
        places, path = self.places, touch.path
        shown = places.shown(path)
        if any(within(path, folder) for folder in places.own):
            raise _Refused("Sentinel's own state is off limits to agents. Carry on without it.")
        if touch.access != "write":
            if is_secret(path) or (touch.access == "search" and os.path.isdir(path)):
                yield Need("reach", f"{shown} may hold secrets.")
            elif not any(within(path, folder) for folder in (places.root, *places.temp)):
                yield from self._unless_held(Need("reach", f"{shown} is outside the tree.", rule=Rule("read", shown)))
        elif is_protected(path) or is_secret(path):
            yield Need("reach", f"{shown} sets what other programs do.")
        elif not any(within(path, folder) for folder in self._writable.get(principal, ())):
            yield Need("reach", f"{shown} is outside what this agent may write.")
        elif (kind := gate_on(shown)) and shown not in self._opened:
            yield Need("edit", f"{shown} is {kind}.", gate=shown)

    def _unless_held(self, need: Need) -> Iterator[Need]:
        if not need.rule or not any(
            (need.rule.kind, need.rule.target) in each.contents().allowed for each in self.ledgers
        ):
            yield need
