"""One session: its agent's life and its turns."""

import asyncio
import fcntl
import secrets
from collections import deque
from collections.abc import Callable, Coroutine
from typing import IO, Any

from msgspec import structs

from sentinel_tui.agents.catalog import agent_kind
from sentinel_tui.agents.protocol import Agent, AgentError, BudgetReached, Setup
from sentinel_tui.agents.script import Script
from sentinel_tui.checkpoints.records import Checkpoint, HistoryError
from sentinel_tui.policy.calls import MAIN
from sentinel_tui.policy.monitor import Monitor
from sentinel_tui.sandbox.reaper import Reaper
from sentinel_tui.session.aftercheck import AfterCheck
from sentinel_tui.session.blocks import Blocks
from sentinel_tui.session.cards import Answer
from sentinel_tui.session.clearance import Clearance
from sentinel_tui.session.config import load_config
from sentinel_tui.session.containment import Containment
from sentinel_tui.session.desk import Desk
from sentinel_tui.session.errors import SessionError
from sentinel_tui.session.events import (
    Activity,
    Became,
    Checkpointed,
    Ending,
    Event,
    Metered,
    Minted,
    Prompted,
    Started,
    Stored,
    TurnEnded,
)
from sentinel_tui.session.feed import Feed
from sentinel_tui.session.host import SessionHost
from sentinel_tui.session.journal import Journal
from sentinel_tui.session.keeper import Keeper
from sentinel_tui.session.ledger_watch import LedgerWatch
from sentinel_tui.session.limits import with_config, with_limits
from sentinel_tui.session.minting import Minter
from sentinel_tui.session.options import Options
from sentinel_tui.session.purse import Purse
from sentinel_tui.session.secrecy import Redactor
from sentinel_tui.session.steps import Steps
from sentinel_tui.session.timeline import Timeline
from sentinel_tui.session.wiring import session_monitor
from sentinel_tui.session.workspace import Workspace
from sentinel_tui.spend.budget import Amounts

LONGEST_PROMPT = 1_000_000


class Session:
    def __init__(
        self,
        workspace: Workspace,
        options: Options,
        *,
        resume: str | None = None,
        script: Script | None = None,
        attended: bool = True,
        build_monitor: Callable[[Workspace, Options], Monitor] = session_monitor,
    ) -> None:
        """Unattended, whatever would be asked is refused."""
        workspace.prepare()
        self.workspace = workspace
        self._script = script
        self._journal = Journal(workspace.journal_file, Redactor(workspace.environment))
        self.id, self.options = (secrets.token_hex(4), options) if resume is None else self._resumed(resume, options)
        try:
            self._kind = agent_kind(self.options.agent or "builtin")
        except AgentError as error:
            raise SessionError(str(error)) from error
        config = load_config(workspace)
        self.options = with_config(structs.replace(self.options, agent=self._kind.name), config)
        self.monitor = monitor = build_monitor(workspace, self.options)
        monitor.is_attended = attended
        self._feed = feed = Feed(self._journal, self.id)
        self._minter = Minter(monitor, feed, self.options)
        self._claim = self._claimed()
        self._journal.begin(self.id, workspace.root, self.options)

        self._desk = desk = Desk(feed, self._show_activity)
        self.purse = Purse(feed, desk, self.options, config, self._store_limits, self.interrupt, is_attended=attended)
        self.timeline = Timeline(workspace, feed)
        self.ledger_watch = LedgerWatch(monitor.ledgers, feed)
        self.ledger_watch.listeners.append(desk.review)
        self._containment = Containment(workspace, monitor.places)
        monitor.host_ports = self._containment.host_ports
        clearance = Clearance(feed, desk, Keeper(workspace, monitor), self._minter, self.timeline)
        self._aftercheck = aftercheck = AfterCheck(monitor, feed, desk, self.timeline, clearance)
        self._blocks = blocks = Blocks(monitor.places, desk, clearance, is_attended=attended)
        steps = Steps(feed, self.timeline, self._containment, aftercheck, blocks, self._halt)
        self._host = SessionHost(monitor, feed, desk, self.purse, clearance, steps, self)
        self._no_sandbox = ""
        self._halted = False
        self._reaper = Reaper()
        self._agent: Agent | None = None
        self._queue: deque[tuple[str, str]] = deque()
        self._worker: asyncio.Task[None] | None = None
        self._turn: asyncio.Task[None] | None = None
        self._chores: set[asyncio.Task[None]] = set()
        self._launching = asyncio.Lock()
        self._last_fault = ""
        self._opened = self._awake = self._closed = False
        self.activity: Activity = "starting"
        self.subscribe(self._note_undo)
        self.subscribe(self._on_checkpoint)
        if resume is not None:
            self._recall()

    @property
    def turn(self) -> int:
        return self.timeline.turn

    def past(self) -> list[Stored]:
        return self._journal.events(self.id)

    def subscribe(self, listener: Callable[[Event], None]) -> None:
        self._feed.listeners.append(listener)

    def meter(self) -> Metered:
        return self.purse.meter()

    async def start(self) -> None:
        """Takes the first checkpoint and starts the agent. A fault is shown, and the next prompt tries again."""
        async with self._launching:
            self._show_activity()
            try:
                if self._agent is None and not self._closed:
                    self.ledger_watch.start()
                    await self._launch()
            except Exception as error:
                await self._fail(error)
        self._show_activity()

    def send(self, text: str, typed: str | None = None) -> None:
        """Starts a turn, or queues it behind the one that runs. Only `typed`, the part not pasted, can mint."""
        if len(text) > LONGEST_PROMPT:
            self._feed.notice("error", f"That prompt has {len(text):,} characters. The limit is {LONGEST_PROMPT:,}.")
            return
        self._queue.append((text, text if typed is None else typed))
        if self._worker is None:
            self._worker = asyncio.create_task(self._work_through_queue())
        self._show_activity()

    async def idle(self) -> None:
        while pending := {task for task in (self._worker, *self._chores) if task}:
            await asyncio.wait(pending)

    def answer(self, card_id: str, value: str, text: str = "") -> None:
        self._desk.answer(card_id, Answer(value, text))

    def interrupt(self) -> None:
        self._queue.clear()
        self._desk.close()
        if self._turn and not self._turn.cancelling():
            self._turn.cancel()
        elif self._turn is None and (self._awake or self._desk):
            # Work that nobody prompted has no turn to cancel. The next prompt resumes the conversation.
            self._chore(self._drop_agent())

    async def close(self) -> None:
        if self._closed:
            return
        self._closed = True
        self.ledger_watch.stop()
        self.interrupt()
        await self.idle()
        async with self._launching:
            await self._drop_agent()
        await self._containment.close()
        await asyncio.to_thread(self._reaper.close)
        await self.timeline.close()
        self._journal.close()
        self._claim.close()

    def _resumed(self, prefix: str, given: Options) -> tuple[str, Options]:
        record = self._journal.find(self.workspace.root, prefix)
        if record.root != self.workspace.root:
            raise SessionError(f"Session {record.id} belongs to {record.root}. Resume it from there.")
        if given.agent and given.agent != record.options.agent:
            raise SessionError(f"Session {record.id} ran with {record.options.agent}. Leave out --agent to resume it.")
        changes = {name: value for name, value in structs.asdict(given).items() if value is not None}
        return record.id, structs.replace(record.options, **changes)

    def _claimed(self) -> IO[str]:
        path = self.workspace.state / "claims" / self.id
        try:
            path.parent.mkdir(exist_ok=True)
            claim = path.open("w")
        except OSError as error:
            raise SessionError(f"Cannot write to {path.parent}: {error.strerror}.") from error
        try:
            fcntl.flock(claim, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            claim.close()
            raise SessionError(f"Session {self.id} is open in another terminal. Close it there first.") from None
        return claim

    def _recall(self) -> None:
        """Picks up the ceiling, the turn count, and any undo that the agent has not heard of."""
        self._minter.recall(self._journal.events(self.id, only=Minted))
        for event in self._journal.events(self.id, since_last=Prompted):
            if isinstance(event, Prompted):
                self.timeline.turn = event.turn
            self._note_undo(event)

    def _on_checkpoint(self, event: Event) -> None:
        if not isinstance(event, Checkpointed):
            return
        self._containment.noticed(event.checkpoint)
        if event.checkpoint.note.kind == "person" and not self._closed and self._aftercheck.suspects(event.checkpoint):
            self._chore(self._check_between_steps(event.checkpoint))

    async def _check_between_steps(self, checkpoint: Checkpoint) -> None:
        if await asyncio.to_thread(self._reaper.has_commands):
            finding = await self._aftercheck.check_between_steps(checkpoint)
            self._host.notes += filter(None, [finding.note])
            if finding.stops:
                self._halt()

    def _note_undo(self, event: Event) -> None:
        if isinstance(event, Checkpointed) and event.checkpoint.note.kind in ("undo", "restore", "redo"):
            paths = [change.path for change in event.checkpoint.changes]
            named = ", ".join(map(ascii, paths[:30])) + (f" and {len(paths) - 30} more" if len(paths) > 30 else "")
            self._host.notes.append(
                f"The user took back earlier changes ({event.checkpoint.note.label}). These files changed: {named}."
                " Read them again before you edit them, and do not redo that work unless asked."
            )

    def _store_limits(self, amounts: Amounts) -> None:
        self.options = with_limits(self.options, amounts)
        self._feed.keep(lambda: self._journal.begin(self.id, self.workspace.root, self.options))

    async def _launch(self) -> None:
        options, workspace = self.options, self.workspace
        if self._script is None and (missing := self._kind.missing(workspace.environment, options.base_url)):
            raise AgentError(f"{self._kind.title} is not ready: {missing}.")
        if not self._host.environment:
            self._host.environment = {**workspace.environment, **self._reaper.start()}
        conversation = self._journal.conversation(self.id)
        environment = self._host.environment
        setup = Setup(
            workspace.root,
            workspace.cwd,
            environment,
            options.model,
            options.base_url,
            conversation,
            self._script,
            team=bool(options.team),
            roles={name: role.about for name, role in self.monitor.roles.items()},
        )
        self._agent = agent = await asyncio.to_thread(self._kind.build, setup, self._host)
        first_checkpoint = asyncio.ensure_future(asyncio.sleep(0) if self._opened else self._open())
        try:
            model = await agent.start()
        finally:
            await first_checkpoint
        self._opened = True
        await self.purse.expect(model)
        self._feed.emit(Started(self._kind.name, model, self._script is not None, self._no_sandbox))

    async def _open(self) -> None:
        async def open_sandbox() -> str:
            if self.options.sandbox is False:
                return "You turned it off with --no-sandbox."
            if not self._kind.can_contain:
                return f"{self._kind.title} runs its commands where Sentinel cannot contain them."
            return await self._containment.open(self._host.environment)

        self._no_sandbox, *_ = await asyncio.gather(open_sandbox(), self.timeline.open(), self._minter.open())
        self.monitor.has_sandbox = not self._no_sandbox

    async def _work_through_queue(self) -> None:
        try:
            while self._queue:
                await self._take_turn(*self._queue.popleft())
        finally:
            self._worker = None
            self._show_activity()

    async def _take_turn(self, text: str, typed: str) -> None:
        self.timeline.turn += 1
        self.purse.declined = self._halted = self._desk.is_closed = False
        self._host.refusals.forgive(MAIN)
        self._blocks.left.clear()
        self._feed.emit(Prompted(self.turn, text))
        self._feed.keep(lambda: self._journal.touch(self.id, text))
        ending: Ending = "done"
        self._turn = asyncio.create_task(self._prompt(text, typed))
        try:
            await self._turn
        except asyncio.CancelledError:
            ending = "interrupted"
        except BudgetReached:
            ending = "budget"
        except Exception as error:
            await self._fail(error)
        finally:
            self._turn = None
            self.purse.end_turn()
        if self._agent is None and ending == "done":
            ending = "failed"
        await self._minter.abandon()
        if self._halted or MAIN in self._host.refusals.given_up:
            ending = "halted"
        await self._end_turn("budget" if self.purse.declined else ending)

    async def _prompt(self, text: str, typed: str) -> None:
        await asyncio.shield(self._chore(self.start()))
        if self._agent is None:
            return
        if not await self.purse.begin_turn():
            raise BudgetReached
        self._minter.begin(typed, self._agent.consult)
        await self._agent.prompt(text, self._host.take_notes())
        # What this prompt mints must be there for the next one, even if this turn needed none of it.
        await self._minter.settled()

    async def _end_turn(self, ending: Ending) -> None:
        if ending != "done" and self._queue and ending != "interrupted":
            self._feed.notice(
                "warning", "Not sent, since the turn stopped early:\n" + "\n".join(text for text, _ in self._queue)
            )
            self._queue.clear()
        try:
            if self._opened:
                await self.timeline.catch_up()
        except HistoryError as error:
            self._feed.notice("error", str(error))
        self._feed.emit(TurnEnded(self.turn, ending))

    async def _fail(self, error: Exception) -> None:
        plain = isinstance(error, AgentError | HistoryError | SessionError)
        unexpected = f"The agent stopped on {type(error).__name__}: {error}. Send a prompt to start it again."
        message = str(error) if plain else unexpected
        # A prompt given at the start meets the same fault as the start itself.
        if self.turn > 1 or message != self._last_fault:
            self._feed.notice("error", message)
        self._last_fault = message
        await self._drop_agent()

    async def _drop_agent(self) -> None:
        agent, self._agent = self._agent, None
        self._awake = False
        self._desk.close()
        self._desk.clear()
        if agent:
            await agent.close()
        await self._host.finish_all()
        self._show_activity()

    def _halt(self) -> None:
        self._halted = True
        self.interrupt()

    def woke(self) -> None:
        self._awake = True
        self._show_activity()

    def settled(self, problem: AgentError | None) -> None:
        self._awake = False
        if problem:
            self._chore(self._fail(problem))
        self._show_activity()

    def _chore(self, job: Coroutine[Any, Any, None]) -> asyncio.Task[None]:
        task = asyncio.create_task(job)
        self._chores.add(task)
        task.add_done_callback(self._chores.discard)
        return task

    def _show_activity(self) -> None:
        activity: Activity = "idle" if self._agent else "stopped"
        if self._desk:
            activity = "waiting"
        elif self._worker or self._awake:
            activity = "working"
        elif self._launching.locked():
            activity = "starting"
        if activity != self.activity:
            self.activity = activity
            self._feed.emit(Became(activity))
