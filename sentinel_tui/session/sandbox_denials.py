"""When the sandbox got in a command's way: says what it blocked, and offers the narrowest way past."""

from collections.abc import Callable, Sequence
from uuid import uuid4

from msgspec import structs

from sentinel_tui.journal.cards import ALWAYS, EXPLAIN, REJECT, Card, Choice, Detail
from sentinel_tui.policy.calls import ToolCall
from sentinel_tui.policy.rules import Rule
from sentinel_tui.policy.sandbox_access import NETWORK, OUTSIDE, PORT, WRITE
from sentinel_tui.policy.verdicts import Need, Verdict
from sentinel_tui.repo.classify import is_secret
from sentinel_tui.repo.paths import Places, within
from sentinel_tui.repo.protection import Protection
from sentinel_tui.sandbox.denial import Blocked
from sentinel_tui.session.authorizer import Clearance
from sentinel_tui.session.pending_cards import Desk
from sentinel_tui.shell.keys import shape_key

REACHES_ALL = "A grant reaches all code that this shape runs, including what the agent writes later."
LEAVE = Choice("n", "leave", "leave it blocked")
NARROW = Choice("a", "narrow", "grant that for good")
WIDE = Choice("u", "wide", "run it uncontained for good")


class Blocks:
    def __init__(self, places: Places, desk: Desk, clearance: Clearance, *, is_attended: bool) -> None:
        self._places = places
        self._desk = desk
        self._clearance = clearance
        self._is_attended = is_attended
        self.left: set[tuple[Rule, ...]] = set()
        """What the person left blocked in this turn, which is not offered again."""
        self.park: Callable[[Card, Sequence[Need]], None] | None = None
        """Takes the card when nobody is there, with what a yes would grant."""
        self.report: Callable[[ToolCall, str], None] | None = None
        """Likewise for a command with no shape to grant to, with what was denied."""

    async def review(self, call: ToolCall, verdict: Verdict, blocked: Sequence[Blocked]) -> str:
        """Returns a note for the model. Nothing runs again by itself."""
        if not blocked:
            return ""
        what = ", ".join(map(self._described, blocked))
        codes = [need.rule for need in verdict.code if need.rule]
        narrow = [rule for code in codes for each in blocked if (rule := self._opening(each, code))]
        wide = [Rule("opening", OUTSIDE, by=shape_key(code.target)) for code in codes]
        stays = f"The sandbox blocked {what}. Do not try to get around it."
        # A search that passes over a secret has still done its job.
        if not wide and self.report and verdict.grade != "look":
            self.report(call, what)
        if not wide or tuple(narrow or wide) in self.left:
            return stays
        offers = {choice: rules for choice, rules in ((NARROW, narrow), (WIDE, wide)) if rules}
        if not self._is_attended:
            # A parked question has one grant, so it offers the narrowest.
            offers = {structs.replace(NARROW if narrow else WIDE, value=ALWAYS.value): narrow or wide}
        card = Card(
            id=uuid4().hex,
            kind="blocked",
            principal=call.principal,
            title="The sandbox blocked this command",
            subject=call.summary,
            language="bash",
            why=(f"Going by its output, it was denied {what}.", *self._stakes(blocked), REACHES_ALL),
            remembers=tuple(
                f"{choice.key}: {rule.describe()}" for choice, rules in offers.items() for rule in (*rules, *codes)
            ),
            details=tuple(
                Detail("What the script holds", need.definition.text)
                for need in verdict.code
                if need.definition and need.definition.text
            ),
            choices=(*offers, LEAVE) if self._is_attended else (*offers, REJECT, EXPLAIN),
        )
        if not self._is_attended:
            if self.park:
                self.park(card, _needs(narrow or wide, verdict))
            return stays
        answer = await self._desk.ask(card)
        if answer.value not in ("narrow", "wide"):
            self.left.add(tuple(narrow or wide))
            return f"The sandbox blocked {what}, and the user left it so. Do not try to get around it."
        needs = _needs(narrow if answer.value == "narrow" else wide, verdict)
        self._clearance.grant(call.principal, needs, "always", call.summary)
        return f"The sandbox blocked {what}. The user has now allowed it, so run the command again."

    def _stakes(self, blocked: Sequence[Blocked]) -> list[str]:
        paths = [self._places.shown(each.target) for each in blocked if each.kind in ("git", "unsaved")]
        return [f"No checkpoint holds {path}, so undo could not bring it back." for path in paths]

    def _described(self, blocked: Blocked) -> str:
        target = self._places.shown(blocked.target) if blocked.target.startswith("/") else blocked.target
        return {
            "network": "the network",
            "port": f"port {target} of this machine",
            "secret": f"the secret {target}",
            "write": f"a write to {target}",
            "git": f"a write to {target}",
            "unsaved": f"a write to {target}",
            "other": target,
        }[blocked.kind]

    def _opening(self, blocked: Blocked, code: Rule) -> Rule | None:
        places, target, by = self._places, blocked.target, shape_key(code.target)
        if any(within(target, own) or within(own, target) for own in places.own if target.startswith("/")):
            return None
        match blocked.kind:
            case "network":
                return Rule("opening", NETWORK, by=by)
            case "port":
                return Rule("opening", f"{PORT}{target}", by=by)
            case "secret":
                return Rule("secret", target if target.startswith("$") else places.shown(target), by=by)
            case "git":
                return Rule("opening", f"{WRITE}{places.shown(target)}", by=by)
            case "write" | "unsaved" if not (
                within(places.home, target) or is_secret(target) or Protection(places).why(target)
            ):
                return Rule("opening", f"{WRITE}{places.shown(target)}", by=by)
        return None


def _needs(openings: Sequence[Rule], verdict: Verdict) -> list[Need]:
    """Past the sandbox a shape needs its own rule, tied to the script that the card showed."""
    return [*(Need("run", "", rule=rule) for rule in openings), *verdict.code]
