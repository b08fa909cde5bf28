"""Compares what a step really changed with what its principal holds."""

import os
from uuid import uuid4

from msgspec import Struct

from sentinel_tui.checkpoints.records import Change, Checkpoint, HistoryError
from sentinel_tui.policy.calls import MAIN, ToolCall
from sentinel_tui.policy.gates import CI_FILE, MIGRATION, gated_name
from sentinel_tui.policy.monitor import Monitor
from sentinel_tui.policy.sensitive import is_secret
from sentinel_tui.policy.verdicts import Need, Verdict
from sentinel_tui.session.asking.approvals import FILE_FOR_GOOD
from sentinel_tui.session.asking.cards import Card, Choice, Detail
from sentinel_tui.session.asking.clearance import Clearance
from sentinel_tui.session.asking.desk import WITHDRAWN, Desk
from sentinel_tui.session.asking.gate_cards import MOST_FILES, gate_details, text_diff
from sentinel_tui.session.authority.widening import beyond_scope, wider_choices
from sentinel_tui.session.history.timeline import Timeline
from sentinel_tui.session.records.feed import Feed
from sentinel_tui.shell.reading import Access, Touch

MOST_REASONS = 8
KEEP = Choice("y", "once", "keep")
UNDO = Choice("n", "undo", "undo them")
UNDO_THE_REST = Choice("n", "undo", "undo the rest and stop")
STOP = Choice("n", "undo", "stop the agent")
BETWEEN_STEPS = "These changed while a command of the agent's ran in the background. They may be your own edits."


class Finding(Struct, frozen=True):
    note: str = ""
    """For the model."""
    stops: bool = False


class AfterCheck:
    def __init__(self, monitor: Monitor, feed: Feed, desk: Desk, timeline: Timeline, clearance: Clearance) -> None:
        self._monitor = monitor
        self._feed = feed
        self._desk = desk
        self._timeline = timeline
        self._clearance = clearance

    async def check(self, call: ToolCall, verdict: Verdict, checkpoint: Checkpoint, others: set[str]) -> Finding:
        """`others` are the paths that steps running beside this one were allowed to write."""
        needs = self._overreach(call, verdict, checkpoint, others)
        return await self._settle(call.principal, call.summary, needs, checkpoint) if needs else Finding()

    def suspects(self, checkpoint: Checkpoint) -> list[Need]:
        """Of the changes between steps, those beyond the agent. Its scope counts only where they are surely its own."""
        root = self._monitor.places.root
        touches = [Touch(os.path.join(root, change.path), _access(change)) for change in checkpoint.changes]
        needs = self._monitor.overreach(MAIN, touches)
        is_the_agents = checkpoint.note.kind == "step"
        return [need for need in needs if is_the_agents or need.kind in ("gate", "protected")]

    async def check_between_steps(self, checkpoint: Checkpoint) -> Finding:
        """For when a command of the agent's still runs in the background, so that a change may be its work."""
        needs = self.suspects(checkpoint)
        return await self._settle(MAIN, BETWEEN_STEPS, needs, checkpoint) if needs else Finding()

    async def _settle(self, principal: str, subject: str, needs: list[Need], checkpoint: Checkpoint) -> Finding:
        root = self._monitor.places.root
        paths = list(dict.fromkeys(os.path.relpath(need.path, root) for need in needs))
        named = ", ".join(paths[:MOST_REASONS]) + " and more" * (len(paths) > MOST_REASONS)
        if not self._monitor.is_attended:
            self._feed.notice(
                "error",
                f"{named} changed while a command ran, beyond what its agent holds. That may be your own edit, so"
                f" nothing was undone, and the run has stopped. Checkpoint {checkpoint.id[:7]} holds the change.",
            )
            return Finding(stops=True)
        answer = await self._desk.ask(await self._card(principal, subject, needs, checkpoint, paths))
        if answer is WITHDRAWN:
            self._feed.notice("warning", f"{named} changed beyond what the agent holds. Undo can take that back.")
            return Finding()
        if answer.value != UNDO.value:
            self._clearance.grant(principal, needs, answer.value, subject)
            return Finding()
        self._monitor.authority.note_refused(paths)
        unstored = _unstored(checkpoint, paths)
        try:
            if stored := [path for path in paths if path not in unstored]:
                await self._timeline.apply(await self._timeline.plan_undo([checkpoint.id], stored))
        except HistoryError as error:
            self._feed.notice("error", f"The change was not undone. {error}")
            return Finding(stops=True)
        if unstored:
            self._feed.notice("warning", _cannot_undo(unstored))
            return Finding(f"The user refused the change to {named}. Do not make it another way.", stops=True)
        return Finding(f"The user undid the change to {named}. Do not make it another way.")

    def _overreach(self, call: ToolCall, verdict: Verdict, checkpoint: Checkpoint, others: set[str]) -> list[Need]:
        root, room = self._monitor.places.root, verdict.room
        cleared = {*verdict.writes, *others}
        # A step that edits the ignore rules does not thereby make its other changes harmless.
        hides = any(os.path.basename(each.path) == ".gitignore" and not each.private for each in checkpoint.changes)
        needs = []
        for change in checkpoint.changes:
            path = os.path.join(root, change.path)
            # Leave to write a gated file is no leave to delete it, and the gate itself knows which was given.
            is_plain_deletion = change.status == "deleted" and path in verdict.writes
            if (_is_under_any(path, cleared) and not is_plain_deletion) or (
                room and room.scope is not None and not _is_under_any(path, {*room.scope})
            ):
                # Where the sandbox held the command out, the change is the person's own or a cache's.
                continue
            found = self._monitor.overreach(call.principal, [Touch(path, _access(change))])
            found = [need for need in found if need.kind == "gate" or not is_plain_deletion]
            needs += [need for need in found if hides or not change.private or need.kind in ("gate", "protected")]
        return needs

    async def _card(
        self, principal: str, subject: str, needs: list[Need], checkpoint: Checkpoint, paths: list[str]
    ) -> Card:
        reasons = list(dict.fromkeys(need.why for need in needs))
        more = [f"And {len(reasons) - MOST_REASONS} more, all in the diff."] if len(reasons) > MOST_REASONS else []
        can_remember = not self._monitor.problems()
        is_scope_alone = len(beyond_scope(needs)) == len(needs)
        wider = wider_choices(needs, self._monitor.places, can_remember=can_remember) if is_scope_alone else []
        unstored = _unstored(checkpoint, paths)
        refusal = UNDO if not unstored else STOP if len(unstored) == len(paths) else UNDO_THE_REST
        return Card(
            id=uuid4().hex,
            kind="aftercheck",
            principal=principal,
            title="Keep these changes?" if subject == BETWEEN_STEPS else "Keep what this step changed?",
            subject=subject,
            language="text" if subject == BETWEEN_STEPS else "bash",
            why=(*([_cannot_undo(unstored)] if unstored else []), *reasons[:MOST_REASONS], *more),
            details=await self._details(needs, checkpoint, paths),
            choices=(KEEP, *([FILE_FOR_GOOD] if is_scope_alone and can_remember else []), *wider, refusal),
        )

    async def _details(self, needs: list[Need], checkpoint: Checkpoint, paths: list[str]) -> tuple[Detail, ...]:
        places = self._monitor.places
        gated = [os.path.relpath(need.path, places.root) for need in needs if need.kind == "gate"]
        ignored = {change.path for change in checkpoint.changes if change.private}
        texts = await self._timeline.texts(checkpoint.id, gated)
        texts = [each for each in texts if each[0] not in ignored or self._may_show_ignored(each[0])]
        details = await gate_details(texts, places, diffs=False)
        # The history's own diff leaves out the text of every ignored file.
        own = {path: text_diff(old or "", new or "") for path, old, new in texts[:MOST_FILES] if path in ignored}
        details += [Detail(path, diff or "(no change to its lines)", "diff") for path, diff in own.items()]
        if rest := [path for path in paths if path not in own]:
            details.append(Detail("What changed", await self._timeline.diff(checkpoint.id, paths=rest), "diff"))
        return tuple(details)

    def _may_show_ignored(self, path: str) -> bool:
        """Any other kind, such as Terraform's variables, may be ignored because it holds secrets."""
        places = self._monitor.places
        found = gated_name(places.absolute(path), places)
        return found is not None and found[1] in (MIGRATION, CI_FILE) and not is_secret(places.absolute(path))


def _unstored(checkpoint: Checkpoint, paths: list[str]) -> list[str]:
    uncovered = {change.path for change in checkpoint.changes if not change.covered}
    return [path for path in paths if path in uncovered]


def _cannot_undo(paths: list[str]) -> str:
    named = ", ".join(paths[:MOST_REASONS]) + " and more" * (len(paths) > MOST_REASONS)
    return f"Sentinel cannot undo the change to {named}: too large for a checkpoint, or not readable."


def _access(change: Change) -> Access:
    return "delete" if change.status == "deleted" else "write"


def _is_under_any(path: str, tops: set[str]) -> bool:
    while path not in tops:
        if path == (path := os.path.dirname(path)):
            return False
    return True
