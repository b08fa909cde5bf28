"""When the sandbox got in a command's way: says what it blocked, and offers the narrowest way past."""

from collections.abc import Callable, Sequence
from uuid import uuid4

from msgspec import structs

from sentinel_tui.journal.cards import ALWAYS, EXPLAIN, REJECT, Card, Choice, Detail
from sentinel_tui.policy.calls import ToolCall
from sentinel_tui.policy.rules import Rule
from sentinel_tui.policy.sandbox_access import NETWORK, OUTSIDE, PORT, WRITE
from sentinel_tui.policy.verdicts import Requirement, Verdict
from sentinel_tui.repo.classify import is_secret
from sentinel_tui.repo.paths import Locations, within
from sentinel_tui.repo.protection import Protection
from sentinel_tui.sandbox.denial import Denial
from sentinel_tui.session.authorizer import Authorizer
from sentinel_tui.session.pending_cards import PendingCards
from sentinel_tui.shell.keys import shape_key

REACHES_ALL = "A grant reaches all code that this shape runs, including what the agent writes later."
LEAVE = Choice("n", "leave", "leave it blocked")
NARROW = Choice.lasting("a", "narrow", "grant that", "ledger")
WIDE = Choice.lasting("u", "wide", "run it uncontained", "ledger")


class SandboxDenials:
    def __init__(
        self, locations: Locations, pending_cards: PendingCards, authorizer: Authorizer, *, is_attended: bool
    ) -> None:
        self._locations = locations
        self._pending_cards = pending_cards
        self._authorizer = authorizer
        self._is_attended = is_attended
        self.left: set[tuple[Rule, ...]] = set()
        """What the person left blocked in this turn, which is not offered again."""
        self.park: Callable[[Card, Sequence[Requirement]], None] | None = None
        """Takes the card when nobody is there, with what a yes would grant."""
        self.report: Callable[[ToolCall, str], None] | None = None
        """Likewise for a command with no shape to grant to, with what was denied."""

    async def review(self, call: ToolCall, verdict: Verdict, blocked: Sequence[Denial]) -> str:
        """Returns a note for the model. Nothing runs again by itself."""
        if not blocked:
            return ""
        what = ", ".join(map(self._described, blocked))
        codes = [requirement.rule for requirement in verdict.code if requirement.rule]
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
                Detail("What the script holds", requirement.definition.text)
                for requirement in verdict.code
                if requirement.definition and requirement.definition.text
            ),
            choices=(*offers, LEAVE) if self._is_attended else (*offers, REJECT, EXPLAIN),
        )
        if not self._is_attended:
            if self.park:
                self.park(card, _requirements(narrow or wide, verdict))
            return stays
        answer = await self._pending_cards.ask(card)
        if answer.value not in ("narrow", "wide"):
            self.left.add(tuple(narrow or wide))
            return f"The sandbox blocked {what}, and the user left it so. Do not try to get around it."
        requirements = _requirements(narrow if answer.value == "narrow" else wide, verdict)
        await self._authorizer.grant(call.principal, requirements, "always", call.summary)
        return f"The sandbox blocked {what}. The user has now allowed it, so run the command again."

    def _stakes(self, blocked: Sequence[Denial]) -> list[str]:
        paths = [self._locations.shown(each.target) for each in blocked if each.kind in ("git", "unsaved")]
        return [f"No checkpoint holds {path}, so undo could not bring it back." for path in paths]

    def _described(self, blocked: Denial) -> str:
        if blocked.target.startswith("/"):
            target = self._locations.shown(blocked.target)
        else:
            target = blocked.target
        return {
            "network": "the network",
            "port": f"port {target} of this machine",
            "secret": f"the secret {target}",
            "write": f"a write to {target}",
            "git": f"a write to {target}",
            "unsaved": f"a write to {target}",
            "other": target,
        }[blocked.kind]

    def _opening(self, blocked: Denial, code: Rule) -> Rule | None:
        locations, target, by = self._locations, blocked.target, shape_key(code.target)
        if any(within(target, own) or within(own, target) for own in locations.own if target.startswith("/")):
            return None
        match blocked.kind:
            case "network":
                return Rule("opening", NETWORK, by=by)
            case "port":
                return Rule("opening", f"{PORT}{target}", by=by)
            case "secret":
                return Rule("secret", target if target.startswith("$") else locations.shown(target), by=by)
            case "git":
                return Rule("opening", f"{WRITE}{locations.shown(target)}", by=by)
            case "write" | "unsaved" if not (
                within(locations.home, target) or is_secret(target) or Protection(locations).why(target)
            ):
                return Rule("opening", f"{WRITE}{locations.shown(target)}", by=by)
        return None


def _requirements(openings: Sequence[Rule], verdict: Verdict) -> list[Requirement]:
    """Past the sandbox a shape needs its own rule, tied to the script that the card showed."""
    return [*(Requirement("run", "", rule=rule) for rule in openings), *verdict.code]
