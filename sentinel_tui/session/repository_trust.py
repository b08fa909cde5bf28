"""Asks whether to trust the repository's agent set-up, and says what was loaded and what was left out."""

import asyncio

from sentinel_tui.agent_setup.finding import Found, find_setup
from sentinel_tui.agent_setup.store import TrustStore
from sentinel_tui.agent_setup.trusted import AgentSetup
from sentinel_tui.agents.catalog import AgentKind
from sentinel_tui.cards.trust import DECLINE, TRUST, counted, trust_card
from sentinel_tui.clipping import name_some
from sentinel_tui.journal.bus import EventBus
from sentinel_tui.policy.monitor import Monitor
from sentinel_tui.policy.repository_rules import RepositoryRules
from sentinel_tui.session.approver import Approver
from sentinel_tui.session.import_offer import offer_import
from sentinel_tui.session.pending_cards import WITHDRAWN
from sentinel_tui.workspace.trust import allowed, left_out, trust
from sentinel_tui.workspace.workspace import Workspace

MAX_NOTES = 10


class RepositoryTrust:
    """For one session. With nobody there to answer, what is not trusted already is left out."""

    def __init__(
        self, workspace: Workspace, kind: AgentKind, monitor: Monitor, bus: EventBus, approver: Approver
    ) -> None:
        self._workspace, self._kind, self._bus, self._approver = workspace, kind, bus, approver
        self._store = TrustStore(workspace.trust_folder)
        self._rules = next((each for each in monitor.ledgers if isinstance(each, RepositoryRules)), None)
        self._lock = asyncio.Lock()
        self._asked: set[str] = set()
        self._told: list[str] = []
        self.offers_import = False
        """Set by a view before the session starts."""
        self.loaded = AgentSetup()

    async def settle(self) -> bool:
        """Runs before the agent starts and before each turn. Returns whether what the agent may load has changed."""
        async with self._lock:
            if self.offers_import:
                self.offers_import = False
                await offer_import(self._workspace, self._approver, self._bus)
            found = await asyncio.to_thread(find_setup, self._kind.name, self._workspace.root, self._workspace.cwd)
            before, self.loaded = self.loaded, AgentSetup()
            try:
                await self._ask(found)
                self.loaded = await asyncio.to_thread(self._store.load, found)
            except OSError as error:
                self._bus.notice("error", f"Cannot keep what you trust in {self._store.folder}: {error.strerror}.")
            if self._rules and self.loaded != before:
                self._rules.allow(allowed(self._workspace, found).rules if self.loaded.snapshot else ())
            await self._tell(found)
            return self.loaded != before

    async def _ask(self, found: Found) -> None:
        if not self._approver.can_answer_now or not self._store.untrusted(found):
            return
        if found.digest in self._asked or self._store.is_declined(found):
            return
        answer = await self._approver.ask(await asyncio.to_thread(trust_card, self._kind.title, found, self._store))
        if answer is not WITHDRAWN:
            self._asked.add(found.digest)
        if answer.value == TRUST.value:
            await asyncio.to_thread(trust, self._workspace, found)
        elif answer.value == DECLINE.value:
            self._store.decline(found)

    async def _tell(self, found: Found) -> None:
        """Says each thing once, until it changes."""
        state = ""
        if self.loaded.snapshot:
            state = f"Using the repository's trusted set-up: {counted(found.items)}."
        elif found.items:
            state = f"Left out, since it is not trusted: {counted(found.items)}. `sentinel trust` shows it and asks."
        others = await asyncio.to_thread(left_out, self._workspace, found, self._rules)
        if state and state not in self._told:
            self._bus.notice("info" if self.loaded.snapshot else "warning", state)
        if fresh := [each for each in others if each not in self._told]:
            self._bus.notice("info", "Left out of the repository's set-up:\n" + name_some(fresh, MAX_NOTES, "\n"))
        self._told = [state, *others]
