"""Holds the questions that nobody was there to answer, and the answers that they get later."""

import os
import secrets
from collections.abc import Awaitable, Callable, Sequence

from msgspec import structs

from sentinel_tui.cards.aftercheck import TAKEN_BACK
from sentinel_tui.cards.answers import REJECTIONS, SESSION, covered, grant_of
from sentinel_tui.clipping import start_of
from sentinel_tui.journal.bus import EventBus
from sentinel_tui.journal.cards import ONCE, Card, Choice
from sentinel_tui.journal.events import Decided, Event, Parked, ParkedGrant, Spawned, Unparked
from sentinel_tui.policy.calls import ToolCall
from sentinel_tui.policy.hosts import FETCHES, MANAGERS
from sentinel_tui.policy.inbox_answers import (
    InboxAnswers,
    Pass,
    Rejection,
    block_digest,
    call_digest,
    differ_only_in_names,
    question_digest,
)
from sentinel_tui.policy.verdicts import Requirement
from sentinel_tui.session.minting import Minter
from sentinel_tui.workspace.rules.approvals import ApprovalStore

MAX_WAITING = 200
MAX_TOLD = MAX_WAITING
MAX_QUOTED = 300
ALLOW_FOR_THE_LOOP = Choice.lasting(ONCE.key, ONCE.value, "allow", "session")


class Inbox:
    """Its state is folded from events, which the loop hands to `hear`. The monitor decides what an answer allows."""

    def __init__(
        self,
        bus: EventBus,
        approvals: ApprovalStore,
        minter: Minter,
        *,
        takes_questions: bool,
        check: str | None = None,
    ) -> None:
        """Only a loop's inbox takes questions, since only a loop can be answered later. `check` is its command."""
        self._check = check
        self._bus = bus
        self._approvals = approvals
        self._minter = minter
        self._takes_questions = takes_questions
        self._rejections: dict[str, Rejection] = {}
        """By the question's digest."""
        self._passes: dict[str, Parked] = {}
        """Each lets the very call that was parked run once."""
        self._lasting: set[str] = set()
        """The passes that are never used up."""
        self._rejected: list[Parked] = []
        self._roles: dict[str, str] = {}
        """Of each sub-agent. Every round has new ones, so a pass goes to any in the role of the one that asked."""
        self._told: dict[str, str] = {}
        self.waiting: dict[str, Parked] = {}
        self.blocked: set[str] = set()
        """The questions that the sandbox's blocks and the after-check raised in this round."""

    def hear(self, event: Event) -> None:
        """Takes past events and new ones alike, so that a restart forgets no answer and reuses none."""
        if isinstance(event, Parked):
            self.waiting[event.id] = event
        elif isinstance(event, Unparked) and event.id in self.waiting:
            self._take_answer(self.waiting.pop(event.id), event)
        elif isinstance(event, Spawned):
            self._roles[event.principal] = f"role {event.role}"
        elif isinstance(event, Decided) and event.allowed:
            self.use_pass(event.parked)

    def answers_in_words(self) -> list[str]:
        """The latest answers, for the agent."""
        return list(self._told.values())[-MAX_TOLD:]

    def rejected(self) -> set[str]:
        return {rejection.id for rejection in self._rejections.values()}

    def answers_for(self, principal: str) -> InboxAnswers:
        role = self._roles.get(principal, principal)
        passes = [
            Pass(parked.id, parked.claim.call, parked.claim.requirements, lasts=parked.id in self._lasting)
            for parked in self._passes.values()
            if self._roles.get(parked.card.principal, parked.card.principal) == role
        ]
        return InboxAnswers(tuple(passes), tuple(self._rejections.values()))

    def use_pass(self, question: str) -> None:
        if question not in self._lasting:
            self._passes.pop(question, None)
            self._told.pop(question, None)

    async def park_call(
        self,
        call: ToolCall,
        requirements: Sequence[Requirement],
        build_card: Callable[[], Awaitable[Card]],
        *,
        has_run: bool = False,
    ) -> str:
        """Gives the id of the question, which may have been waiting already, or '' if the inbox cannot take it."""
        grant = ParkedGrant(
            requirements=self._sealed(requirements),
            question=question_digest(call, requirements),
            call=call_digest(call, requirements, self._approvals.monitor.locations.cwd),
            is_recurring=all(
                _recurs(each, has_run=has_run, is_check=call.summary == self._check) for each in requirements
            ),
        )
        if self._would_take(grant):
            self._park(await build_card(), grant)
        return self._id_of(grant)

    async def park_after_step(
        self, call: ToolCall, requirements: Sequence[Requirement], build_card: Callable[[], Awaitable[Card]]
    ) -> None:
        """A question that was rejected is not asked again."""
        rejection = self._rejections.get(question_digest(call, requirements))
        if rejection:
            question = rejection.id
        else:
            question = self._asked_by_other_names(call, requirements)
        if not question:
            question = await self.park_call(call, requirements, build_card, has_run=True)
        if question:
            self.blocked.add(question)

    def _asked_by_other_names(self, call: ToolCall, requirements: Sequence[Requirement]) -> str:
        """The waiting or rejected question of an earlier run of the same generator, or ''."""
        locations = self._approvals.monitor.locations
        if any(os.path.lexists(each.path) for each in requirements):
            return ""
        for parked in (*self.waiting.values(), *self._rejected):
            earlier = parked.claim.requirements
            is_same_call = parked.claim.call == call_digest(call, earlier, locations.cwd)
            if is_same_call and differ_only_in_names(requirements, earlier, locations):
                return parked.id
        return ""

    def park_block(self, card: Card, requirements: Sequence[Requirement]) -> None:
        grant = ParkedGrant(self._sealed(requirements), question=block_digest(requirements, card.why))
        if grant.question in self._rejections:
            self.blocked.add(self._rejections[grant.question].id)
            return
        self._park(card, grant)
        question = self._id_of(grant)
        if question:
            self.blocked.add(question)

    def _would_take(self, grant: ParkedGrant) -> bool:
        return self._takes_questions and len(self.waiting) < MAX_WAITING and not self._id_of(grant)

    def _park(self, card: Card, grant: ParkedGrant) -> None:
        if self._would_take(grant):
            question = secrets.token_hex(3)
            if grant.is_recurring:
                choices = [ALLOW_FOR_THE_LOOP if each == ONCE else each for each in card.choices]
                card = structs.replace(card, choices=tuple(choices))
            self._bus.emit(Parked(question, structs.replace(card, id=question), grant))

    def _id_of(self, grant: ParkedGrant) -> str:
        return next((each.id for each in self.waiting.values() if each.claim.question == grant.question), "")

    def _sealed(self, requirements: Sequence[Requirement]) -> tuple[Requirement, ...]:
        """Sealed, a rule that holds a secret still matches after the journal has blanked it."""
        return tuple(
            structs.replace(each, rule=each.rule and self._approvals.sealed(each.rule)) for each in requirements
        )

    def _take_answer(self, parked: Parked, answer: Unparked) -> None:
        card, requirements = parked.card, parked.claim.requirements
        subject = ascii(start_of(card.subject, MAX_QUOTED))
        question = f"The question was: {start_of(' '.join(card.why), MAX_QUOTED)!a}."
        if answer.value in REJECTIONS:
            self._rejections[parked.claim.question] = Rejection(parked.id, parked.claim.question, answer.text)
            self._rejected.append(parked)
            advice = f"They said: {answer.text}" if answer.text else "Leave it."
            self._told[parked.id] = f"The user rejected {subject}. {question} {advice}"
            return
        grant = grant_of(card, answer.value)
        self._minter.grant_journalled(card.principal, requirements, grant)
        if grant == SESSION and parked.claim.is_recurring:
            self._lasting.add(parked.id)
        # A generator may give its file another name the next time.
        is_new_gate = any(each.kind == "gate" for each in requirements) and TAKEN_BACK in card.why
        if is_new_gate or covered(requirements, grant) != list(requirements):
            self._passes[parked.id] = parked
        self._told[parked.id] = (
            f"The user has now allowed {subject}, which was refused before. {question}"
            " Do it now, in just the same way, with whatever depended on it, unless that is done already."
        )


def _recurs(requirement: Requirement, *, has_run: bool, is_check: bool) -> bool:
    """Whether each build or test run needs it: the registries, a hidden file, or the check's host."""
    rule = requirement.rule
    if rule is None or requirement.kind not in ("host", "opening"):
        return False
    if rule.by in (MANAGERS, FETCHES):
        return True
    return has_run and (is_check or requirement.kind == "opening")
