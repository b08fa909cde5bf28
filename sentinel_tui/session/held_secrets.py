"""Settles a running command's open of a hidden `.env` file."""

import asyncio
import time
from collections.abc import Callable, Iterable

from sentinel_tui.cards.answers import REJECTIONS, approval_in_words, grant_of
from sentinel_tui.cards.held_secret import held_secret_card
from sentinel_tui.journal.bus import EventBus
from sentinel_tui.journal.cards import Card
from sentinel_tui.policy import outcomes
from sentinel_tui.policy.context import Context
from sentinel_tui.policy.verdicts import Requirement, Verdict
from sentinel_tui.sandbox.env_covers import EnvCover
from sentinel_tui.session.approver import Approver
from sentinel_tui.session.decisions import record_held
from sentinel_tui.session.minting import Minter
from sentinel_tui.session.model_redaction import ModelRedaction
from sentinel_tui.session.pending_cards import WITHDRAWN
from sentinel_tui.session.step import Step
from sentinel_tui.session.worker import Worker
from sentinel_tui.workspace.rules.approvals import ApprovalStore

POLL_SECONDS = 0.02
JOB_POLL_SECONDS = 0.1
START_UP_SECONDS = 3
"""How long a job in the background gets to open a file, as a server does when it starts."""
_UNANSWERED = "The command ended before the user had answered."


class HeldSecrets:
    """One answer settles all of a command's opens of one file. Its values stay blanked in the output."""

    def __init__(
        self,
        *,
        approvals: ApprovalStore,
        bus: EventBus,
        worker: Worker,
        approver: Approver,
        minter: Minter,
        redaction: ModelRedaction,
    ) -> None:
        self._approvals = approvals
        self._monitor = approvals.monitor
        self._bus = bus
        self._worker = worker
        self._approver = approver
        self._minter = minter
        self._redaction = redaction
        self._watching: dict[str, list[asyncio.Task[None]]] = {}

    def begin(self, step: Step) -> None:
        if step.sandboxed and step.sandboxed.env_covers:
            covers = step.sandboxed.env_covers
            self._watching[step.mark] = [asyncio.create_task(self._watch(step, cover)) for cover in covers]

    async def wait_for_job(self, step: Step, has_job: Callable[[], bool]) -> None:
        """Gives a job that the command leaves running a short while to open its hidden files. Then waits for cards."""
        tasks = self._watching.get(step.mark)
        if not tasks:
            return
        deadline = time.monotonic() + START_UP_SECONDS
        while await asyncio.to_thread(has_job):
            is_unopened = not all(task.done() for task in tasks)
            if not step.open_cards and not (is_unopened and time.monotonic() < deadline):
                return
            await asyncio.sleep(JOB_POLL_SECONDS)
            if step.open_cards:
                deadline = time.monotonic() + START_UP_SECONDS

    async def end(self, step: Step) -> None:
        """Withdraws the step's cards."""
        tasks = self._watching.pop(step.mark, [])
        for task in tasks:
            task.cancel()
        await asyncio.gather(*tasks, return_exceptions=True)

    async def _watch(self, step: Step, cover: EnvCover) -> None:
        await _until_held(cover)
        step.settled_secrets.add(cover.path)
        # Other processes may open it while the card waits.
        holding = asyncio.create_task(_keep_holding(cover))
        shown = self._monitor.locations.shown(cover.path)
        why_not = _UNANSWERED
        try:
            verdict = await self._settle(step, cover.path)
            await record_held(self._bus, verdict, principal=step.call.principal, tool="open", summary=shown)
            why_not = verdict.told or verdict.reason
            if verdict.is_allowed:
                await self._worker.run(self._redaction.learn, [cover.path])
                await asyncio.to_thread(cover.reveal)
                why_not = ""
        except Exception as error:
            why_not = f"It could not be handed over: {error}"
        finally:
            holding.cancel()
            if why_not:
                step.notes.append(f"Sentinel hid {shown}, so the command's open of it failed. {why_not}")
            await asyncio.shield(asyncio.to_thread(cover.refuse))

    async def _judge(self, step: Step, path: str, accepted: Iterable[Requirement] = ()) -> Verdict:
        context = Context(
            can_ask=self._approver.can_answer_now,
            accepted=frozenset(accepted),
            inbox=self._approver.earlier_answers(step.call.principal),
        )
        return await self._worker.run(self._monitor.decide_secret, step.call, step.verdict, path, context)

    async def _settle(self, step: Step, path: str) -> Verdict:
        call = step.call
        verdict = await self._judge(step, path)

        async def build_card() -> Card:
            return held_secret_card(call, verdict.requirements, self._approvals.offer(verdict))

        if verdict.outcome == "ask":
            return await self._ask(step, path, verdict, await build_card())
        if verdict.awaits_answer:
            await self._approver.park_after_step(call, verdict.requirements, build_card)
        elif verdict.is_allowed and verdict.parked:
            self._approver.use_pass(verdict.parked)
        return verdict

    async def _ask(self, step: Step, path: str, verdict: Verdict, card: Card) -> Verdict:
        step.open_cards += 1
        try:
            answer = await self._approver.ask(card)
        finally:
            step.open_cards -= 1
        if answer is WITHDRAWN:
            return outcomes.INTERRUPTED
        if answer.value in REJECTIONS:
            return outcomes.rejected_while_running(verdict, answer.text)
        grant = grant_of(card, answer.value)
        remembered = await self._minter.grant(step.call.principal, verdict.requirements, grant, step.call.summary)
        approval = approval_in_words(verdict.requirements, grant, is_stored=bool(remembered))
        answered = await self._judge(step, path, verdict.requirements)
        if not answered.is_allowed:
            return answered
        return outcomes.approved(answered, f"{approval} {verdict.reason}", remembered)


async def _until_held(cover: EnvCover) -> None:
    while True:
        await asyncio.sleep(POLL_SECONDS)
        if cover.is_opened() and await asyncio.to_thread(cover.hold):
            return


async def _keep_holding(cover: EnvCover) -> None:
    while True:
        await _until_held(cover)
