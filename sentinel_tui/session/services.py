"""Joins the parts that one session is made of."""

import asyncio
import secrets
from collections.abc import Callable
from functools import partial
from typing import IO, Protocol

from msgspec import structs

from sentinel_tui.agents.catalog import AGENTS, AgentKind
from sentinel_tui.errors import SessionError, UsageError
from sentinel_tui.journal.bus import EventBus
from sentinel_tui.journal.options import Options
from sentinel_tui.journal.redaction import Redactor
from sentinel_tui.journal.store import Journal
from sentinel_tui.policy.monitor import Monitor
from sentinel_tui.repo.blank import BLANK
from sentinel_tui.repo.files import open_locked
from sentinel_tui.repo.protection import Protection
from sentinel_tui.sandbox.reaper import Reaper
from sentinel_tui.session.aftercheck import AfterCheck, is_guarded
from sentinel_tui.session.authorizer import Authorizer
from sentinel_tui.session.budget import BudgetEnforcer
from sentinel_tui.session.host import Life, SessionHost
from sentinel_tui.session.ledger_watch import LedgerWatch
from sentinel_tui.session.minting import Minter
from sentinel_tui.session.pending_cards import PendingCards
from sentinel_tui.session.sandbox_denials import SandboxDenials
from sentinel_tui.session.steps import Steps
from sentinel_tui.session.timeline import Timeline
from sentinel_tui.spend.limits import Amounts
from sentinel_tui.spend.wording import Wording
from sentinel_tui.workspace.config import Config, chosen_agent
from sentinel_tui.workspace.limits import asked_for, with_limits
from sentinel_tui.workspace.rules.approvals import ApprovalStore
from sentinel_tui.workspace.sandbox_loader import build_sandbox
from sentinel_tui.workspace.workspace import Workspace


class Owner(Life, Protocol):
    """What the parts ask of their session."""

    def interrupt(self) -> None: ...

    def halt(self) -> None: ...

    def show_activity(self) -> None: ...


class SessionServices:
    def __init__(
        self,
        owner: Owner,
        workspace: Workspace,
        options: Options,
        config: Config,
        resume: str | None,
        build_monitor: Callable[[Workspace, Options], Monitor],
        *,
        attended: bool,
    ) -> None:
        workspace.prepare()
        self.workspace = workspace
        self.journal = Journal(workspace.journal_file, Redactor(workspace.environment, workspace.root))
        if resume is None:
            self.id, options = (secrets.token_hex(4), options)
        else:
            self.id, options = self._resumed(resume, options)
        self.kind = chosen_agent(options.agent or "builtin", config)
        _require_enforceable(self.kind, options, config)
        self.options = options = structs.replace(options, agent=self.kind.name)
        self.monitor = monitor = build_monitor(workspace, options)
        monitor.is_attended = attended
        self.bus = bus = EventBus(self.journal, self.id)
        self.minter = Minter(monitor, bus, options)
        self._lease = self._claimed()
        self.journal.begin(self.id, workspace.root, options)

        self.pending_cards = pending_cards = PendingCards(bus, owner.show_activity)
        self.budget_enforcer = BudgetEnforcer(
            bus, pending_cards, options, config, self._store_limits, owner.interrupt, is_attended=attended
        )
        if self.kind.enforces.usage == "none":
            self.budget_enforcer.go_unmetered()
        self.timeline = timeline = Timeline(
            workspace, bus, partial(is_guarded, monitor.locations, Protection(monitor.locations))
        )
        self.ledger_watch = LedgerWatch(monitor.ledgers, bus)
        self.ledger_watch.listeners.append(pending_cards.review)
        self.reaper = Reaper()
        self.sandbox = build_sandbox(workspace, monitor.locations, self.reaper.note_placeholder)
        monitor.host_ports = self.sandbox.host_ports
        self.authorizer = authorizer = Authorizer(
            bus, pending_cards, ApprovalStore(workspace, monitor), self.minter, timeline
        )
        self.aftercheck = AfterCheck(monitor, bus, pending_cards, timeline, authorizer)
        self.blocks = SandboxDenials(monitor.locations, pending_cards, authorizer, is_attended=attended)
        self.steps = Steps(bus, timeline, self.sandbox, self.aftercheck, self.blocks, self.reaper, owner.halt)
        self.host = SessionHost(monitor, bus, pending_cards, self.budget_enforcer, authorizer, self.steps, owner)
        self.is_open = False
        self.no_sandbox = ""
        """Why commands run uncontained."""

    def mark_children(self) -> None:
        """From here on, whatever the session starts ends with it."""
        if not self.host.environment:
            self.host.environment = {**self.workspace.environment, **self.reaper.start(self.timeline.heartbeat)}

    async def open(self) -> None:
        """Sets up the sandbox and takes the first checkpoint, once."""
        if not self.is_open:
            self.mark_children()
            await asyncio.gather(self._open_sandbox(), self.timeline.open(), self.minter.open())
            self.is_open = True

    async def close(self) -> None:
        self.steps.background.close()
        await self.sandbox.close()
        await asyncio.to_thread(self.reaper.close)
        await self.timeline.close()
        await self.bus.flush()
        self.journal.close()
        self._lease.close()

    async def _open_sandbox(self) -> None:
        try:
            self.no_sandbox = await self._try_sandbox()
            self.monitor.has_sandbox = not self.no_sandbox
        finally:
            self.host.sandbox_known.set()

    async def _try_sandbox(self) -> str:
        if self.options.sandbox is False:
            return "You turned it off with --no-sandbox."
        if not self.kind.enforces.sandbox:
            return f"{self.kind.title} runs its commands where Sentinel cannot contain them."
        return await self.sandbox.open(self.host.environment)

    def _store_limits(self, amounts: Amounts) -> None:
        self.options = with_limits(self.options, amounts)
        self.bus.keep(lambda: self.journal.begin(self.id, self.workspace.root, self.options))

    def _resumed(self, prefix: str, given: Options) -> tuple[str, Options]:
        record = self.journal.find(self.workspace.root, prefix)
        if record.root != self.workspace.root:
            raise SessionError(f"Session {record.id} belongs to {record.root}. Resume it from there.")
        if given.agent and given.agent != record.options.agent:
            raise SessionError(f"Session {record.id} ran with {record.options.agent}. Leave out --agent to resume it.")
        changes = {name: value for name, value in structs.asdict(given).items() if value is not None}
        for name in ("until", "exec", "write", "base_url"):
            if name not in changes and BLANK in str(getattr(record.options, name)):
                flag = f"--{name.replace('_', '-')}"
                raise SessionError(f"Session {record.id} had a secret in {flag}, which is not stored. Give it again.")
        return record.id, structs.replace(record.options, **changes)

    def _claimed(self) -> IO[str]:
        path = self.workspace.state / "claims" / self.id
        try:
            path.parent.mkdir(exist_ok=True)
            return open_locked(path, wait=False)
        except BlockingIOError:
            raise SessionError(f"Session {self.id} is open in another terminal. Close it there first.") from None
        except OSError as error:
            raise SessionError(f"Cannot write to {path.parent}: {error.strerror}. Fix that, then try again.") from error


def _require_enforceable(kind: AgentKind, options: Options, config: Config) -> None:
    if kind.enforces.usage == "none" and (unkept := asked_for(options, config, "dollars", "tokens")):
        raise UsageError(
            f"{kind.title} does not report its usage, so Sentinel cannot keep a limit of {Wording().amounts(unkept)}."
            " Remove that limit, and use --turns or --time."
        )
    if options.team and not kind.enforces.subagents:
        able = ", ".join(name for name, each in AGENTS.items() if each.enforces.subagents)
        raise UsageError(f"{kind.title} has no supervised sub-agents. For a team, choose one of: {able}.")
