"""Compares what a step really changed with what its principal holds."""

import os
from uuid import uuid4

from msgspec import Struct

from sentinel_tui.cards.answers import grant_of, plain_yes
from sentinel_tui.cards.approval import paths_for_good
from sentinel_tui.cards.gate import (
    MAX_FILES,
    SECRET_NOT_SHOWN,
    gate_details,
    leads_to_secret,
    text_diff,
)
from sentinel_tui.cards.widening import beyond_scope, wider_choices
from sentinel_tui.checkpoints.records import Change, Checkpoint, HistoryError
from sentinel_tui.journal.bus import EventBus
from sentinel_tui.journal.cards import ONCE, Card, Choice, Detail, Language
from sentinel_tui.policy.calls import MAIN, Exec, ToolCall
from sentinel_tui.policy.gates import CI_FILE, MIGRATION, gated_name, gates_of
from sentinel_tui.policy.monitor import Monitor
from sentinel_tui.policy.verdicts import Requirement, Verdict
from sentinel_tui.repo.build_output import is_by_product
from sentinel_tui.repo.classify import is_editor_state
from sentinel_tui.repo.paths import Locations
from sentinel_tui.repo.protection import Protection
from sentinel_tui.session.authorizer import Authorizer
from sentinel_tui.session.checkpoint_router import Suspect
from sentinel_tui.session.pending_cards import WITHDRAWN, PendingCards
from sentinel_tui.session.timeline import Timeline
from sentinel_tui.shell.types import Access, Touch

MAX_REASONS = 8
GUARDS = ("gate", "protected")
KEEP = Choice("y", "once", "keep")
KEEP_AND_ALLOW = Choice.lasting("y", "once", "keep and allow", "session")
UNDO = Choice("n", "undo", "undo them")
UNDO_THE_REST = Choice("n", "undo", "undo the rest and stop")
STOP = Choice("n", "undo", "stop the agent")
MAY_BE_YOURS = "They may be your own edits."
BETWEEN_STEPS = f"These changed while a command of the agent's ran in the background. {MAY_BE_YOURS}"
SHARED = "Another step ran at the same time, and may have made these changes."


class _Heading(Struct, frozen=True):
    """What a card says made the changes."""

    title: str
    subject: str
    language: Language


class Finding(Struct, frozen=True):
    note: str = ""
    """For the model."""
    stops: bool = False


class _Made(Struct, frozen=True):
    """What several checkpoints changed, taken together."""

    checkpoints: list[Checkpoint]
    changes: list[Change]
    hides: bool
    """A step that edits the ignore rules does not thereby make its other changes harmless."""
    is_shared: bool

    @classmethod
    def of(cls, checkpoints: list[Checkpoint]) -> "_Made":
        first: dict[str, Change] = {}
        last: dict[str, Change] = {}
        for change in (change for checkpoint in checkpoints for change in checkpoint.changes):
            first.setdefault(change.path, change)
            last[change.path] = change
        changes = [each for each in last.values() if (first[each.path].status, each.status) != ("added", "deleted")]
        hides = any(os.path.basename(each.path) == ".gitignore" and not each.private for each in changes)
        return cls(checkpoints, changes, hides, any(each.note.step and each.note.beside for each in checkpoints))

    def unstored(self, paths: list[str]) -> list[str]:
        uncovered = {change.path for change in self.changes if not change.covered}
        return [path for path in paths if path in uncovered]

    def holder(self, path: str) -> str:
        holders = (each for each in self.checkpoints if any(change.path == path for change in each.changes))
        return next(holders, self.checkpoints[-1]).id


class AfterCheck:
    def __init__(
        self, monitor: Monitor, bus: EventBus, pending_cards: PendingCards, timeline: Timeline, authorizer: Authorizer
    ) -> None:
        self._monitor = monitor
        self._bus = bus
        self._pending_cards = pending_cards
        self._timeline = timeline
        self._authorizer = authorizer

    async def check(self, call: ToolCall, verdict: Verdict, checkpoints: list[Checkpoint], others: set[str]) -> Finding:
        """`others` are the paths that this session's steps running beside this one were allowed to write."""
        made = _Made.of(checkpoints)
        requirements = self._overreach(call, verdict, made, others)
        if not requirements:
            return Finding()
        is_command = any(isinstance(effect, Exec) for effect in call.effects)
        heading = _Heading("Keep what this step changed?", call.summary, "bash" if is_command else "text")
        return await self._settle(call.principal, heading, requirements, made)

    async def check_between_steps(self, checkpoint: Checkpoint, suspect: Suspect) -> Finding:
        """For changes that no running step answers for. The agent's scope counts only where they are its own."""
        made = _Made.of([checkpoint])
        requirements = [
            requirement for change in made.changes for requirement in self._requirements(MAIN, change, made)
        ]
        requirements = [requirement for requirement in requirements if suspect == "agent" or requirement.kind in GUARDS]
        subject = BETWEEN_STEPS
        if suspect == "agent":
            subject = f"{checkpoint.note.label}. {MAY_BE_YOURS}"
        heading = _Heading("Keep these changes?", subject, "text")
        if requirements:
            return await self._settle(MAIN, heading, requirements, made)
        return Finding()

    async def _settle(self, principal: str, heading: _Heading, requirements: list[Requirement], made: _Made) -> Finding:
        root = self._monitor.locations.root
        paths = list(dict.fromkeys(os.path.relpath(requirement.path, root) for requirement in requirements))
        named = _named(paths)
        if not self._monitor.is_attended:
            self._bus.notice(
                "error",
                f"{named} changed while a command ran, beyond what its agent holds. That may be your own edit"
                f"{' or the work of another step' * made.is_shared}, so nothing was undone, and the run has stopped."
                f" Checkpoint {made.holder(paths[0])[:7]} holds the change.",
            )
            return Finding(stops=True)
        card = await self._card(principal, heading, requirements, made, paths)
        answer = await self._pending_cards.ask(card)
        if answer is WITHDRAWN:
            self._bus.notice("warning", f"{named} changed beyond what the agent holds. Undo can take that back.")
            return Finding()
        if answer.value != UNDO.value:
            await self._authorizer.grant(principal, requirements, grant_of(card, answer.value), heading.subject)
            return Finding()
        self._monitor.authority.note_refused(paths)
        unstored = made.unstored(paths)
        try:
            if stored := [path for path in paths if path not in unstored]:
                await self._timeline.take_back([each.id for each in made.checkpoints], stored)
        except HistoryError as error:
            self._bus.notice("error", f"The change was not undone. {error}")
            return Finding(stops=True)
        if unstored:
            self._bus.notice("warning", _cannot_undo(unstored))
            return Finding(f"The user refused the change to {named}. Do not make it another way.", stops=True)
        return Finding(f"The user undid the change to {named}. Do not make it another way.")

    def _overreach(self, call: ToolCall, verdict: Verdict, made: _Made, others: set[str]) -> list[Requirement]:
        root, profile = self._monitor.locations.root, verdict.profile
        cleared = {*verdict.writes, *others}
        # What the sandbox let the command write outside its scope is a cache, or was opened by a person.
        if profile and profile.scope is not None:
            scope = {*profile.scope}
        else:
            scope = {root}
        requirements = []
        for change in made.changes:
            path = os.path.join(root, change.path)
            if change.exposed or (_is_under_any(path, scope) and not _is_under_any(path, cleared)):
                requirements += self._requirements(call.principal, change, made)
            elif change.status == "deleted" and path in verdict.writes:
                # Leave to write a gated file is no leave to delete it, and the gate itself knows which was given.
                requirements += [
                    requirement
                    for requirement in self._requirements(call.principal, change, made)
                    if requirement.kind == "gate"
                ]
        # What the person allowed for this call alone is held by nobody.
        allowed = {(requirement.kind, requirement.path, requirement.gate) for requirement in verdict.requirements}
        return [
            requirement
            for requirement in requirements
            if (requirement.kind, requirement.path, requirement.gate) not in allowed
        ]

    def _requirements(self, principal: str, change: Change, made: _Made) -> list[Requirement]:
        """Ignored build output, caches and logs are nobody's to hold."""
        touch = Touch(os.path.join(self._monitor.locations.root, change.path), _access(change))
        counts = (
            made.hides or change.exposed or not change.private or (change.covered and not is_by_product(change.path))
        )
        return [
            requirement
            for requirement in self._monitor.overreach(principal, [touch])
            if counts or requirement.kind in GUARDS
        ]

    async def _card(
        self, principal: str, heading: _Heading, requirements: list[Requirement], made: _Made, paths: list[str]
    ) -> Card:
        reasons = list(dict.fromkeys(requirement.why for requirement in requirements))
        more = [f"And {len(reasons) - MAX_REASONS} more, all in the diff."] if len(reasons) > MAX_REASONS else []
        can_remember = not self._monitor.problems()
        is_scope_alone = len(beyond_scope(requirements)) == len(requirements)
        wider = []
        if is_scope_alone:
            wider = wider_choices(requirements, self._monitor.locations, can_remember=can_remember)
        unstored = made.unstored(paths)
        if not unstored:
            refusal = UNDO
        else:
            refusal = UNDO_THE_REST
            if len(unstored) == len(paths):
                refusal = STOP
        choices = [KEEP if plain_yes(requirements) == ONCE else KEEP_AND_ALLOW]
        remembers: tuple[str, ...] = ()
        if is_scope_alone and can_remember:
            choices.append(paths_for_good(requirements))
            remembers = tuple(
                dict.fromkeys(requirement.rule.describe() for requirement in requirements if requirement.rule)
            )
        return Card(
            id=uuid4().hex,
            kind="aftercheck",
            principal=principal,
            title=heading.title,
            subject=heading.subject,
            language=heading.language,
            why=(
                *([_cannot_undo(unstored)] if unstored else []),
                *[SHARED] * made.is_shared,
                *reasons[:MAX_REASONS],
                *more,
            ),
            details=await self._details(requirements, made, paths),
            remembers=remembers,
            choices=(*choices, *wider, refusal),
        )

    async def _details(self, requirements: list[Requirement], made: _Made, paths: list[str]) -> tuple[Detail, ...]:
        locations = self._monitor.locations
        secrets = await self._secrets(made, paths)
        gated = [
            os.path.relpath(requirement.path, locations.root)
            for requirement in requirements
            if requirement.kind == "gate"
        ]
        gated = [path for path in gated if path not in secrets]
        ignored = {change.path for change in made.changes if change.private}
        first, last = made.checkpoints[0].id, made.checkpoints[-1].id
        texts = await self._timeline.texts(first, last, gated)
        texts = [each for each in texts if each[0] not in ignored or self._may_show_ignored(each[0])]
        details = await gate_details(texts, locations, diffs=False)
        # The history's own diff leaves out the text of every ignored file.
        own = {path: text_diff(old or "", new or "") for path, old, new in texts[:MAX_FILES] if path in ignored}
        details += [Detail(path, diff or "(no change to its lines)", "diff") for path, diff in own.items()]
        if rest := [path for path in paths if path not in own and path not in secrets]:
            details.append(Detail("What changed", await self._timeline.diff(first, last, rest), "diff"))
        details += [Detail(path, SECRET_NOT_SHOWN) for path in secrets]
        return tuple(details)

    async def _secrets(self, made: _Made, paths: list[str]) -> list[str]:
        """Also those that were links to a secret: `sed -i` puts a copy of the target in a link's place."""
        root = self._monitor.locations.root
        secrets = {path for path in paths if leads_to_secret(os.path.join(root, path), root)}
        for path, before, _ in await self._timeline.texts(made.checkpoints[0].id, made.checkpoints[-1].id, paths):
            target = os.path.join(root, os.path.dirname(path), before or "")
            if os.path.isfile(target) and leads_to_secret(target, root):
                secrets.add(path)
        return [path for path in paths if path in secrets]

    def _may_show_ignored(self, path: str) -> bool:
        """Any other kind, such as Terraform's variables, may be ignored because it holds secrets."""
        locations = self._monitor.locations
        found = gated_name(locations.absolute(path), locations)
        return found is not None and found[1] in (MIGRATION, CI_FILE)


def is_guarded(locations: Locations, protection: Protection, path: str, is_folder: bool) -> bool:
    """Whether a change to this path of the tree matters even inside an ignored folder."""
    if gates_of(locations).on(path, is_folder):
        return True
    full = f"{locations.root}/{path}"
    return bool(protection.why(full)) and not is_editor_state(full)


def _named(paths: list[str]) -> str:
    return ", ".join(paths[:MAX_REASONS]) + " and more" * (len(paths) > MAX_REASONS)


def _cannot_undo(paths: list[str]) -> str:
    return f"Sentinel cannot undo the change to {_named(paths)}: ignored until now, too large, or not readable."


def _access(change: Change) -> Access:
    if change.status == "deleted":
        return "delete"
    return "write"


def _is_under_any(path: str, tops: set[str]) -> bool:
    while path not in tops:
        if path == (path := os.path.dirname(path)):
            return False
    return True
