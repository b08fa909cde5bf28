"""After a step: asks about changes that went beyond what its principal holds, and about what the sandbox blocked."""

import asyncio
from collections.abc import Callable, Iterable

from msgspec import structs

from sentinel_tui.cards.aftercheck import (
    IN_THE_BACKGROUND,
    UNDO,
    Heading,
    Overreach,
    aftercheck_card,
    as_taken_back,
    cannot_undo,
    listed,
)
from sentinel_tui.cards.answers import SESSION, grant_of
from sentinel_tui.cards.blocked import denied_in_words
from sentinel_tui.checkpoints.records import Checkpoint, HistoryError
from sentinel_tui.journal.bus import EventBus
from sentinel_tui.journal.cards import ALWAYS, EXPLAIN, Card
from sentinel_tui.policy.after_check import ChangeSet, overreach_between_steps, overreach_of_step, without_scope
from sentinel_tui.policy.blocks import Block
from sentinel_tui.policy.calls import MAIN, ToolCall
from sentinel_tui.policy.git_check import check_git
from sentinel_tui.policy.levels import AskLevel
from sentinel_tui.policy.monitor import Monitor
from sentinel_tui.policy.new_files import NewFiles
from sentinel_tui.policy.verdicts import Requirement, Verdict
from sentinel_tui.session.approver import UNANSWERED, Approver
from sentinel_tui.session.decisions import record_pass_used
from sentinel_tui.session.minting import Minter
from sentinel_tui.session.pending_cards import WITHDRAWN
from sentinel_tui.session.step import Step
from sentinel_tui.session.timeline import Timeline
from sentinel_tui.session.worker import Worker
from sentinel_tui.shell.types import Touch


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
        level: Callable[[], AskLevel],
        halt: Callable[[], None],
        tell_agent: Callable[[list[str]], None],
    ) -> None:
        self._monitor = monitor
        self._bus = bus
        self._worker = worker
        self._approver = approver
        self._minter = minter
        self._timeline = timeline
        self._level = level
        self._halt = halt
        self._tell_agent = tell_agent
        self.new_files = NewFiles(monitor.locations)
        self._asking_about_new_files = asyncio.Lock()

    async def check_step(
        self, step: Step, checkpoints: list[Checkpoint], *, is_trusted: bool, is_in_turn: bool
    ) -> list[str]:
        """With `is_trusted`, the step is not held to a Write scope. `is_in_turn` says that a turn's end will follow."""
        made, principal = ChangeSet.of(checkpoints), step.call.principal
        if made.edits_ignore_rules:
            made = await self._worker.run(made.without_builds_ignore_files, self._monitor.locations.root)
        requirements = await self._worker.run(
            overreach_of_step, self._monitor, principal, step.verdict, made, step.writes_beside
        )
        if is_trusted:
            requirements = without_scope(requirements)
        ran_git = bool(step.verdict.profile and step.verdict.profile.writes_git)
        is_indivisible = made.is_traced and (ran_git or made.changes_git)
        found = Overreach(principal, Heading.of_step(step.call), made, requirements, is_indivisible)
        if step.verdict.profile and step.verdict.profile.is_sealed and not is_trusted:
            found = await self._with_git(found, step.verdict)
        if found.requirements and step.verdict.defers_new_files and made.is_traced and not made.edits_ignore_rules:
            found = await self._defer_new_files(found, can_wait=is_in_turn and self._approver.can_answer_now)
        self.new_files.note(checkpoints)
        return await self._keep_or_undo(await self._with_recorded_new_files(found), step.call)

    async def check_new_files(self) -> None:
        """Asks the question that has waited, about the new files that still stand. With no answer, they go."""
        if not self.new_files.paths:
            return
        async with self._asking_about_new_files:
            due = await self._worker.run(self.new_files.due)
            requirements = await self._to_write(due)
            if requirements:
                made = ChangeSet.of(self.new_files.checkpoints_with({each.path for each in requirements}))
                found = Overreach(MAIN, Heading.of_new_files(), made, requirements)
                call = ToolCall(
                    id=made.checkpoints[-1].id, principal=MAIN, tool="", summary=found.heading.subject, effects=()
                )
                self._tell_agent(await self._keep_or_undo(found, call, needs_answer=True))
            self.new_files.forget(due)

    def recall_new_files(self, checkpoints: Iterable[Checkpoint]) -> None:
        """For a resumed session, with the checkpoints of the turns that never ended."""

        def lacks_only_scope(path: str) -> bool:
            return {each.kind for each in self._monitor.overreach(MAIN, [Touch(path, "write")])} == {"scope"}

        self.new_files.recall([each for each in checkpoints if ChangeSet.of([each]).is_traced], lacks_only_scope)

    async def _defer_new_files(self, found: Overreach, *, can_wait: bool) -> Overreach:
        can_wait = can_wait and not found.made.changes_git
        rest = await self._worker.run(
            lambda: self.new_files.defer(found.requirements, found.made.changes, can_wait=can_wait)
        )
        return structs.replace(found, requirements=rest)

    async def _with_recorded_new_files(self, found: Overreach) -> Overreach:
        """A waiting file that has gone into git can wait no longer, even if it has left the tree."""
        recorded = self.new_files.paths.intersection(found.recorded)
        if not recorded:
            return found
        requirements = await self._to_write(sorted(recorded))
        return structs.replace(
            found,
            requirements=list(dict.fromkeys([*found.requirements, *requirements])),
            is_indivisible=found.is_indivisible or bool(requirements),
        )

    async def _to_write(self, paths: Iterable[str]) -> list[Requirement]:
        return await self._worker.run(self._monitor.overreach, MAIN, [Touch(path, "write") for path in paths])

    async def check_between_steps(self, checkpoint: Checkpoint, *, is_agents_work: bool) -> list[str]:
        """For changes that no running step answers for: the agent's own, or perhaps a background command's."""
        made = ChangeSet.of([checkpoint])
        requirements = await self._worker.run(
            lambda: overreach_between_steps(self._monitor, made, is_agents_work=is_agents_work)
        )
        heading = Heading.between_steps(checkpoint.note.label if is_agents_work else IN_THE_BACKGROUND)
        is_own = is_agents_work and made.is_traced
        if not is_own:
            return await self._keep_or_undo(Overreach(MAIN, heading, made, requirements), None)
        label = checkpoint.note.label
        found = Overreach(MAIN, Heading.of_background(label), made, requirements, made.changes_git)
        if self._level() == "irreversible":
            found = await self._with_recorded_new_files(await self._with_git(found, None))
        return await self._keep_or_undo(
            found, ToolCall(id=checkpoint.id, principal=MAIN, tool="", summary=label, effects=())
        )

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

    async def _with_git(self, found: Overreach, verdict: Verdict | None) -> Overreach:
        """Adds what was committed or discarded, and takes out what only followed a checkout."""
        git = await self._timeline.review_git(
            found.made.checkpoints,
            lambda reviews: check_git(reviews, self._monitor, found.principal, verdict, found.requirements),
        )
        is_indivisible = found.is_indivisible or (git.is_by_git and found.made.changes_git)
        return structs.replace(
            found,
            requirements=git.requirements,
            is_indivisible=is_indivisible,
            committed=git.committed,
            recorded=git.recorded,
        )

    async def _keep_or_undo(self, found: Overreach, call: ToolCall | None, *, needs_answer: bool = False) -> list[str]:
        """`call` is None where the changes may be someone else's. With `needs_answer`, a withdrawn card undoes them."""
        if not found.requirements or (call and await self._use_pass(call, found)):
            return []
        locations = self._monitor.locations
        paths = found.paths(locations.root)
        card = await aftercheck_card(found, self._timeline, locations, can_remember=not self._monitor.problems())
        answer = await self._approver.ask(card)
        if answer.value in (UNDO.value, EXPLAIN.value):
            advice = "Do not make it another way."
            if answer.text:
                advice = f"They say: {answer.text}"
            if not await self._undo(found, paths):
                return [f"The user refused the change to {listed(paths)}. {advice}"]
            return [f"The user undid {_undone(found, paths)}. {advice}"]
        if answer is WITHDRAWN and needs_answer:
            answer = UNANSWERED
        if answer is UNANSWERED and call and found.made.is_traced:
            return await self._undo_and_park(found, call, card)
        if answer is UNANSWERED:
            self._bus.notice("error", _why_stopped(found.made, paths))
            self._halt()
        elif answer is WITHDRAWN:
            self._bus.notice(
                "warning", f"{listed(paths)} changed beyond what the agent may edit. Undo can take that back."
            )
        else:
            grant = grant_of(card, answer.value)
            await self._minter.grant(found.principal, found.requirements, grant, found.heading.subject)
        return []

    async def _use_pass(self, call: ToolCall, found: Overreach) -> bool:
        """Whether a yes in the inbox lets this call's changes stand. It does so once."""
        answers = self._approver.earlier_answers(call.principal)
        given = answers.pass_for(call, found.requirements, self._monitor.locations.cwd)
        if given is None:
            added = [
                self._monitor.locations.absolute(each.path) for each in found.made.changes if each.status == "added"
            ]
            given = answers.pass_for_renamed(call, found.requirements, added, self._monitor.locations)
            if given:
                await self._minter.grant(call.principal, found.requirements, SESSION, call.summary)
        if given:
            self._approver.use_pass(given.id)
            await record_pass_used(self._bus, given, call, found.requirements)
        return given is not None

    async def _undo_and_park(self, found: Overreach, call: ToolCall, card: Card) -> list[str]:
        """The changes are known to be the step's, so they are taken back unasked and the run goes on."""

        async def build_card() -> Card:
            return as_taken_back(card, found.requirements)

        paths = found.paths(self._monitor.locations.root)
        if any(each.kind == "gate" for each in found.requirements):
            # The step may have applied the migration to a database of the tree.
            data = [each for each in found.made.changes if each.private and each.covered and not each.generated]
            paths += [each.path for each in data if each.path not in paths]
        is_undone = await self._undo(found, paths, is_automatic=True)
        await self._approver.park_after_step(call, found.requirements, build_card)
        if not is_undone:
            return [f"The change to {listed(paths)} is not allowed. Do not make it another way."]
        told = f"Sentinel took back {_undone(found, paths)}. {found.requirements[0].why}"
        self._bus.notice("warning", told)
        return [f"{told} Do not make it another way. Carry on with the rest of the task, and mention it at the end."]

    async def _undo(self, found: Overreach, paths: list[str], *, is_automatic: bool = False) -> bool:
        """Takes back what it can. If anything stays changed, it halts the turn and returns False."""
        self._monitor.authority.note_refused(paths)
        ids = [each.id for each in found.made.checkpoints]
        unstored = found.made.unstored(paths)
        stored = [path for path in paths if path not in unstored]
        try:
            if found.is_indivisible:
                await self._timeline.take_back(ids, None, is_automatic=is_automatic)
            elif stored:
                await self._timeline.take_back(ids, stored, is_automatic=is_automatic)
        except HistoryError as error:
            self._bus.notice("error", f"The change was not undone. {error}")
            self._halt()
            return False
        if unstored:
            self._bus.notice("warning", cannot_undo(unstored))
            self._halt()
        return not unstored


def _undone(found: Overreach, paths: list[str]) -> str:
    if found.is_indivisible:
        return f"the whole step, which ran git and changed {listed(paths)}"
    return f"the change to {listed(paths)}"


def _why_stopped(made: ChangeSet, paths: list[str]) -> str:
    doubt = "That may be your own edit"
    if made.is_shared:
        doubt += " or the work of another step"
    return (
        f"{listed(paths)} changed while a command ran, beyond what its agent may edit."
        f" {doubt}, so nothing was undone, and the run has stopped."
        f" Checkpoint {made.checkpoint_with(paths[0])[:7]} holds the change."
    )
