"""After a step: asks about changes that went beyond what its principal holds, and about what the sandbox blocked."""

from collections.abc import Callable

from sentinel_tui.cards.aftercheck import (
    IN_THE_BACKGROUND,
    UNDO,
    Heading,
    Overreach,
    aftercheck_card,
    cannot_undo,
    listed,
)
from sentinel_tui.cards.answers import grant_of
from sentinel_tui.cards.blocked import denied_in_words
from sentinel_tui.checkpoints.records import Checkpoint, HistoryError
from sentinel_tui.journal.bus import EventBus
from sentinel_tui.journal.cards import ALWAYS
from sentinel_tui.policy.after_check import ChangeSet, overreach_between_steps, overreach_of_step
from sentinel_tui.policy.blocks import Block
from sentinel_tui.policy.calls import MAIN, ToolCall
from sentinel_tui.policy.monitor import Monitor
from sentinel_tui.session.approver import UNANSWERED, Approver
from sentinel_tui.session.minting import Minter
from sentinel_tui.session.pending_cards import WITHDRAWN
from sentinel_tui.session.step import Step
from sentinel_tui.session.timeline import Timeline
from sentinel_tui.session.worker import Worker


class AfterCheck:
    """Puts what the policy finds to the approver, and carries out the answer. Each check gives notes for the model."""

    def __init__(
        self,
        *,
        monitor: Monitor,
        bus: EventBus,
        worker: Worker,
        approver: Approver,
        minter: Minter,
        timeline: Timeline,
        halt: Callable[[], None],
    ) -> None:
        self._monitor = monitor
        self._bus = bus
        self._worker = worker
        self._approver = approver
        self._minter = minter
        self._timeline = timeline
        self._halt = halt

    async def check_step(self, step: Step, checkpoints: list[Checkpoint]) -> list[str]:
        made, principal = ChangeSet.of(checkpoints), step.call.principal
        requirements = await self._worker.run(
            overreach_of_step, self._monitor, principal, step.verdict, made, step.writes_beside
        )
        return await self._keep_or_undo(Overreach(principal, Heading.of_step(step.call), made, requirements))

    async def check_between_steps(self, checkpoint: Checkpoint, *, is_agents_work: bool) -> list[str]:
        """For changes that no running step answers for: the agent's own, or perhaps a background command's."""
        made = ChangeSet.of([checkpoint])
        requirements = await self._worker.run(
            lambda: overreach_between_steps(self._monitor, made, is_agents_work=is_agents_work)
        )
        heading = Heading.between_steps(checkpoint.note.label if is_agents_work else IN_THE_BACKGROUND)
        return await self._keep_or_undo(Overreach(MAIN, heading, made, requirements))

    async def check_block(self, call: ToolCall, block: Block) -> str:
        """Offers a way past what the sandbox blocked. Nothing runs again by itself."""
        blocked = f"The sandbox blocked {denied_in_words(block.denials, self._monitor.locations)}"
        openings = await self._approver.ask_about_block(call, block)
        if openings is None:
            return f"{blocked}. Do not try to get around it."
        if not openings:
            return f"{blocked}, and the user left it so. Do not try to get around it."
        await self._minter.grant(call.principal, block.requirements(openings), ALWAYS.value, call.summary)
        return f"{blocked}. The user has now allowed it, so run the command again."

    async def _keep_or_undo(self, found: Overreach) -> list[str]:
        if not found.requirements:
            return []
        locations = self._monitor.locations
        paths = found.paths(locations.root)
        card = await aftercheck_card(found, self._timeline, locations, can_remember=not self._monitor.problems())
        answer = await self._approver.ask(card)
        if answer.value == UNDO.value:
            return await self._undo(found.made, paths)
        if answer is UNANSWERED:
            self._bus.notice("error", _why_stopped(found.made, paths))
            self._halt()
        elif answer is WITHDRAWN:
            self._bus.notice(
                "warning", f"{listed(paths)} changed beyond what the agent holds. Undo can take that back."
            )
        else:
            grant = grant_of(card, answer.value)
            await self._minter.grant(found.principal, found.requirements, grant, found.heading.subject)
        return []

    async def _undo(self, made: ChangeSet, paths: list[str]) -> list[str]:
        """Takes back what it can. If anything stays changed, the turn is halted."""
        self._monitor.authority.note_refused(paths)
        unstored = made.unstored(paths)
        stored = [path for path in paths if path not in unstored]
        try:
            if stored:
                await self._timeline.take_back([each.id for each in made.checkpoints], stored)
        except HistoryError as error:
            self._bus.notice("error", f"The change was not undone. {error}")
            self._halt()
            return []
        if unstored:
            self._bus.notice("warning", cannot_undo(unstored))
            self._halt()
            return [f"The user refused the change to {listed(paths)}. Do not make it another way."]
        return [f"The user undid the change to {listed(paths)}. Do not make it another way."]


def _why_stopped(made: ChangeSet, paths: list[str]) -> str:
    doubt = "That may be your own edit"
    if made.is_shared:
        doubt += " or the work of another step"
    return (
        f"{listed(paths)} changed while a command ran, beyond what its agent holds."
        f" {doubt}, so nothing was undone, and the run has stopped."
        f" Checkpoint {made.checkpoint_with(paths[0])[:7]} holds the change."
    )
