"""The questions that nobody was there to answer, and what their answers allow from then on."""

import secrets
from collections.abc import Awaitable, Callable, Sequence
from hashlib import sha256

from msgspec import structs

from sentinel_tui.cards.answers import covered, grant_of
from sentinel_tui.journal.cards import EXPLAIN, REJECT, Card
from sentinel_tui.journal.events import Decided, Event, Parked, ParkedGrant, Spawned, Unparked
from sentinel_tui.loop.check import TOOL
from sentinel_tui.policy.calls import Exec, ToolCall, Write
from sentinel_tui.policy.verdicts import Requirement, Verdict
from sentinel_tui.session.authorizer import REJECTIONS, Ruling, rejection
from sentinel_tui.session.services import SessionServices
from sentinel_tui.workspace.rules.approvals import ApprovalStore

MAX_WAITING = 200
MAX_TOLD = 20


class Inbox:
    def __init__(self, parts: SessionServices) -> None:
        self._parts = parts
        self._approvals = ApprovalStore(parts.workspace, parts.monitor)
        self.waiting: dict[str, Parked] = {}
        self._rejected: dict[str, Unparked] = {}
        """By question."""
        self._passes: dict[str, Parked] = {}
        """Each lets the very call that was parked run once."""
        self._roles: dict[str, str] = {}
        """Of each sub-agent. Every round has new ones, so a pass goes to any in the role of the one that asked."""
        self._told: dict[str, str] = {}
        self.blocked: set[str] = set()
        """The questions that the sandbox's blocks raised in this round."""

    def hear(self, event: Event) -> None:
        """Past events and new ones alike, so that a restart forgets no answer and reuses none."""
        if isinstance(event, Parked):
            self.waiting[event.id] = event
        elif isinstance(event, Unparked) and (parked := self.waiting.pop(event.id, None)):
            self._take(parked, event)
        elif isinstance(event, Spawned):
            self._roles[event.principal] = f"role {event.role}"
        elif isinstance(event, Decided) and event.allowed:
            self._passes.pop(event.parked, None)
            self._told.pop(event.parked, None)

    def answers(self) -> list[str]:
        """The latest, in words for the agent."""
        return list(self._told.values())[-MAX_TOLD:]

    def rejected(self) -> set[str]:
        return {answer.id for answer in self._rejected.values()}

    async def complete(self, call: ToolCall, verdict: Verdict, card: Callable[[], Awaitable[Card]]) -> Ruling:
        claim = self._claim(call, verdict.requirements)
        if used := next((name for name, each in self._passes.items() if self._lets_through(each, call, claim)), ""):
            del self._passes[used]
            return Ruling(True, f"Approved from the inbox. {verdict.reason}", "person", verdict, parked=used)
        if answer := self._rejected.get(claim.question):
            # As the monitor's refusal, it counts toward ending an attempt that keeps asking.
            return structs.replace(rejection(verdict, answer.text), by="monitor", parked=answer.id)
        if not self._parked_as(claim) and len(self.waiting) < MAX_WAITING:
            self._park(await card(), claim)
        return Ruling(False, "", parked=self._parked_as(claim))

    def park_block(self, card: Card, requirements: Sequence[Requirement]) -> None:
        wants = sorted({repr(requirement.rule) for requirement in requirements}) or card.why
        claim = ParkedGrant(self._sealed(requirements), _digest(("blocked", wants)))
        if answer := self._rejected.get(claim.question):
            self.blocked.add(answer.id)
        else:
            self._park(card, claim)
            self.blocked.update(filter(None, [self._parked_as(claim)]))

    def park_dead_end(self, call: ToolCall, denied: str) -> None:
        """No answer gets such a command past the sandbox, but the work is not done without it."""
        if call.tool != TOOL:
            why = (f"Going by its output, it was denied {denied}.", "No grant covers this. Run it yourself if need be.")
            title, choices = "The sandbox blocked this command", (REJECT, EXPLAIN)
            self.park_block(
                Card("", "blocked", call.principal, title, call.summary, choices, why=why, language="bash"), ()
            )

    def _park(self, card: Card, claim: ParkedGrant) -> None:
        if not self._parked_as(claim) and len(self.waiting) < MAX_WAITING:
            name = secrets.token_hex(3)
            self._parts.bus.emit(Parked(name, structs.replace(card, id=name), claim))

    def _parked_as(self, claim: ParkedGrant) -> str:
        return next((name for name, each in self.waiting.items() if each.claim.question == claim.question), "")

    def _lets_through(self, parked: Parked, call: ToolCall, claim: ParkedGrant) -> bool:
        asker = parked.card.principal
        if self._roles.get(asker, asker) != self._roles.get(call.principal, call.principal):
            return False
        if parked.claim.call == claim.call:
            return True
        # The answer may have met some of the call's needs for longer, so that fewer are left.
        requirements = parked.claim.requirements
        return (
            set(claim.requirements) <= set(requirements) and self._claim(call, requirements).call == parked.claim.call
        )

    def _claim(self, call: ToolCall, requirements: Sequence[Requirement]) -> ParkedGrant:
        wants = {
            repr(
                (requirement.gate or requirement.rule, requirement.path)
                if requirement.gate or requirement.rule
                else (requirement.why, call.summary)
            )
            for requirement in requirements
        }
        # A write's text differs from one try to the next, and its answer is about the path.
        # For a protected file, the text is what the person approves.
        is_about_text = any(requirement.kind == "protected" for requirement in requirements)
        effects = [each.path if isinstance(each, Write) and not is_about_text else each for each in call.effects]
        effects = [each.command.strip() if isinstance(each, Exec) else each for each in effects]
        exact = (sorted(wants), effects, call.cwd or self._parts.monitor.locations.cwd)
        return ParkedGrant(self._sealed(requirements), _digest(sorted(wants)), _digest(exact))

    def _sealed(self, requirements: Sequence[Requirement]) -> tuple[Requirement, ...]:
        """Sealed, a rule that holds a secret still matches after the journal has blanked it."""
        return tuple(
            structs.replace(requirement, rule=requirement.rule and self._approvals.sealed(requirement.rule))
            for requirement in requirements
        )

    def _take(self, parked: Parked, answer: Unparked) -> None:
        card, claim = parked.card, parked.claim
        subject = ascii(card.subject[:300])
        if answer.value in REJECTIONS:
            self._rejected[claim.question] = answer
            told = f"The user rejected {subject}. " + (f"They said: {answer.text}" if answer.text else "Leave it.")
        else:
            grant = grant_of(card, answer.value)
            self._parts.authorizer.mint(card.principal, claim.requirements, grant, is_stored=True)
            if covered(claim.requirements, grant) != list(claim.requirements):
                self._passes[parked.id] = parked
            told = f"The user has now allowed {subject}, which was refused before. Do it if it is still needed."
        self._told[parked.id] = told


def _digest(value: object) -> str:
    return sha256(ascii(value).encode()).hexdigest()[:32]
