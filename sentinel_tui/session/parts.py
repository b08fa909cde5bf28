"""How a session's parts are built and joined."""

import asyncio
from abc import ABC, abstractmethod
from collections.abc import Callable, Coroutine
from functools import partial
from itertools import dropwhile
from typing import Any

from msgspec import structs

from sentinel_tui.agents.native_launch import NativeLaunch
from sentinel_tui.agents.protocol import AgentError
from sentinel_tui.agents.script import Script
from sentinel_tui.checkpoints.records import Checkpoint
from sentinel_tui.journal.bus import EventBus
from sentinel_tui.journal.events import (
    Activity,
    Became,
    Checkpointed,
    Event,
    Minted,
    Prompted,
    TurnEnded,
)
from sentinel_tui.journal.options import Options
from sentinel_tui.journal.redaction import Redactor
from sentinel_tui.journal.store import Journal
from sentinel_tui.policy.after_check import is_guarded
from sentinel_tui.policy.monitor import Monitor
from sentinel_tui.repo.protection import Protection
from sentinel_tui.repo.worktrees import AgentWorktrees
from sentinel_tui.session.aftercheck import AfterCheck
from sentinel_tui.session.agent_lifecycle import AgentLauncher, AgentLifecycle
from sentinel_tui.session.approver import Approver, CardApprover, DeferredApprover
from sentinel_tui.session.budget import BudgetEnforcer
from sentinel_tui.session.checkpoint_router import Suspect
from sentinel_tui.session.commands import CommandRunner
from sentinel_tui.session.controls import AgentControls
from sentinel_tui.session.host import SessionHost
from sentinel_tui.session.inbox import Inbox
from sentinel_tui.session.ledger_watch import LedgerWatch
from sentinel_tui.session.loading.loader import SetupLoader
from sentinel_tui.session.minting import Minter
from sentinel_tui.session.native_host import NativeSessionHost
from sentinel_tui.session.notes import Notes, taken_back_words, undo_note
from sentinel_tui.session.opening import agent_for, id_and_options, why_no_sandbox
from sentinel_tui.session.own_commands import OwnCommands
from sentinel_tui.session.pending_cards import PendingCards
from sentinel_tui.session.planning import Planning
from sentinel_tui.session.repository_trust import RepositoryTrust
from sentinel_tui.session.steering import Steering
from sentinel_tui.session.timeline import Timeline
from sentinel_tui.session.tool_call import ToolCalls
from sentinel_tui.session.turn import Prompt, Turn
from sentinel_tui.session.turns import Turns
from sentinel_tui.session.worker import Worker
from sentinel_tui.session.worktree_setup import WorktreeSetup
from sentinel_tui.spend.limits import Amounts
from sentinel_tui.workspace.config import Config, load_config
from sentinel_tui.workspace.limits import with_limits
from sentinel_tui.workspace.policy_loader import session_monitor
from sentinel_tui.workspace.rules.approvals import ApprovalStore
from sentinel_tui.workspace.session_lock import lock_session
from sentinel_tui.workspace.workspace import Workspace
from sentinel_tui.worktrees.entering import with_own_environment
from sentinel_tui.worktrees.records import worktree_at
from sentinel_tui.worktrees.removal import hold


class SessionParts(ABC):
    """Builds each part, and passes on what one tells another. `Session` adds what a view may ask."""

    lifecycle: AgentLifecycle
    _turns: Turns

    def __init__(
        self,
        workspace: Workspace,
        options: Options,
        *,
        resume: str | None = None,
        script: Script | None = None,
        attended: bool = True,
        build_monitor: Callable[[Workspace, Options], Monitor] | None = None,
        config: Config | None = None,
        on_config_error: Callable[[str], None] | None = None,
        native: NativeLaunch | None = None,
    ) -> None:
        """Unattended, whatever would be asked is refused. `on_config_error` hears of options that cannot work."""
        config = config or load_config(workspace)
        build_monitor = build_monitor or partial(session_monitor, config=config)
        workspace.prepare()
        self.worktree = worktree_at(workspace, workspace.root)
        self.config = config
        self.journal = Journal(workspace.journal_file, Redactor(workspace.environment, workspace.root))
        self.id, options = id_and_options(self.journal, workspace, options, resume)
        self.kind = agent_for(options, config)
        self._native = native
        if native:
            self.kind = structs.replace(self.kind, controls=frozenset())  # The person has the agent's own.
        self.options = structs.replace(options, agent=self.kind.name, ask=options.ask or config.ask, worktree=None)
        if self.worktree:
            is_contained = not why_no_sandbox(self.kind, self.options)
            workspace = with_own_environment(workspace, self.worktree, has_own_loopback=is_contained)
        self.workspace = workspace
        self.monitor = build_monitor(workspace, self.options)
        first_commit = self.monitor.note_first_commit(None if resume is None else options.first_commit)
        self.options = structs.replace(self.options, first_commit=first_commit)
        self.monitor.worktrees = AgentWorktrees(workspace.history_folder)
        self.bus = EventBus(self.journal, self.id)
        self.activity: Activity = "starting"
        self.notes = Notes()
        self._other_tasks: set[asyncio.Task[None]] = set()
        self._own_command_tasks: set[asyncio.Task[None]] = set()
        self._opening = asyncio.Lock()
        self._is_open = False
        self._is_closed = False
        self.taken_back_at_close = ""
        """What to tell the person, if closing undid changes whose question was still open."""
        self._build_authority(attended=attended)
        self._lock = lock_session(workspace, self.id)
        self.journal.begin(self.id, workspace.root, self.options)
        self._build_call_path(config)
        self._build_agent(script, on_config_error)
        self._build_turns()
        self._build_controls()
        self._enter_worktree()
        self.bus.listeners.append(self._note_undo)
        if resume is not None:
            self._recall()

    def _build_authority(self, *, attended: bool) -> None:
        """The parts through which a person gives authority."""
        bus, monitor = self.bus, self.monitor
        self._worker = Worker()
        self._cards = PendingCards(bus, self._get_turn, on_change=self._show_activity)
        self._approvals = ApprovalStore(self.workspace, monitor)
        self.ledger_watch = LedgerWatch(monitor.ledgers, bus, on_change=self._cards.review)
        self.minter = Minter(self._approvals, bus, self.options, on_grant=self._cards.review)
        self.inbox = Inbox(
            bus, self._approvals, self.minter, takes_questions=bool(self.options.loop), check=self.options.until
        )
        self._approver: Approver
        if attended:
            self._approver = CardApprover(self._cards, monitor.locations, self._get_turn)
        else:
            self._approver = DeferredApprover(self.inbox, monitor.locations)

    def _build_call_path(self, config: Config) -> None:
        """The parts that a tool call passes through."""
        bus, locations = self.bus, self.monitor.locations
        self.budget_enforcer = BudgetEnforcer(
            bus, self._approver, self.options, config, on_raise=self._store_limits, on_time_up=self.interrupt
        )
        if self.kind.enforces.usage == "none":
            self.budget_enforcer.go_unmetered()
        self.timeline = Timeline(
            self.workspace,
            bus,
            guarded=partial(is_guarded, locations, Protection(locations)),
            turn_number=lambda: self.turn,
            on_stray_change=self._on_stray_change,
        )
        self.commands = CommandRunner(
            self.workspace,
            locations,
            config,
            heartbeat=self.timeline.heartbeat,
            why_no_sandbox=why_no_sandbox(self.kind, self.options),
            wanted_level=self.options.ask,
            backend=self.options.sandbox_backend,
        )
        self._aftercheck = AfterCheck(
            monitor=self.monitor,
            bus=bus,
            worker=self._worker,
            approver=self._approver,
            minter=self.minter,
            timeline=self.timeline,
            level=lambda: self.commands.level,
            halt=self._halt,
            tell_agent=self.notes.add,
        )
        self._steering = Steering(
            bus,
            self._get_turn,
            is_call_running=lambda: bool(self.tool_calls.running),
            on_heard=self._start_preflight,
        )
        self.tool_calls = ToolCalls(
            bus=bus,
            worker=self._worker,
            approvals=self._approvals,
            approver=self._approver,
            minter=self.minter,
            budget_enforcer=self.budget_enforcer,
            timeline=self.timeline,
            commands=self.commands,
            aftercheck=self._aftercheck,
            steering=self._steering,
            is_exec_stated=self.options.exec is not None,
            current_turn=self._get_turn,
        )

    def _build_agent(self, script: Script | None, on_config_error: Callable[[str], None] | None) -> None:
        """The parts that face the agent."""
        self.planning = Planning(
            monitor=self.monitor,
            bus=self.bus,
            approver=self._approver,
            minter=self.minter,
            notes=self.notes,
            has_own_mode="plan" in self.kind.controls,
            current_agent=lambda: None if self.lifecycle.launching.locked() else self.lifecycle.agent,
            current_turn=self._get_turn,
            review_cards=self._cards.review,
            spawn=self._spawn,
            send=self.send,
        )
        self.loader = SetupLoader(
            agent=self.kind.name,
            is_team=bool(self.options.team),
            monitor=self.monitor,
            workspace=self.workspace,
            bus=self.bus,
            worker=self._worker,
            approver=self._approver,
            commands=self.commands,
            tool_calls=self.tool_calls,
            open_session=self.open,
        )
        build_host: Callable[..., SessionHost] = SessionHost
        if self._native:
            build_host = partial(
                NativeSessionHost,
                turns=lambda: self._turns,
                interrupt=self.interrupt,
                on_model=lambda model: self.lifecycle.note_model(model),
            )
        self.host = build_host(
            loader=self.loader,
            steering=self._steering,
            planning=self.planning,
            tool_calls=self.tool_calls,
            commands=self.commands,
            monitor=self.monitor,
            bus=self.bus,
            approver=self._approver,
            budget_enforcer=self.budget_enforcer,
            notes=self.notes,
            current_turn=self._get_turn,
            on_unprompted_start=self._on_unprompted_start,
            on_unprompted_end=self._on_unprompted_end,
        )
        self.trust = RepositoryTrust(self.workspace, self.kind, self.monitor, self.bus, self._approver)
        launcher = AgentLauncher(
            kind=self.kind,
            current_options=lambda: self.options,
            workspace=self.workspace,
            script=script,
            roles=lambda: {name: role.about for name, role in self.monitor.roles.items()},
            agent_setup=lambda: self.trust.loaded,
            host=self.host,
            loader=self.loader,
            bus=self.bus,
            commands=self.commands,
            budget_enforcer=self.budget_enforcer,
            open_session=self.open,
            native=self._native,
        )
        self.lifecycle = AgentLifecycle(
            launcher,
            current_turn=self._get_turn,
            close_cards=self._close_cards,
            finish_steps=self._finish_steps,
            on_change=self._show_activity,
            on_config_error=on_config_error,
        )

    def _build_turns(self) -> None:
        self._turns = Turns(
            kind=self.kind,
            loader=self.loader,
            bus=self.bus,
            cards=self._cards,
            lifecycle=self.lifecycle,
            steering=self._steering,
            planning=self.planning,
            minter=self.minter,
            budget_enforcer=self.budget_enforcer,
            timeline=self.timeline,
            commands=self.commands,
            aftercheck=self._aftercheck,
            notes=self.notes,
            start_agent=lambda: asyncio.shield(self._spawn(self.start())),
            set_up_worktree=self.set_up_worktree,
            is_open=lambda: self._is_open,
            is_closed=lambda: self._is_closed,
            on_change=self._show_activity,
        )

    def _build_controls(self) -> None:
        self.controls = AgentControls(
            loader=self.loader,
            kind=self.kind,
            bus=self.bus,
            lifecycle=self.lifecycle,
            budget_enforcer=self.budget_enforcer,
            notes=self.notes,
            options=lambda: self.options,
            store_options=self._store_options,
            is_busy=lambda: bool(self._turns.task) or not self.lifecycle.resting.is_set(),
        )
        self._own_commands = OwnCommands(
            cwd=self.workspace.cwd,
            bus=self.bus,
            commands=self.commands,
            timeline=self.timeline,
            redaction=self.tool_calls.redaction,
            notes=self.notes,
            wait_until_ready=self._wait_to_tell_changes_apart,
        )

    def _enter_worktree(self) -> None:
        self._worktree_lock = self.worktree and hold(self.workspace, self.worktree)
        self._setup = self.worktree and WorktreeSetup(
            self.workspace,
            self.worktree,
            bus=self.bus,
            approver=self._approver,
            inbox=self.inbox,
            commands=self.commands,
            tool_calls=self.tool_calls,
        )

    def _recall(self) -> None:
        """Picks up the ceiling, the turn count, any undo that the agent has not heard of, and a waiting question."""
        self.minter.recall(self.journal.events(self.id, only=Minted))
        self.planning.recall()
        for event in self.journal.events(self.id, since_last=Prompted):
            if isinstance(event, Prompted):
                self._turns.current = Turn(event.turn)
            self._note_undo(event)
        recent = self.journal.events(self.id, since_last=TurnEnded)
        unfinished = dropwhile(lambda event: not isinstance(event, Prompted), recent)
        self._aftercheck.recall_new_files(event.checkpoint for event in unfinished if isinstance(event, Checkpointed))

    # What the parts call back

    @abstractmethod
    async def open(self) -> None: ...

    @abstractmethod
    async def set_up_worktree(self) -> None: ...

    @abstractmethod
    async def start(self) -> None: ...

    @abstractmethod
    def send(self, text: str, typed: str | None = None) -> None: ...

    @abstractmethod
    def interrupt(self) -> None: ...

    @property
    def current_turn(self) -> Turn:
        return self._turns.current

    @property
    def turn(self) -> int:
        return self.current_turn.number

    def _get_turn(self) -> Turn:
        return self.current_turn

    def _start_preflight(self, message: Prompt) -> None:
        if self.lifecycle.agent:
            self.minter.start_preflight(message.typed, self.lifecycle.agent.complete)

    async def _wait_to_tell_changes_apart(self) -> None:
        """Only the tracer can tell the person's changes from the agent's while both work."""
        await asyncio.shield(self._spawn(self.open()))
        is_traced = await self.commands.has_sandbox() and self.commands.sandbox.is_tracing
        if self._turns.task and not is_traced:
            self.bus.notice("info", "Your command runs when this turn ends, so that its changes count as yours.")
            await asyncio.wait([self._turns.task])

    def _halt(self) -> None:
        self.current_turn.why_halted = "files changed beyond what the agent may edit"
        self.interrupt()

    def _close_cards(self) -> None:
        self.current_turn.is_stopping = True
        self._cards.withdraw_after_step_cards()
        self._cards.cancel_all()

    async def _finish_steps(self) -> None:
        await self.loader.close()
        for call_id in list(self.tool_calls.running):
            await self.host.finished(call_id, "The agent stopped before this finished.", ok=False)

    def _store_limits(self, amounts: Amounts) -> None:
        self._store_options(with_limits(self.options, amounts))

    def _store_options(self, options: Options) -> None:
        self.options = options
        self.bus.keep(partial(self.journal.begin, self.id, self.workspace.root, self.options))

    def _note_undo(self, event: Event) -> None:
        if isinstance(event, Checkpointed) and event.checkpoint.note.kind in ("undo", "restore", "redo"):
            self.notes.add([undo_note(event.checkpoint)])
            if self._is_closed and event.checkpoint.note.is_automatic:
                self.taken_back_at_close = taken_back_words(event.checkpoint, self.workspace.root)

    def _on_stray_change(self, checkpoint: Checkpoint, suspect: Suspect) -> None:
        async def check() -> None:
            self.notes.add(await self._aftercheck.check_between_steps(checkpoint, is_agents_work=suspect == "agent"))

        if not self._is_closed and (suspect == "agent" or self.tool_calls.background.lingers):
            self._spawn(check())

    def _on_unprompted_start(self) -> None:
        self.lifecycle.resting.clear()
        self._show_activity()

    def _on_unprompted_end(self, problem: AgentError | None) -> None:
        self.lifecycle.resting.set()
        if problem:
            self._spawn(self.lifecycle.fail(problem))
        self._show_activity()

    def _spawn(self, job: Coroutine[Any, Any, None]) -> asyncio.Task[None]:
        """Runs a job beside the turns. `idle` waits for it."""
        task = asyncio.create_task(job)
        self._other_tasks.add(task)
        task.add_done_callback(self._other_tasks.discard)
        return task

    def _show_activity(self) -> None:
        activity: Activity
        if self._cards:
            activity = "waiting"
        elif self._turns.task or self._own_command_tasks or not self.lifecycle.resting.is_set():
            activity = "working"
        elif self.lifecycle.launching.locked():
            activity = "starting"
        elif self.lifecycle.agent:
            activity = "idle"
        else:
            activity = "stopped"
        if activity != self.activity:
            self.activity = activity
            self.bus.emit(Became(activity))
