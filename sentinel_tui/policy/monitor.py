"""The only place that decides."""

import re
from collections.abc import Iterator, Sequence
from datetime import UTC, datetime

from msgspec import structs

from sentinel_tui.policy.calls import MAIN, Effect, Exec, Grant, Read, ToolCall, Write
from sentinel_tui.policy.denials import denies
from sentinel_tui.policy.ledger import Contents, Ledger
from sentinel_tui.policy.paths import CHANGES, OFF_LIMITS, PathRules
from sentinel_tui.policy.rules import Rule, RuleKind
from sentinel_tui.policy.sensitive import is_secret
from sentinel_tui.policy.verdicts import Need, Refusal, Verdict
from sentinel_tui.shell.draft import quoted
from sentinel_tui.shell.files import Files, resolve
from sentinel_tui.shell.places import Places, within
from sentinel_tui.shell.programs import Catalogue
from sentinel_tui.shell.reader import Reader
from sentinel_tui.shell.reading import SEVERITY, Grade, Search, Segment, stricter
from sentinel_tui.shell.syntax import TooLarge

_NO_SPAN = (0, 0)


class Monitor:
    def __init__(self, places: Places, ledgers: Sequence[Ledger], catalogue: Catalogue) -> None:
        """New rules go to the first ledger."""
        self.places = places
        self.ledgers = ledgers
        self._reader = Reader(places, catalogue, is_secret)
        self._paths = PathRules(places)
        self._writable: dict[str, tuple[str, ...]] = {}
        self._opened: set[str] = set()
        spellings = {each for folder in places.own for each in (folder, places.shown(folder).removeprefix("~"))}
        names = [*(re.escape(each) + r"(?![\w.-])" for each in spellings if "/" in each), "SENTINEL_HOME"]
        self._names_own_state = re.compile("|".join(names))

    def problems(self) -> list[str]:
        return [problem for ledger in self.ledgers if (problem := ledger.contents().problem)]

    def derive(self, principal: str, parent: str, grant: Grant | None) -> str:
        ceiling = (self.places.root, *self.places.temp) if parent == MAIN else self._writable.get(parent, ())
        wanted = [resolve(self.places.absolute(path), "/") for path in grant.write] if grant else ceiling
        held = self._writable[principal] = tuple(p for p in wanted if any(within(p, top) for top in ceiling))
        return f"You may read the tree and write {', '.join(map(self.places.shown, held)) or 'nothing'}."

    def retire(self, principal: str) -> None:
        self._writable.pop(principal, None)

    def judge(self, call: ToolCall) -> Verdict:
        """Any error on the way is a refusal."""
        try:
            return self._judge(call)
        except TooLarge as error:
            return Verdict("refuse", "opaque", f"Sentinel will not read this command: {error}. Split it up.")
        except Exception as error:
            return Verdict("refuse", "opaque", f"Sentinel could not judge this call: {type(error).__name__}: {error}")

    def segments(self, command: str) -> Sequence[Segment]:
        """How the command reads, for explaining a verdict. Raises TooLarge past a limit."""
        return self._reader.read(command, self.places.cwd)

    def open_gates(self, verdict: Verdict) -> None:
        self._opened.update(need.gate for need in verdict.needs if need.gate)

    def remember(self, principal: str, verdict: Verdict, source: str) -> list[Rule]:
        now = datetime.now(UTC).replace(microsecond=0)
        rules = [structs.replace(rule, added=now, source=source[:500]) for rule in verdict.rules]
        self.ledgers[0].add(rules)
        return rules

    def _judge(self, call: ToolCall) -> Verdict:
        cwd = resolve(call.cwd, "/") if call.cwd else self.places.cwd
        segments = [segment for effect in call.effects for segment in self._segments(effect, cwd)]
        shapes = tuple(dict.fromkeys(segment.shape for segment in segments if segment.shape))
        grade: Grade = "look"
        for segment in segments:
            grade = stricter(grade, segment.grade)
        ledgers = [ledger.contents() for ledger in self.ledgers]
        try:
            wanted = dict.fromkeys(need for segment in segments for need in self._needs(call, segment, ledgers))
        except Refusal as refusal:
            return Verdict("refuse", grade, str(refusal), shapes)
        lasting = tuple(dict.fromkeys(segment.lasting for segment in segments if segment.lasting))
        needs, held = [], []
        for need in wanted:
            grade = stricter(grade, need.grade)
            if reason := self._held(need, ledgers):
                held.append(reason)
            else:
                needs.append(self._with_history(need, ledgers))
        if needs:
            needs.sort(key=lambda need: -SEVERITY[need.grade])
            return Verdict("ask", grade, needs[0].why, shapes, tuple(needs), lasting)
        plain = "It only reads." if grade == "look" else "It only edits files, which a checkpoint can take back."
        return Verdict("allow", grade, " ".join(dict.fromkeys(held)) or plain, shapes, (), lasting)

    def _segments(self, effect: Effect, cwd: str) -> Sequence[Segment]:
        if isinstance(effect, Exec):
            return self._reader.read(effect.command, cwd)
        if isinstance(effect, Read | Write):
            path = self.places.home + effect.path[1:] if effect.path[:2] in ("~", "~/") else effect.path
            if "\0" in path:
                raise ValueError("the path holds a NUL character")
            if isinstance(effect, Write):
                touches = Files().touches(path, cwd, "delete" if effect.deletes else "write")
                return [Segment(_NO_SPAN, "edit", "", "", tuple(touches))]
            search = Search(ignored=False, include=(*filter(None, effect.only.split()),)) if effect.recursive else None
            touches = Files().touches(path, cwd, "search" if search else "read", search)
            return [Segment(_NO_SPAN, "look", "the read tool", "", tuple(touches))]
        words = (effect.name, effect.target) if effect.target else (effect.name,)
        why = f"It reaches {effect.target}." if effect.target else "It is a tool whose effects Sentinel cannot see."
        return [Segment(_NO_SPAN, "reach", "tool:" + " ".join(map(quoted, words)), why, words=words)]

    def _needs(self, call: ToolCall, segment: Segment, ledgers: list[Contents]) -> Iterator[Need]:
        if segment.off_limits or (segment.grade == "opaque" and self._names_own_state.search(segment.shape)):
            raise Refusal(OFF_LIMITS)
        for ledger in ledgers:
            for rule in ledger.denials_for(segment.words[0] if segment.words else "") if ledger.denied else ():
                if denies(rule, segment, self.places):
                    raise Refusal(f"A deny rule forbids {rule.describe()}. Do not try it another way.")
            if ledger.denials_lost:
                yield Need(segment.grade, "The ledger is broken, and a deny rule in it may cover this.", segment.span)
        for touch in segment.touches:
            yield from self._paths.needs(touch, segment)
            scope = self._writable.get(call.principal, ())
            if call.principal != MAIN and touch.access in CHANGES and not any(within(touch.path, top) for top in scope):
                why = f"{self.places.shown(touch.path)} is outside what this agent may write."
                yield Need("edit", why, segment.span)
        if segment.grade == "destroy":
            yield Need("destroy", segment.why, segment.span)
        elif SEVERITY[segment.grade] >= SEVERITY["run"]:
            definition = segment.definition
            kind: RuleKind = "exact" if segment.grade == "opaque" else "shape"
            rule = Rule(kind, segment.shape, script=definition.digest if definition else "")
            yield Need(segment.grade, segment.why, segment.span, rule, definition=definition)

    def _held(self, need: Need, ledgers: list[Contents]) -> str:
        """Why this needs no answer, or ''."""
        rule = need.rule
        if need.gate:
            return "Its gate is open for this session." if need.gate in self._opened else ""
        for ledger in ledgers:
            if need.path and (found := self._covering(need, ledger)):
                return f"The ledger allows {found.describe()}."
            for found in ledger.matching(rule) if rule and not need.path else ():
                if rule and found.script in ("", rule.script):
                    return f"The ledger allows {_brief(found.describe())}."
        return ""

    def _covering(self, need: Need, ledger: Contents) -> Rule | None:
        path, access = need.path, need.access
        if access == "list" and (listed := ledger.matching(Rule("list", self.places.shown(path)))):
            return listed[0]
        kinds: tuple[RuleKind, ...] = ("write",) if access in CHANGES else ("read", "write")
        while ledger.allowed:
            for kind in kinds:
                for spelling in {path, self.places.shown(path)}:
                    if found := ledger.matching(Rule(kind, spelling)):
                        return found[0]
            if path == "/":
                break
            path = path.rpartition("/")[0] or "/"
        return None

    def _with_history(self, need: Need, ledgers: list[Contents]) -> Need:
        earlier = [found for ledger in ledgers for found in ledger.matching(need.rule)] if need.rule else []
        if need.definition is None or not earlier:
            return need
        return structs.replace(need, why="Its script has changed since you approved it.", approved=earlier[-1].script)


def _brief(text: str) -> str:
    return text if len(text) <= 200 and "\n" not in text else "this exact text"
