"""The state machine for the turns of an agent that runs in a process of its own.

Theory of operation
-------------------
Every such adapter has one `TurnMachine`, and keeps no turn state of its own. The adapter supplies what depends on the
agent's wire format: how to run a turn, interrupt it, kill the process and clean up. The machine decides when.

    STARTING --ready()--> IDLE --run()--> RUNNING --the turn ends--> IDLE
    IDLE or RUNNING --halt()--> HALTED --the next run()--> RUNNING
    any state --fail() or close()--> CLOSED

A halt stops the turn and keeps the agent. It comes from an interrupt, a refusal that ends the turn, or a spent budget.
The state changes at once, so that from then on the adapter lets no call run and no request go out. The agent is then
interrupted in a task, which `run` waits for. HALTED lasts until the next prompt, since stopped background work may
still try to report. An agent that cannot be interrupted has failed.

A failure ends the agent. The process is killed at once, so that nothing runs on unsupervised. The first fault goes to
whoever is waiting: `run` raises it during a prompt, the host is told between prompts, and while STARTING the adapter's
own request fails with it.

The turn, the interrupt and the shutdown each run in a task of their own. Cancelling a caller therefore never leaves one
half done, and a second halt or close joins the first.
"""

import asyncio
from collections.abc import Awaitable, Callable, Coroutine
from enum import Enum, auto
from typing import Any

from sentinel_tui.agents import turn_errors
from sentinel_tui.agents.protocol import AgentError, BudgetReached, Host
from sentinel_tui.agents.tasks import TaskSet

Step = Callable[[], Awaitable[None]]


class State(Enum):
    """Where an agent is in its life."""

    STARTING = auto()
    IDLE = auto()
    RUNNING = auto()
    HALTED = auto()
    CLOSED = auto()


class TurnMachine:
    """Runs, halts, fails and closes the turns of one agent process."""

    def __init__(self, title: str, host: Host, *, interrupt: Step, kill: Callable[[], None], shut_down: Step) -> None:
        """Takes the adapter's three ways to stop.

        `interrupt` makes the agent end its turn, and raises AgentError or TimeoutError if it does not.
        `kill` stops the agent at once after a fault. `shut_down` releases everything, and makes a running turn return.
        """
        self._title = title
        self._host = host
        self._interrupt = interrupt
        self._kill = kill
        self._shut_down = shut_down
        self._turn: asyncio.Task[Exception | None] | None = None
        self._halting: asyncio.Task[None] | None = None
        self._closing: asyncio.Task[None] | None = None
        self._completions = TaskSet()
        self._is_ready = False
        self._reports_idle_faults = False
        self._is_prompted = False
        self._is_over_budget = False
        self.fault: AgentError | None = None

    @property
    def state(self) -> State:
        if self._closing:
            return State.CLOSED
        if self._halting:
            return State.HALTED
        if self.has_turn:
            return State.RUNNING
        if self._is_ready:
            return State.IDLE
        return State.STARTING

    @property
    def is_running(self) -> bool:
        return self.state is State.RUNNING

    @property
    def is_stopped(self) -> bool:
        """No call may run and no request may go out, not even for background work."""
        return self.state in (State.HALTED, State.CLOSED)

    @property
    def has_turn(self) -> bool:
        """A prompted turn has not ended yet. It may be halting."""
        return self._turn is not None and not self._turn.done()

    def ready(self, *, is_main: bool = True) -> None:
        """The agent has started. Only the main agent's faults between prompts are the host's concern."""
        self._is_ready = True
        self._reports_idle_faults = is_main

    async def run(self, turn: Step) -> None:
        """Runs one turn, as `Agent.prompt` promises. Cancelling halts it, and returns once it has stopped."""
        await _finished(self._halting)
        if self._closing:
            raise self.fault or turn_errors.closed(self._title)
        self._halting = None
        self._is_over_budget = False
        self._is_prompted = True
        task = self._turn = asyncio.create_task(self._outcome(turn))
        try:
            await _finished(task)
            await _finished(self._halting)
            await _finished(self._closing)
        except asyncio.CancelledError:
            await _finished(self.halt())
            raise
        finally:
            self._is_prompted = False
        problem = self.fault or task.result()
        if problem:
            raise problem
        if self._is_over_budget:
            raise BudgetReached

    async def turn_ended(self) -> None:
        """Waits until no prompted turn is under way."""
        await _finished(self._turn)

    async def complete(self, question: Coroutine[Any, Any, str]) -> str:
        """Runs an `Agent.complete` beside the turns. Closing cancels it."""
        return await self._completions.start(question)

    async def may_spend(self) -> bool:
        """Whether a request may go out. At the limit this waits for the person, and halts if they do not raise it."""
        if not self.is_stopped and not await self._host.within_budget():
            self.halt_at_budget()
        return not self.is_stopped

    def halt_at_budget(self) -> None:
        """Halts, and has `run` raise BudgetReached."""
        self._is_over_budget = True
        self.halt()

    def halt(self) -> asyncio.Task[None]:
        """Stops all that the agent is doing. The task ends once it has stopped."""
        if self._halting is None:
            self._halting = asyncio.create_task(self._halt())
        return self._halting

    def fail(self, fault: AgentError) -> None:
        """Ends the agent because of `fault`. Later faults are only its consequences, and are dropped."""
        if self.fault:
            return
        self.fault = fault
        is_unexpected = self._closing is None
        self._begin_closing()
        self._kill()
        if is_unexpected and self._reports_idle_faults and not self._is_prompted:
            self._host.unprompted_turn_ended(fault)

    async def close(self) -> None:
        await asyncio.shield(self._begin_closing())

    async def _outcome(self, turn: Step) -> Exception | None:
        try:
            await turn()
        except AgentError as error:
            # Some agents answer with an error for a turn that Sentinel halted.
            if not self._halting:
                return error
        except Exception as error:
            return error
        return None

    async def _halt(self) -> None:
        try:
            if not self.fault:
                await self._interrupt()
        except AgentError as fault:
            self.fail(fault)
        except TimeoutError:
            self.fail(turn_errors.hung(self._title))
        await self.turn_ended()

    def _begin_closing(self) -> asyncio.Task[None]:
        if self._closing is None:
            self._closing = asyncio.create_task(self._close())
        return self._closing

    async def _close(self) -> None:
        try:
            await self._shut_down()
        finally:
            await self._completions.cancel_and_wait()


async def _finished(task: asyncio.Task[Any] | None) -> None:
    """Waits for a task, if there is one. Cancelling the wait leaves the task running."""
    if task:
        await asyncio.wait([task])
