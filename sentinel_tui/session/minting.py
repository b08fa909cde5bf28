"""Every rise in a session's authority: the preflight, the command line and a person's key, each journalled."""

import asyncio
from collections.abc import Awaitable, Callable, Iterable
from itertools import islice

from sentinel_tui.agents.protocol import BudgetReached
from sentinel_tui.errors import SessionError, UsageError
from sentinel_tui.journal.bus import EventBus
from sentinel_tui.journal.events import Minted, Stored
from sentinel_tui.journal.options import Options
from sentinel_tui.policy.calls import MAIN
from sentinel_tui.policy.capabilities import Capability
from sentinel_tui.policy.monitor import Monitor
from sentinel_tui.policy.searches import TooManyFiles, opened_files
from sentinel_tui.shell.keys import shape_key
from sentinel_tui.shell.types import Search

MAX_NAMES = 50_000
TIMEOUT = 60
"""Seconds for the preflight's answer."""

Consult = Callable[[str, str], Awaitable[str]]


class Minter:
    def __init__(self, monitor: Monitor, bus: EventBus, options: Options) -> None:
        self._monitor = monitor
        self._bus = bus
        self._stated = self._from_command_line(options)
        self._is_stated = options.write is not None or options.exec is not None
        self._names: list[str] | None = None
        self._preflight: asyncio.Task[None] | None = None

    async def open(self) -> None:
        """Notes the tree's file names before any agent can add one."""
        if self._names is None:
            self._names = [] if self._is_stated else await asyncio.to_thread(self._file_names)
            await self.mint(self._stated)

    def recall(self, events: Iterable[Stored]) -> None:
        """A stated ceiling replaces the one that a resumed session had."""
        for event in events:
            if isinstance(event, Minted):
                kept = [each for each in event.capabilities if not self._is_stated or each.source == "person"]
                self._monitor.authority.mint(kept, MAIN if event.principal == MAIN else None)

    async def mint(self, capabilities: Iterable[Capability], principal: str | None = None) -> None:
        """Raises SessionError, and grants nothing, if it cannot be journalled."""
        if fresh := self._not_held(capabilities, principal):
            await self._bus.record(Minted(principal or "", fresh))
            self._monitor.authority.mint(fresh, principal)

    def mint_journalled(self, capabilities: Iterable[Capability], principal: str | None = None) -> None:
        """Grants at once what follows from an answer that is already in the journal."""
        if fresh := self._not_held(capabilities, principal):
            self._bus.emit(Minted(principal or "", fresh))
            self._monitor.authority.mint(fresh, principal)

    def _not_held(self, capabilities: Iterable[Capability], principal: str | None) -> tuple[Capability, ...]:
        if principal:
            held = self._monitor.authority.store(principal)
        else:
            held = self._monitor.authority.ceiling
        return tuple(each for each in dict.fromkeys(capabilities) if each not in held.capabilities)

    def begin(self, typed: str, complete: Consult) -> None:
        """Starts the preflight, to run beside the agent's first request."""
        if not self._is_stated and typed.strip():
            self._preflight = asyncio.create_task(self._from_request(typed, complete))

    async def settled(self) -> None:
        if self._preflight and not self._preflight.done():
            await asyncio.wait([self._preflight])

    async def abandon(self) -> None:
        if self._preflight:
            self._preflight.cancel()
        await self.settled()

    async def _from_request(self, typed: str, complete: Consult) -> None:
        from sentinel_tui.policy.preflight import SYSTEM, TreeListing

        requests, names = self._monitor.requests, self._names or []
        try:
            listing = await asyncio.to_thread(TreeListing, names, typed)
            async with asyncio.timeout(TIMEOUT):
                proposal = listing.read(await complete(SYSTEM, listing.question()))
            capabilities = requests.mintable(proposal.write, proposal.exec, "preflight")
        except Exception as error:
            capabilities = requests.mintable(requests.named_in(typed, names), (), "rules")
            if not isinstance(error, BudgetReached):
                self._bus.notice("info", "The preflight gave no answer, so only the files that you named are open.")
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
            path = self._monitor.requests.path(text if text.startswith(("/", "~")) else f"{locations.cwd}/{text}")
            if path is None:
                raise UsageError(
                    f"--write {text!r} is no path in {locations.root}. `sentinel ledger add` allows others."
                )
            capabilities.append(Capability("write", path, "command line"))
        for command in options.exec or ():
            for segment in self._monitor.segments(command):
                if segment.grade == "destroy" or segment.off_limits:
                    raise UsageError(f"--exec {command!r} cannot be granted ahead. {segment.why}")
                if segment.grade not in ("look", "edit"):
                    capabilities.append(Capability("exec", shape_key(segment.shape), "command line"))
        return capabilities
