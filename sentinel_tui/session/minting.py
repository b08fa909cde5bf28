"""Every rise in a session's authority: the preflight, the command line and a person's key, each journalled."""

import asyncio
import os
from collections.abc import Awaitable, Callable, Iterable, Iterator, Sequence
from itertools import islice

from sentinel_tui.agents.protocol import BudgetReached
from sentinel_tui.cards.answers import opened_gates, remembered, widened_scope
from sentinel_tui.errors import SessionError, UsageError
from sentinel_tui.journal.bus import EventBus
from sentinel_tui.journal.events import Minted, Stored
from sentinel_tui.journal.options import Options
from sentinel_tui.policy.calls import MAIN
from sentinel_tui.policy.capabilities import Capability
from sentinel_tui.policy.ledger import LedgerError
from sentinel_tui.policy.open_gates import gated_folder, gates_under
from sentinel_tui.policy.outcomes import asking_for
from sentinel_tui.policy.rules import Rule
from sentinel_tui.policy.searches import TooManyFiles, opened_files
from sentinel_tui.policy.verdicts import Requirement
from sentinel_tui.shell.keys import shape_key
from sentinel_tui.shell.types import Search
from sentinel_tui.workspace.rules.approvals import ApprovalStore

MAX_NAMES = 50_000
PREFLIGHT_SECONDS = 60

Complete = Callable[[str, str], Awaitable[str]]
"""Puts a system prompt and a question to the agent's model."""


class Minter:
    """Raises the ceiling and the principals' stores, and stores the rules that a person's answer gives."""

    def __init__(self, approvals: ApprovalStore, bus: EventBus, options: Options, on_grant: Callable[[], None]) -> None:
        """`on_grant` is called once a person's answer has taken effect."""
        self._approvals = approvals
        self._monitor = approvals.monitor
        self._bus = bus
        self._on_grant = on_grant
        self._stated = self._from_command_line(options)
        self.is_stated = options.write is not None or options.exec is not None
        self._names: list[str] | None = None
        self._preflights: set[asyncio.Task[None]] = set()

    async def open(self) -> None:
        """Notes the tree's file names before any agent can add one."""
        if self._names is None:
            self._names = []
            if not self.is_stated:
                self._names = await asyncio.to_thread(self._file_names)
            await self.mint(self._stated)

    def recall(self, events: Iterable[Stored]) -> None:
        """Mints again what a resumed session had. A stated ceiling replaces all but what a person gave."""
        for event in events:
            if isinstance(event, Minted):
                kept = [each for each in event.capabilities if not self.is_stated or each.source == "person"]
                self._monitor.authority.mint(kept, MAIN if event.principal == MAIN else None)

    async def mint(self, capabilities: Iterable[Capability], principal: str | None = None) -> None:
        """Raises SessionError, and grants nothing, if it cannot be journalled."""
        fresh = self._not_held(capabilities, principal)
        if fresh:
            await self._bus.record(Minted(principal or "", fresh))
            self._monitor.authority.mint(fresh, principal)

    async def grant(
        self, principal: str, requirements: Sequence[Requirement], grant: str, source: str
    ) -> tuple[Rule, ...]:
        """Gives what a yes on a card gives, and returns the rules that it stored. `grant` is from `grant_of`."""
        stored: tuple[Rule, ...] = ()
        self._approvals.note_approved(requirements)
        try:
            # Another process may hold the ledger's lock.
            stored = await asyncio.to_thread(store_rules, self._approvals, principal, requirements, grant, source)
        except SessionError as error:
            self._bus.notice("error", f"Allowed for now, but not remembered. {error}")
        for capabilities, holder in self._granted(principal, requirements, grant, is_stored=bool(stored)):
            await self.mint(capabilities, holder)
        self._on_grant()
        return stored

    def grant_journalled(self, principal: str, requirements: Sequence[Requirement], grant: str) -> None:
        """The same for an answer from the inbox. That is in the journal already, and its rules are in the ledger."""
        for capabilities, holder in self._granted(principal, requirements, grant, is_stored=True):
            fresh = self._not_held(capabilities, holder)
            if fresh:
                self._bus.emit(Minted(holder or "", fresh))
                self._monitor.authority.mint(fresh, holder)
        self._on_grant()

    def _granted(
        self, principal: str, requirements: Sequence[Requirement], grant: str, *, is_stored: bool
    ) -> Iterator[tuple[list[Capability], str | None]]:
        """What an answer gives for this session, each with its holder. None stands for the ceiling alone."""
        locations = self._monitor.locations
        yield opened_gates(requirements, grant), None
        yield widened_scope(requirements, grant, locations), principal
        # Only a sole main agent may use every rule of the ledger. Any other is let use the rules just stored.
        if is_stored and (principal != MAIN or self._monitor.authority.team):
            rules = [each.rule for each in remembered(requirements, grant, locations) if each.rule]
            shapes = [shape_key(rule.by or rule.target) for rule in rules if rule.kind == "shape" or rule.by]
            yield [Capability("ledger", shape, "person") for shape in shapes], principal

    def _not_held(self, capabilities: Iterable[Capability], principal: str | None) -> tuple[Capability, ...]:
        if principal:
            held = self._monitor.authority.store(principal)
        else:
            held = self._monitor.authority.ceiling
        return tuple(each for each in dict.fromkeys(capabilities) if each not in held.capabilities)

    def writes_named_in(self, text: str) -> list[Capability]:
        """What a person would give by letting the agent edit the ordinary paths that the text names."""
        requests = self._monitor.requests
        return requests.mintable(requests.named_in(text, self._names or []), (), "person")

    def start_preflight(self, typed: str, complete: Complete) -> None:
        """Starts the preflight, to run beside the agent's first request."""
        if not self.is_stated and typed.strip():
            preflight = asyncio.create_task(self._from_request(typed, complete))
            self._preflights.add(preflight)
            preflight.add_done_callback(self._preflights.discard)

    async def wait_for_preflight(self) -> None:
        if self._preflights:
            await asyncio.wait(self._preflights)

    async def cancel_preflight(self) -> None:
        for preflight in self._preflights:
            preflight.cancel()
        await self.wait_for_preflight()

    async def _from_request(self, typed: str, complete: Complete) -> None:
        from sentinel_tui.policy.preflight import SYSTEM, TreeListing

        requests, names = self._monitor.requests, self._names or []
        try:
            listing = await asyncio.to_thread(TreeListing, names, typed)
            async with asyncio.timeout(PREFLIGHT_SECONDS):
                proposal = listing.read(await complete(SYSTEM, listing.question()))
            capabilities = requests.mintable(proposal.write, proposal.exec, "preflight")
        except Exception as error:
            capabilities = requests.mintable(requests.named_in(typed, names), (), "rules")
            if not isinstance(error, BudgetReached):
                self._bus.notice(
                    "info", "The model did not say which files this needs, so it may edit only those that you named."
                )
        try:
            await self.mint(capabilities)
        except SessionError as error:
            self._bus.show_error(error)

    def _file_names(self) -> list[str]:
        locations, names = self._monitor.locations, []
        try:
            for entry in islice(
                opened_files(locations.root, Search(hidden=False, ignored=False), locations), MAX_NAMES
            ):
                names.append(locations.shown(entry.path))
        except TooManyFiles:
            pass
        return names

    def _from_command_line(self, options: Options) -> list[Capability]:
        locations, capabilities = self._monitor.locations, []
        for text in options.write or ():
            spelled = text
            if not text.startswith(("/", "~")):
                spelled = f"{locations.cwd}/{text}"
            path = self._monitor.requests.path(spelled)
            if path is None:
                raise UsageError(
                    f"--write {text!r} is no path in {locations.root}. `sentinel ledger add` allows others."
                )
            capabilities.append(Capability("write", path, "command line"))
        for relative in options.open_gates or ():
            path = locations.shown(os.path.normpath(os.path.join(locations.root, relative)))
            capabilities.append(Capability("gate", gates_under(path), "command line"))
            # The preflight never proposes a gated path, and a team could not delegate it otherwise.
            if gated_folder(locations.absolute(path), locations):
                capabilities.append(Capability("write", path, "command line"))
        for command in options.exec or ():
            for segment in self._monitor.segments(command):
                if segment.grade == "destroy" or segment.off_limits:
                    raise UsageError(f"--exec {command!r} cannot be granted ahead. {segment.why}")
                if segment.grade not in ("look", "edit"):
                    capabilities.append(Capability("exec", shape_key(segment.shape), "command line"))
        return capabilities


def store_rules(
    approvals: ApprovalStore, principal: str, requirements: Sequence[Requirement], grant: str, source: str
) -> tuple[Rule, ...]:
    """Stores the part of an answer that goes into the ledger, and returns those rules."""
    kept = remembered(requirements, grant, approvals.monitor.locations)
    if not kept:
        return ()
    try:
        stored = approvals.always(principal, asking_for(kept), source)
    except LedgerError as error:
        raise SessionError(str(error)) from error
    return tuple(stored)
