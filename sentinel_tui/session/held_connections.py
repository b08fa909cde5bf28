"""Settles what a running command waits for: a connection that the proxy holds, or its first install."""

import asyncio
from collections.abc import Callable
from functools import partial

from msgspec import Struct, field

from sentinel_tui.cards.answers import REJECTIONS, approval_in_words, grant_of
from sentinel_tui.cards.connection import held_card
from sentinel_tui.journal.bus import EventBus
from sentinel_tui.journal.cards import Card
from sentinel_tui.policy import outcomes
from sentinel_tui.policy.calls import MCP_SERVER
from sentinel_tui.policy.connections import holder_for, installer_of
from sentinel_tui.policy.context import Context
from sentinel_tui.policy.hosts import holder_of
from sentinel_tui.policy.reading import Reading
from sentinel_tui.policy.verdicts import Requirement, Verdict
from sentinel_tui.sandbox.lineage import MAX_REMEMBERED, Origin
from sentinel_tui.sandbox.network.connection import (
    Connection,
    ConnectionAnswer,
    host_target,
)
from sentinel_tui.session.approver import Approver
from sentinel_tui.session.decisions import connection_summary, record_held
from sentinel_tui.session.minting import Minter
from sentinel_tui.session.pending_cards import WITHDRAWN
from sentinel_tui.session.step import Step
from sentinel_tui.session.worker import Worker
from sentinel_tui.workspace.rules.approvals import ApprovalStore

MAX_NOTES = 5
_Judge = Callable[[Context], Verdict]


class _Question(Struct, frozen=True):
    """What some of a command's processes wait for."""

    holder: str
    target: str = ""
    """`HOST:PORT`, or '' for an install."""


class _Command(Struct):
    """What has been asked and answered for one command."""

    step: Step
    reading: Reading
    accepted: set[Requirement]
    is_running: bool = True
    one_card: asyncio.Lock = field(default_factory=asyncio.Lock)
    asking: dict[_Question, asyncio.Task[Verdict]] = {}
    refusals: dict[object, Verdict] = {}
    """By each rule, gate or host that the person said no to."""
    journalled: set[tuple[_Question, bool]] = set()
    passes: set[str] = set()
    has_parked: bool = False


class HeldConnections:
    """Shows one card at a time for each command. A card outlasts a client that gives up and tries again."""

    def __init__(
        self, *, approvals: ApprovalStore, bus: EventBus, worker: Worker, approver: Approver, minter: Minter
    ) -> None:
        self._approvals = approvals
        self._monitor = approvals.monitor
        self._bus = bus
        self._worker = worker
        self._approver = approver
        self._minter = minter
        self._commands: dict[str, _Command] = {}

    def begin(self, step: Step, reading: Reading) -> None:
        self._commands[step.mark] = _Command(step, reading, accepted=set(step.verdict.requirements))
        ended = [
            mark
            for mark, command in self._commands.items()
            if not command.is_running and command.step.call.tool != MCP_SERVER
        ]
        for mark in ended[:-MAX_REMEMBERED]:
            del self._commands[mark]

    def end(self, step: Step) -> None:
        """Withdraws its cards. A program that it names keeps its answers in the background, and other code does not."""
        command = self._commands.get(step.mark)
        if command is None:
            return
        for question, task in command.asking.items():
            task.cancel()
            self._tell(command, question, "The command ended before the user had answered.")
        command.is_running = False
        # A command that met another question must run again, and then needs these answers again.
        if not command.has_parked:
            for question_id in command.passes:
                self._approver.use_pass(question_id)

    async def decide(self, connection: Connection) -> ConnectionAnswer:
        command = self._commands.get(connection.mark)
        if command is None:
            return ConnectionAnswer(is_allowed=False, reason="Its command ended too long ago.")
        question = _Question(holder_for(connection), host_target(connection.host, connection.port))
        judge = partial(self._monitor.decide_connection, command.reading, command.step.verdict, connection)
        verdict = await self._settle(command, question, judge)
        if not verdict.is_allowed:
            return ConnectionAnswer(is_allowed=False, reason=verdict.reason)
        addresses = await self._worker.run(self._monitor.local_addresses, command.reading, connection)
        return ConnectionAnswer(is_allowed=True, local_addresses=addresses)

    async def may_install(self, origin: Origin) -> bool:
        """Whether a process may write a dependency folder."""
        command = self._commands[origin.mark]
        program = installer_of(origin, command.step.verdict.profile)
        if program is None:
            return False
        question = _Question(holder_of(program.shape, program.words))
        verdict = await self._settle(command, question, partial(self._monitor.decide_install, command.reading, program))
        return verdict.is_allowed

    async def _settle(self, command: _Command, question: _Question, judge: _Judge) -> Verdict:
        task = command.asking.get(question)
        if task is None or task.cancelled():
            task = command.asking[question] = asyncio.create_task(self._answer(command, question, judge))
            task.add_done_callback(lambda _: command.asking.pop(question, None))
        if command.is_running:
            return await asyncio.shield(task)
        return await task

    async def _answer(self, command: _Command, question: _Question, judge: _Judge) -> Verdict:
        verdict = await self._judge(command, judge)
        if verdict.outcome == "ask":
            command.step.open_cards += 1
            try:
                async with command.one_card:
                    verdict = await self._ask(command, question, judge)
            finally:
                command.step.open_cards -= 1
        elif verdict.awaits_answer:
            await self._park(command, question, verdict)
        elif verdict.is_allowed and verdict.parked:
            command.passes.add(verdict.parked)
            command.accepted.update(verdict.requirements)
        await self._journal(command, question, verdict)
        return verdict

    async def _judge(self, command: _Command, judge: _Judge) -> Verdict:
        context = Context(
            can_ask=self._approver.can_answer_now,
            accepted=frozenset(command.accepted),
            inbox=self._approver.earlier_answers(command.step.call.principal),
        )
        return await self._worker.run(judge, context)

    async def _ask(self, command: _Command, question: _Question, judge: _Judge) -> Verdict:
        """Judges anew first, since the answer to the card before may cover this too."""
        call = command.step.call
        while (verdict := await self._judge(command, judge)).outcome == "ask":
            requirements = verdict.requirements
            subjects = [each.rule or each.gate for each in requirements] + [question.target or question]
            for subject in subjects:
                if subject in command.refusals:
                    return command.refusals[subject]
            is_stale = partial(self._has_changed, command, judge, verdict)
            card = self._card(command, question, verdict)
            answer = await self._approver.ask(card, is_stale=is_stale)
            if answer.value in REJECTIONS:
                refusal = outcomes.rejected_while_running(verdict, answer.text)
                command.refusals.update(dict.fromkeys(subjects, refusal))
                return refusal
            if answer is not WITHDRAWN:
                grant = grant_of(card, answer.value)
                command.accepted.update(requirements)
                remembered = await self._minter.grant(call.principal, requirements, grant, call.summary)
                approval = approval_in_words(requirements, grant, is_stored=bool(remembered))
                verdict = await self._judge(command, judge)
                if verdict.is_allowed:
                    return outcomes.approved(verdict, f"{approval} {requirements[0].why}", remembered)
        return verdict

    async def _has_changed(self, command: _Command, judge: _Judge, asked: Verdict) -> bool:
        return (await self._judge(command, judge)).requirements != asked.requirements

    async def _park(self, command: _Command, question: _Question, verdict: Verdict) -> None:
        async def build_card() -> Card:
            return self._card(command, question, verdict)

        command.has_parked = True
        await self._approver.park_after_step(command.step.call, verdict.requirements, build_card)

    def _card(self, command: _Command, question: _Question, verdict: Verdict) -> Card:
        return held_card(command.step.call, verdict.requirements, self._approvals.offer(verdict), question.target)

    async def _journal(self, command: _Command, question: _Question, verdict: Verdict) -> None:
        """One entry for each host, however many connections go there. It is stored before any of them is made."""
        is_repeat = (question, verdict.is_allowed) in command.journalled
        is_unasked_install = verdict.is_allowed and not question.target and verdict.by == "monitor"
        if is_repeat or is_unasked_install:
            return
        tool, summary = "install", question.holder
        if question.target:
            tool, summary = "connect", connection_summary(question.target, question.holder)
        if not verdict.is_allowed:
            self._tell(command, question, verdict.told or verdict.reason)
        await record_held(self._bus, verdict, principal=command.step.call.principal, tool=tool, summary=summary)
        command.journalled.add((question, verdict.is_allowed))

    def _tell(self, command: _Command, question: _Question, reason: str) -> None:
        """The agent hears of it with the command's result, since a pipe may hide the client's own error."""
        step = command.step
        if question.target:
            step.was_refused_connection = True
            blocked = f"a connection to {question.target}"
        else:
            step.was_refused_install = True
            blocked = f"{question.holder} from writing a dependency folder"
        if len(step.notes) < MAX_NOTES:
            step.notes.append(f"Sentinel blocked {blocked}. {reason}")
