"""Claude Code as an Agent: starting it, following its turns and background work, and ending it."""

import asyncio
import json
import time
from collections.abc import Awaitable, Coroutine, Sequence
from functools import partial
from importlib import import_module
from typing import TYPE_CHECKING, Any
from uuid import uuid4

from sentinel_tui.agents.claude import errors
from sentinel_tui.agents.claude.calls import Calls
from sentinel_tui.agents.claude.hooks import Hooks
from sentinel_tui.agents.claude.metering import UNHELD, Meter
from sentinel_tui.agents.claude.plan import Plan
from sentinel_tui.agents.claude.plugin import Plugin
from sentinel_tui.agents.claude.prompts import must_stay_text
from sentinel_tui.agents.claude.replies import Frame, Replies
from sentinel_tui.agents.claude.requests import plain_name
from sentinel_tui.agents.instructions import instruction_text
from sentinel_tui.agents.protocol import AgentError, BudgetReached, Host, Setup
from sentinel_tui.agents.turn import TurnMachine
from sentinel_tui.policy.calls import MAIN

if TYPE_CHECKING:
    from sentinel_tui.agents.claude.connection import Connection

PING_SECONDS = 5.0
ANSWER_SECONDS = 30.0
SILENCE_SECONDS = 60.0
FLUSH_SECONDS = 0.5
RELAY = "[Sentinel] Background work has reported."


class ClaudeAgent:
    """The Agent protocol for Claude Code."""

    _link: "Connection"

    def __init__(self, setup: Setup, host: Host) -> None:
        self._setup = setup
        self._host = host
        self._meter = Meter(host, is_stopped=lambda: self._turns.is_stopped, on_refusal=self._refused)
        self._plan = Plan(host)
        self._turns = TurnMachine(
            errors.TITLE, host, interrupt=self._interrupt, kill=self._kill, shut_down=self._shut_down
        )
        self._calls = Calls(setup, host, self._turns, self._meter, lambda: self._link.settings())
        self._plugin = Plugin(self._meter.handlers() | {"blank": self._calls.blanking.blank})
        self._replies = Replies(host, self._calls, self._meter, self._plan)
        self._conversation: str | None = json.loads(setup.conversation or b"{}").get("session_id")
        self._hooks = Hooks(self._calls, self._turns, self)
        self._model = ""
        self._users_plugins: list[str] = []
        self._commands = {"compact"}
        self._background: set[asyncio.Task[Any]] = set()
        self._prompt: tuple[str, asyncio.Future[AgentError | None]] | None = None
        """The id of the prompt being answered, and how its turn ended."""
        self._is_unprompted = False
        self._stopped_tasks = False
        self._unspent_resume = bool(self._conversation)
        self._waiting_since: float | None = None

    async def start(self) -> str:
        # The SDK is slow to import, which would freeze the screen.
        await asyncio.to_thread(import_module, "sentinel_tui.agents.claude.completion")
        from sentinel_tui.agents.claude.connection import Connection
        from sentinel_tui.agents.claude.options import build_options

        instructions = self._hooks.instructions = await asyncio.to_thread(
            instruction_text, self._setup.root, self._setup.cwd, "claude"
        )
        await self._plugin.open()
        has_sandbox = await self._host.has_sandbox()
        options = partial(
            build_options,
            self._setup,
            instructions,
            self._hooks.by_event(),
            self._calls.command_tokens,
            self._plugin,
            self._conversation,
            has_sandbox=has_sandbox,
        )
        try:
            self._link = Connection(self._setup, options, self._read, self._calls.permit)
            about = await self._link.open()
            self._model = await self._link.model()
            self._users_plugins = list((await self._link.settings()).get("enabledPlugins") or ())
        except AgentError:
            raise
        except Exception as error:
            return await self._start_failed(error)
        self._plan.note_account(about.get("account") or {})
        self._meter.note_account(about.get("account") or {})
        if not await self._meter.has_started():
            self._host.notify(UNHELD)
        self._commands |= {command["name"] for command in about["commands"] if not command.get("builtin")}
        self._spawn(self._watch_exit())
        self._spawn(self._watch_heartbeat())
        self._turns.ready()
        return plain_name(self._model)

    async def prompt(self, text: str, notes: Sequence[str] = ()) -> None:
        self._hooks.notes += notes
        await self._turns.run(partial(self._run_turn, text))

    async def complete(self, system: str, text: str) -> str:
        from sentinel_tui.agents.claude.completion import Completion

        completion = Completion(
            self._setup, self._host, self._model, system, is_held=self._meter.is_held, users_plugins=self._users_plugins
        )
        return await self._turns.complete(completion.answer(text))

    async def close(self) -> None:
        await self._turns.close()

    async def _run_turn(self, text: str) -> None:
        self._stopped_tasks = False
        prompt_id, ended = self._prompt = str(uuid4()), asyncio.get_running_loop().create_future()
        self._spawn(self._link.send(prompt_id, text, as_text=must_stay_text(text, self._commands)))
        problem = await ended
        self._prompt = None
        if not self._turns.is_stopped:
            await self.settle(MAIN)
        await self._calls.checkpointed()
        if problem:
            raise problem

    async def _start_failed(self, error: Exception) -> str:
        cause = str(error)
        if hasattr(self, "_link"):
            await self._link.close(gently=False)
            cause = self._link.explain(error)
        if self._conversation and "No conversation found" in cause:
            self._host.notify("Claude Code no longer has this session's conversation, so it starts a new one.")
            self._conversation = None
            return await self.start()
        raise AgentError(f"Claude Code did not start ({cause}).", "Check its settings, then try again.") from error

    async def _shut_down(self) -> None:
        try:
            if hasattr(self, "_link"):
                await self._end_process()
        finally:
            self._plugin.close()
            self._meter.close()

    async def _end_process(self) -> None:
        if self._background and not self._turns.fault and (self._prompt or self._is_unprompted or self._calls.tasks):
            await asyncio.wait([self._turns.halt()])
        if self._stopped_tasks and not self._turns.fault:
            # A stopped task's notice wakes the model, and once the input is closed no hook can hold that back.
            # So it writes out its conversation while the hooks still answer, and is then killed.
            await asyncio.sleep(FLUSH_SECONDS)
        for task in self._background:
            task.cancel()
        await self._link.close(gently=not (self._turns.fault or self._stopped_tasks))
        for agent in list(self._calls.subagents):
            self._calls.retire(agent)
        self._calls.abandon()
        await self._calls.checkpointed()

    def relay(self) -> None:
        self._begin_unprompted_turn()
        self._spawn(self._link.send(str(uuid4()), RELAY, as_text=True))

    async def about_to_spend(self) -> None:
        # Until here, any totals that a resumed process reports are from before, and already charged.
        if self._unspent_resume:
            self._meter.start_from(await self._link.totals())
            self._unspent_resume = False

    async def settle(self, principal: str) -> None:
        """Charges all that an agent has used, now that it is between requests."""
        await self._meter.settle(principal)
        if not self._calls.may_make_side_requests:
            await self._meter.settle_side_requests()
        # A sub-agent has no result of its own to bring the totals.
        needs_totals = self._meter.needs_totals or principal != MAIN
        if needs_totals and not (self._unspent_resume or self._turns.fault):
            await self._answered(self._read_totals())

    async def _read_totals(self) -> None:
        self._meter.read_totals(await self._link.totals())

    def _refused(self, refusal: BudgetReached | AgentError) -> None:
        if isinstance(refusal, AgentError):
            self._turns.fail(refusal)
        else:
            self._turns.halt_at_budget()

    async def _check_continuation(self) -> None:
        await self.settle(MAIN)
        await self._hooks.may_spend()

    def _read(self, frame: Frame) -> None:
        self._replies.read(frame)
        if frame["type"] in ("assistant", "result") or frame.get("subtype") == "api_retry":
            self._waiting_since = None
        match frame:
            case {"type": "system", "subtype": "init", "session_id": conversation}:
                if conversation != self._conversation:
                    self._conversation = conversation
                    self._host.save_conversation(json.dumps({"session_id": conversation}).encode())
            case {"type": "system", "subtype": "status", "status": "requesting"}:
                self._waiting_since = time.monotonic()
                if not self._hooks.heard:
                    self._turns.fail(errors.unsupervised())
                elif not self._prompt or self._prompt[1].done():
                    self._begin_unprompted_turn()
            case {"subtype": "api_retry", "error_status": 401, "attempt": attempt} if attempt > 1:
                # One retry lets Claude Code refresh a login.
                self._turns.fail(errors.turn_failed("its key or login was refused (HTTP 401)", "", 401))
            case {"type": "system", "subtype": "session_state_changed", "state": "idle"}:
                self._end_unprompted_turn()
            case {"type": "stream_event", "event": {"delta": {"stop_reason": "max_tokens" | "pause_turn"}}} if (
                not self._meter.is_held
            ):
                # Claude Code asks for the rest with no hook in between.
                self._spawn(self._check_continuation())
            case {"type": "stream_event"} if self._waiting_since:
                self._waiting_since = time.monotonic()
            case {"type": "result"}:
                self._turn_ended(frame)

    def _turn_ended(self, result: Frame) -> None:
        totals = result.get("modelUsage")
        if totals and not self._unspent_resume:
            self._meter.read_totals(totals)
        self._meter.settle_later(MAIN)
        self._calls.abandon(MAIN)
        problem = None
        if result["is_error"] and not self._turns.is_stopped:
            cause = result.get("result") or "; ".join(result.get("errors") or [result["subtype"]])
            problem = errors.turn_failed(cause, self._replies.error_kind, result.get("api_error_status"))
            if self._replies.error_kind == "rate_limit" and self._plan.limit_reached:
                problem = self._plan.limit_reached
        self._replies.error_kind = ""
        answered = result.get("user_message_uuids") or ()
        turn = self._prompt
        if turn and not turn[1].done() and (turn[0] in answered or not (answered or result.get("origin"))):
            turn[1].set_result(problem)
        elif problem and self._is_unprompted:
            self._turns.fail(problem)
        # While a sub-agent works on, the person must see that, and be able to stop it.
        if self._calls.subagents:
            self._begin_unprompted_turn()
        self._end_unprompted_turn()

    def _begin_unprompted_turn(self) -> None:
        if not (self._is_unprompted or self._turns.is_stopped):
            self._is_unprompted = True
            self._host.unprompted_turn_started()

    def _end_unprompted_turn(self) -> None:
        if self._is_unprompted and not (self._calls.subagents or self._hooks.is_relaying):
            self._is_unprompted = False
            self._host.unprompted_turn_ended()

    async def _interrupt(self) -> None:
        """Stops all that runs, prompted or not: the turn, sub-agents and background commands."""
        if not self._background:
            return
        turn, tasks = self._prompt, bool(self._calls.tasks)
        self._stopped_tasks = tasks
        await self._answered(self._link.interrupt())
        await self._answered(asyncio.gather(*map(self._link.stop_task, list(self._calls.tasks))))
        if turn:
            await self._answered(asyncio.shield(turn[1]))
        await self._meter.settle_all()
        self._calls.abandon()
        await self._calls.checkpointed()
        self._hooks.is_relaying = False
        self._end_unprompted_turn()

    async def _answered(self, request: Awaitable[object]) -> None:
        try:
            await asyncio.wait_for(request, ANSWER_SECONDS)
        except TimeoutError:
            self._turns.fail(errors.hung())
        except Exception as error:
            self._turns.fail(errors.exited(self._link.explain(error)))

    async def _watch_exit(self) -> None:
        self._turns.fail(errors.exited(await self._link.ended()))

    async def _watch_heartbeat(self) -> None:
        while True:
            await asyncio.sleep(PING_SECONDS)
            if self._prompt or self._is_unprompted or self._calls.tasks:
                await self._answered(self._link.ping())
            if self._waiting_since and self._meter.is_waiting:
                self._waiting_since = time.monotonic()
            if self._waiting_since and time.monotonic() - self._waiting_since > SILENCE_SECONDS:
                self._waiting_since = time.monotonic()
                self._host.notify("The model has sent nothing for a while. Claude Code is still waiting for it.")

    def _kill(self) -> None:
        """At once, before a waiting hook is answered: Claude Code would store or send what the fault is about."""
        if hasattr(self, "_link"):
            self._link.kill()
        if self._prompt and not self._prompt[1].done():
            self._prompt[1].set_result(None)

    def _spawn(self, work: Coroutine[Any, Any, object]) -> None:
        def done(task: asyncio.Task[object]) -> None:
            self._background.discard(task)
            if task.cancelled():
                return
            error = task.exception()
            if isinstance(error, Exception):
                self._turns.fail(errors.exited(self._link.explain(error)))

        task = asyncio.create_task(work)
        self._background.add(task)
        task.add_done_callback(done)
