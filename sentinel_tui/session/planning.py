"""A session's plan mode: turning it on and off, and putting plans to the person. The monitor enforces it."""

import asyncio
import os
import re
from collections.abc import Callable, Coroutine
from typing import Any, cast

from sentinel_tui.agents.controls import Plans
from sentinel_tui.agents.protocol import Agent, AgentError, PlanAnswer
from sentinel_tui.agents.system_prompt import GO_AHEAD
from sentinel_tui.cards.plan import APPROVE, APPROVE_WITH_PATHS, APPROVE_WITH_TREE, MAX_PATHS, plan_card
from sentinel_tui.errors import SessionError
from sentinel_tui.journal.bus import EventBus
from sentinel_tui.journal.events import Called, Event, PlanModeSet, PlanProposed, Prompted, Said, TurnEnded
from sentinel_tui.policy.agent_files import OWN_PLAN
from sentinel_tui.policy.calls import MAIN
from sentinel_tui.policy.capabilities import TREE, Capability
from sentinel_tui.policy.monitor import Monitor
from sentinel_tui.session.approver import UNANSWERED, Approver
from sentinel_tui.session.minting import Minter
from sentinel_tui.session.notes import Notes
from sentinel_tui.session.pending_cards import WITHDRAWN
from sentinel_tui.session.turn import Turn

ON_NOTE = (
    "The user has turned plan mode on. Read and search, but change nothing and run no code: such calls are refused."
    " End with your plan in Markdown, naming each file that you would change. The user will approve it or answer."
)
OFF_NOTE = "Plan mode is off now, so you may make changes."
NOT_APPROVED = "The user has not approved the plan. Stop here, and wait for their message."
WROTE_INSTEAD = "The user has not approved the plan, and has sent a message instead."
NOBODY_TO_APPROVE = "Nobody is here to approve the plan. Stop here."


class Planning:
    """Keeps the monitor, the journal and the agent in step about whether the session is planning."""

    def __init__(
        self,
        *,
        monitor: Monitor,
        bus: EventBus,
        approver: Approver,
        minter: Minter,
        notes: Notes,
        has_own_mode: bool,
        current_agent: Callable[[], Agent | None],
        current_turn: Callable[[], Turn],
        review_cards: Callable[[], None],
        spawn: Callable[[Coroutine[Any, Any, None]], asyncio.Task[None]],
        send: Callable[[str, str], None],
    ) -> None:
        """`has_own_mode` says that the agent has the control `plan`. `send` takes a prompt and its typed part."""
        self._monitor = monitor
        self._bus = bus
        self._approver = approver
        self._minter = minter
        self._notes = notes
        self._has_own_mode = has_own_mode
        self._current_agent = current_agent
        self._current_turn = current_turn
        self._review_cards = review_cards
        self._spawn = spawn
        self._send = send
        self._told: Agent | None = None
        """The agent whose own plan mode is on. That of one started since is off."""
        self._is_led_by_agent = False
        self._telling = asyncio.Lock()
        self._last_reply = ""
        self._review: asyncio.Task[None] | None = None
        bus.listeners.append(self._hear)

    @property
    def is_on(self) -> bool:
        return self._monitor.authority.is_planning

    def recall(self) -> None:
        """A resumed session goes on planning if it was, in the same plan file."""
        modes = [event.is_on for event in self._bus.events(only=PlanModeSet) if isinstance(event, PlanModeSet)]
        if not modes:
            return
        self._monitor.authority.is_planning = modes[-1]
        for decision in self._bus.journal.decisions(self._bus.session):
            if decision.reason == OWN_PLAN:
                self._monitor.agent_files.recall_own_plan(decision.summary)

    def set(self, *, is_on: bool) -> None:
        """It holds from the next call on, in the turn that runs too. An open card that it settles is withdrawn."""
        if is_on == self.is_on:
            return
        self._switch(is_on=is_on)
        self.withdraw_card()
        if self._has_own_mode:
            self._spawn(self._tell_agent())

    def follow(self, *, is_on: bool) -> None:
        """The person chose the mode in the agent's own screen, which tells the model and takes the plan."""
        self._is_led_by_agent = True
        if is_on != self.is_on:
            self._switch(is_on=is_on)

    async def before_prompt(self) -> None:
        if self._has_own_mode:
            await self._tell_agent()
        elif self.is_on:
            # With each prompt, since the conversation may have been compacted or cleared.
            self._note(ON_NOTE)

    async def propose(self, markdown: str) -> PlanAnswer:
        """For a plan that the agent hands over with a tool of its own."""
        self._bus.emit(PlanProposed(markdown))
        answer = await self._ask(markdown)
        if answer.approved:
            self._told = None  # The agent leaves its own mode by itself.
        return answer

    def withdraw_card(self) -> bool:
        """Takes away the card that follows a turn. False if there is none."""
        review, self._review = self._review, None
        return review is not None and review.cancel()

    def _switch(self, *, is_on: bool) -> None:
        self._monitor.authority.is_planning = is_on
        self._bus.emit(PlanModeSet(is_on))
        self._review_cards()
        if not self._has_own_mode:
            self._note(ON_NOTE if is_on else OFF_NOTE)

    async def _tell_agent(self) -> None:
        async with self._telling:
            agent, is_on = self._current_agent(), self.is_on
            if agent is None or is_on == (self._told is agent):
                return
            try:
                await cast(Plans, agent).set_planning(is_on)
            except AgentError as error:
                self._bus.notice("warning", f"The agent was not told of the change of mode. {error}")
            else:
                self._told = agent if is_on else None

    def _note(self, note: str) -> None:
        self._notes.discard((ON_NOTE, OFF_NOTE))
        if not self._is_led_by_agent:
            self._notes.add([note])

    def _hear(self, event: Event) -> None:
        match event:
            case Prompted():
                self._last_reply = ""
                self.withdraw_card()
            case Said(thinking=False) if event.principal == MAIN:
                self._last_reply = event.text
            case Called() if event.principal == MAIN:
                self._last_reply = ""
            case TurnEnded(ending="done") if self.is_on and not self._has_own_mode and _may_be_plan(self._last_reply):
                # A session that is closing would wait for this card for ever.
                if not (self._current_turn().is_stopping or self._is_led_by_agent):
                    self._review = self._spawn(self._review_reply(self._last_reply))

    async def _review_reply(self, reply: str) -> None:
        """An agent with no tool for plans gives its plan as its last reply. The answer starts the next turn."""
        try:
            answer = await self._ask(reply)
        except SessionError as error:
            self._bus.show_error(error)
            return
        self._review = None
        if answer.approved:
            self._send(GO_AHEAD, "")
        elif not answer.stops:
            self._send(answer.feedback, "")

    async def _ask(self, markdown: str) -> PlanAnswer:
        await self._minter.wait_for_preflight()
        named = await asyncio.to_thread(self._not_yet_editable, markdown)
        may_edit_tree = TREE in self._monitor.authority.ceiling.targets("write")
        card = plan_card(markdown, [self._shown(each.target) for each in named], may_edit_tree=may_edit_tree)
        answer = await self._approver.ask(card)
        if answer is UNANSWERED:
            # An agent that planned of its own accord may go on: that grants it nothing.
            return PlanAnswer(approved=not self.is_on, feedback=NOBODY_TO_APPROVE, stops=self.is_on)
        if answer is WITHDRAWN:
            return PlanAnswer(approved=False, feedback=WROTE_INSTEAD, stops=True)
        if answer.value == APPROVE_WITH_PATHS.value:
            await self._minter.mint(named)
        elif answer.value == APPROVE_WITH_TREE.value:
            await self._minter.mint([Capability("write", TREE, "person")])
        elif answer.value != APPROVE.value:
            return PlanAnswer(approved=False, feedback=answer.text or NOT_APPROVED, stops=not answer.text)
        if self.is_on:
            self._switch(is_on=False)
        return PlanAnswer(approved=True)

    def _not_yet_editable(self, markdown: str) -> list[Capability]:
        ceiling = self._monitor.authority.ceiling
        named = self._minter.writes_named_in(markdown)
        return [each for each in named if not ceiling.for_path("write", each.target)][:MAX_PATHS]

    def _shown(self, path: str) -> str:
        if os.path.isdir(self._monitor.locations.absolute(path)):
            return f"{path}/"
        return path


def _may_be_plan(reply: str) -> bool:
    """False for a reply that only asks: it ends in a question, and has no heading and no listed step."""
    lines = [line.strip() for line in reply.strip().splitlines()]
    if not lines:
        return False
    has_steps = any(re.match(r"(#+|[-*]|\d+[.)]) ", line) and not line.endswith("?") for line in lines)
    return has_steps or not lines[-1].endswith("?")
