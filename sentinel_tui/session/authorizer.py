"""From a call to a ruling: the monitor's verdict, and the person's answer where it asks for one."""

import re
from collections.abc import Awaitable, Callable, Iterable, Iterator, Sequence
from pathlib import Path
from typing import Literal, Protocol

from msgspec import Struct, structs

from sentinel_tui.cards.answers import covered, grant_of, opened_gates, remembered, widened_scope
from sentinel_tui.cards.approval import approval_card
from sentinel_tui.cards.editing import run_instead, with_edit
from sentinel_tui.errors import SessionError
from sentinel_tui.journal.bus import EventBus
from sentinel_tui.journal.cards import EDIT, Card
from sentinel_tui.policy.calls import MAIN, ToolCall
from sentinel_tui.policy.capabilities import Capability
from sentinel_tui.policy.ledger import LedgerError
from sentinel_tui.policy.verdicts import Requirement, Verdict
from sentinel_tui.repo.paths import within
from sentinel_tui.session.minting import Minter
from sentinel_tui.session.pending_cards import WITHDRAWN, PendingCards
from sentinel_tui.session.timeline import Timeline
from sentinel_tui.shell.keys import shape_key
from sentinel_tui.workspace.rules.approvals import ApprovalStore

REJECTIONS = ("reject", "explain")
_SWEEPS = re.compile(r"\bgit (clean|stash push\|pop( -\S+)* (-a|--all))\b")


class Ruling(Struct, frozen=True):
    allowed: bool
    reason: str
    by: Literal["monitor", "person"] = "monitor"
    verdict: Verdict | None = None
    remembered: tuple[str, ...] = ()
    stop: bool = False
    told: str = ""
    """For the model, where that differs from the reason that the person sees."""
    parked: str = ""
    edited: str = ""
    """The command that the person wants instead. It has not been judged."""


class Parking(Protocol):
    """Where the questions of an unattended session wait."""

    async def complete(self, call: ToolCall, verdict: Verdict, card: Callable[[], Awaitable[Card]]) -> Ruling:
        """The ruling that a person's answer gives. Without one it has no reason, and the question is parked."""


class Authorizer:
    def __init__(
        self, bus: EventBus, pending_cards: PendingCards, approvals: ApprovalStore, minter: Minter, timeline: Timeline
    ) -> None:
        self._timeline = timeline
        self._bus = bus
        self._pending_cards = pending_cards
        self._approvals = approvals
        self._minter = minter
        self._monitor = approvals.monitor
        self.parking: Parking | None = None

    async def rule(self, call: ToolCall) -> Ruling:
        """Judges again after each answer, since a link or a script may have changed while the card was open."""
        monitor = self._monitor
        verdict = monitor.judge(call)
        # Only a read can do without the ceiling. A call with no effects may be a delegation.
        if verdict.outcome == "ask" or not call.effects or verdict.grade != "look":
            await self._minter.settled()
            verdict = monitor.judge(call)
        at_risk = await self._at_risk(verdict)

        def judge() -> Verdict:
            return monitor.with_losses(monitor.judge(call), at_risk)

        def card() -> Awaitable[Card]:
            return approval_card(call, verdict, Path(call.cwd or monitor.locations.cwd), self._approvals, at_risk)

        verdict = monitor.with_losses(verdict, at_risk)
        accepted: set[Requirement] = set()
        ruling = Ruling(True, verdict.reason)
        while verdict.outcome != "refuse" and not accepted.issuperset(verdict.requirements):
            if not monitor.is_attended:
                return await self._unattended(call, verdict, card)
            shown = with_edit(await card(), call)
            answer = await self._pending_cards.ask(
                shown,
                lambda asked=verdict: judge().requirements != asked.requirements,  # type: ignore[misc]
            )
            if answer.value == EDIT.value:
                if (text := answer.text.strip()) in ("", call.summary.strip()):
                    continue
                return Ruling(
                    False, f"You changed it to: {text}", "person", verdict, told=run_instead(text), edited=text
                )
            if answer.value in REJECTIONS:
                return rejection(verdict, answer.text)
            if answer is not WITHDRAWN:
                accepted.update(verdict.requirements)
                ruling = await self._accept(call, verdict, grant_of(shown, answer.value))
            verdict = judge()
        if verdict.outcome == "refuse":
            return Ruling(False, verdict.reason, verdict=verdict)
        return structs.replace(ruling, verdict=verdict, reason=ruling.reason if accepted else verdict.reason)

    async def grant(
        self, principal: str, requirements: Sequence[Requirement], grant: str, source: str
    ) -> tuple[str, ...]:
        """Mints what a person's answer gives, and returns the rules that it stored. `grant` is from `grant_of`."""
        stored: tuple[str, ...] = ()
        try:
            stored = store_rules(self._approvals, principal, requirements, grant, source)
        except SessionError as error:
            self._bus.notice("error", f"Allowed for now, but not remembered. {error}")
        for capabilities, holder in self._granted(principal, requirements, grant, is_stored=bool(stored)):
            await self._minter.mint(capabilities, holder)
        self._pending_cards.review()
        return stored

    def mint(self, principal: str, requirements: Sequence[Requirement], grant: str, *, is_stored: bool) -> None:
        """Mints the part of an inbox answer that holds for this session. The answer is already in the journal."""
        for capabilities, holder in self._granted(principal, requirements, grant, is_stored=is_stored):
            self._minter.mint_journalled(capabilities, holder)
        self._pending_cards.review()

    def _granted(
        self, principal: str, requirements: Sequence[Requirement], grant: str, *, is_stored: bool
    ) -> Iterator[tuple[Iterable[Capability], str | None]]:
        """What an answer gives for this session, each with its holder. None stands for the ceiling."""
        locations = self._monitor.locations
        yield opened_gates(requirements, grant), None
        yield widened_scope(requirements, grant, locations), principal
        if is_stored and (principal != MAIN or self._monitor.authority.team):
            rules = [requirement.rule for requirement in remembered(requirements, grant, locations) if requirement.rule]
            shapes = [shape_key(rule.by or rule.target) for rule in rules if rule.kind == "shape" or rule.by]
            yield [Capability("ledger", shape, "person") for shape in shapes], principal

    async def _at_risk(self, verdict: Verdict) -> list[str]:
        root = self._monitor.locations.root
        paths = [path for path in verdict.writes if within(path, root)]
        sweeps = any(map(_SWEEPS.search, verdict.shapes))
        if verdict.outcome == "refuse" or verdict.grade == "look":
            return []
        return await self._timeline.at_risk(paths, whole_tree=sweeps)

    async def _accept(self, call: ToolCall, verdict: Verdict, grant: str) -> Ruling:
        stored = await self.grant(call.principal, verdict.requirements, grant, call.summary)
        kinds = {requirement.kind for requirement in covered(verdict.requirements, grant)}
        if stored:
            said = "Approved always"
        elif "gate" in kinds:
            said = "Gate opened for this session"
        elif "scope" in kinds:
            said = "Write scope widened for this session"
        elif "loss" in kinds:
            said = "Approved for this session"
        else:
            said = "Approved once"
        return Ruling(True, f"{said}. {verdict.reason}", "person", remembered=stored)

    async def _unattended(self, call: ToolCall, verdict: Verdict, card: Callable[[], Awaitable[Card]]) -> Ruling:
        if self.parking:
            ruling = await self.parking.complete(call, verdict, card)
        else:
            ruling = Ruling(False, "")
        if ruling.reason:
            return ruling
        why = " ".join(list(dict.fromkeys(requirement.why for requirement in verdict.requirements))[:3])
        if call.principal != MAIN:
            instead = "Leave it, say in your report that it was refused, and finish your own task."
        elif self._monitor.authority.team:
            instead = "If the user's task needs it, delegate it to a sub-agent whose role fits. Otherwise leave it."
        else:
            instead = "Do not try it another way. Carry on with the rest of the task, and mention it at the end."
        holds = self._monitor.authority.store(call.principal).describe()
        told = f"Refused, and nobody is here to approve it. {why} {holds} {instead}"
        return Ruling(False, f"{why} Nobody is here to approve it.", verdict=verdict, told=told, parked=ruling.parked)


def rejection(verdict: Verdict, message: str) -> Ruling:
    words = "Do not try it another way."
    if message:
        words = f"They said: {message}"
    if message:
        reason = f"You said: {message}"
    else:
        reason = verdict.reason
    return Ruling(False, reason, "person", verdict, told=f"The user rejected this, and it did not run. {words}")


def store_rules(
    approvals: ApprovalStore, principal: str, requirements: Sequence[Requirement], grant: str, source: str
) -> tuple[str, ...]:
    """The part of an answer that goes into the ledger, in words."""
    kept = remembered(requirements, grant, approvals.monitor.locations)
    if not kept:
        return ()
    try:
        stored = approvals.always(principal, Verdict("ask", "run", "", requirements=tuple(kept)), source)
    except LedgerError as error:
        raise SessionError(str(error)) from error
    return tuple(rule.describe() for rule in stored)
