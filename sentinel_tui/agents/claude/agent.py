"""Claude Code as an Agent: starting it, following its turns and background work, and ending it."""

import asyncio
from collections.abc import Sequence
from contextlib import suppress
from functools import partial
from importlib import import_module
from typing import TYPE_CHECKING
from uuid import uuid4

from sentinel_tui.agents import turn_errors
from sentinel_tui.agents.claude import errors
from sentinel_tui.agents.claude.calls import Calls
from sentinel_tui.agents.claude.charging import Charging
from sentinel_tui.agents.claude.commands import compact_command, runnable_commands
from sentinel_tui.agents.claude.conversation import Conversation
from sentinel_tui.agents.claude.heartbeat import Heartbeat
from sentinel_tui.agents.claude.hooks import Hooks
from sentinel_tui.agents.claude.metering import UNHELD, Meter
from sentinel_tui.agents.claude.model_choice import ModelChoice
from sentinel_tui.agents.claude.plan import Plan
from sentinel_tui.agents.claude.plugin import Plugin
from sentinel_tui.agents.claude.prompt_queue import PromptQueue
from sentinel_tui.agents.claude.prompts import must_stay_text
from sentinel_tui.agents.claude.replies import Frame, Replies
from sentinel_tui.agents.claude.requests import plain_name
from sentinel_tui.agents.claude.unprompted import UnpromptedTurn
from sentinel_tui.agents.claude.watchdog import Watchdog
from sentinel_tui.agents.controls import Image, Offer
from sentinel_tui.agents.instructions import instruction_text
from sentinel_tui.agents.protocol import AgentError, BudgetReached, Host, Setup
from sentinel_tui.agents.turn import TurnMachine
from sentinel_tui.policy.calls import MAIN

if TYPE_CHECKING:
    from sentinel_tui.agents.claude.connection import Connection

FLUSH_SECONDS = 0.5
RELAY = "[Sentinel] Background work has reported."


class ClaudeAgent:
    """The Agent protocol for Claude Code."""

    _link: "Connection"

    def __init__(self, setup: Setup, host: Host) -> None:
        self._setup = setup
        self._host = host
        self._conversation = Conversation(host, setup.conversation)
        self._model = ModelChoice(host, lambda: self._link)
        self._meter = Meter(
            host, is_stopped=lambda: self._turns.is_stopped and not self._model.is_trying, on_refusal=self._refused
        )
        self._plan = Plan(host)
        self._turns = TurnMachine(
            errors.TITLE, host, interrupt=self._interrupt, kill=self._kill, shut_down=self._shut_down
        )
        self._calls = Calls(
            setup, host, self._turns, self._meter, self._conversation.todos, lambda: self._link.settings()
        )
        self._plugin = Plugin(self._meter.handlers() | {"blank": self._calls.blanking.blank})
        self._replies = Replies(host, self._calls, self._meter, self._plan)
        self._heartbeat = Heartbeat(host, self._meter)
        self._queue = PromptQueue(lambda: self._turns.is_stopped, host.note_prompt_taken)
        self._watchdog = Watchdog(self._turns, lambda error: self._link.explain(error))
        self._charging = Charging(
            self._meter,
            self._calls,
            self._turns,
            self._watchdog,
            totals=lambda: self._link.totals(),
            is_resumed=bool(self._conversation.id),
        )
        self._hooks = Hooks(self._calls, self._turns, self._queue, self._charging, self._relay)
        self._unprompted = UnpromptedTurn(host, self._turns, self._calls, self._hooks, self._queue)
        self._users_plugins: list[str] = []
        self._commands: dict[str, Offer] = {}
        self._stopped_tasks = False

    async def start(self) -> str:
        # The SDK is slow to import, which would freeze the screen.
        await asyncio.to_thread(import_module, "sentinel_tui.agents.claude.completion")
        from sentinel_tui.agents.claude.connection import Connection
        from sentinel_tui.agents.claude.options import build_options

        instructions = self._hooks.instructions = await asyncio.to_thread(
            instruction_text, self._setup.root, self._setup.cwd, "claude", self._setup.may_read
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
            self._conversation.id,
            has_sandbox=has_sandbox,
        )
        try:
            self._link = Connection(self._setup, options, self._read, self._calls.permit)
            about = await self._link.open()
            self._model.name = await self._link.model()
            self._users_plugins = list((await self._link.settings()).get("enabledPlugins") or ())
        except AgentError:
            raise
        except Exception as error:
            return await self._start_failed(error)
        self._plan.note_account(about.get("account") or {})
        self._meter.note_account(about.get("account") or {})
        if not await self._meter.has_started():
            self._host.notify(UNHELD)
        self._commands = runnable_commands(about["commands"])
        self._watchdog.spawn(self._watch_exit())
        self._watchdog.spawn(self._heartbeat.watch(self._ping))
        self._watchdog.spawn(self._estimate_context())
        self._turns.ready()
        return plain_name(self._model.name)

    async def prompt(self, text: str, notes: Sequence[str] = (), images: Sequence[Image] = ()) -> None:
        self._hooks.notes += notes
        await self._turns.run(partial(self._run_turn, text, images))

    async def steer(self, text: str) -> None:
        if self._turns.is_stopped or not (self._queue.is_answering or self._unprompted.is_running):
            raise turn_errors.too_late()
        message_id, is_taken = self._queue.add_steering()
        self._watchdog.spawn(self._link.send(message_id, text, as_text=True))
        try:
            if not await is_taken:
                raise turn_errors.too_late()
        except asyncio.CancelledError:
            if not self._turns.is_stopped:
                self._watchdog.spawn(self._link.withdraw(message_id))
            raise

    async def stop_unprompted(self) -> None:
        await asyncio.wait([self._turns.halt()])

    async def compact(self, instructions: str = "") -> None:
        await self.prompt(compact_command(instructions))

    async def commands(self) -> Sequence[Offer]:
        return list(self._commands.values())

    async def models(self) -> Sequence[Offer]:
        return await self._model.offers()

    async def set_model(self, name: str) -> str:
        try:
            await self._model.choose(name)
        finally:
            await self._meter.settle_side_requests()
        await self._estimate_context()
        return plain_name(self._model.name)

    async def efforts(self) -> Sequence[str]:
        return await self._model.efforts()

    async def set_effort(self, level: str) -> None:
        await self._model.set_effort(level)

    async def set_planning(self, is_planning: bool) -> None:
        await errors.declinable(self._link.set_planning(is_planning))

    async def complete(self, system: str, text: str) -> str:
        from sentinel_tui.agents.claude.completion import Completion

        completion = Completion(
            self._setup,
            self._host,
            self._model.name,
            system,
            is_held=self._meter.is_held,
            users_plugins=self._users_plugins,
        )
        return await self._turns.complete(completion.answer(text))

    async def close(self) -> None:
        await self._turns.close()

    @property
    def _is_busy(self) -> bool:
        return self._queue.is_answering or self._unprompted.is_running or bool(self._calls.tasks)

    async def _run_turn(self, text: str, images: Sequence[Image]) -> None:
        self._stopped_tasks = False
        as_text = must_stay_text(text, self._commands)
        self._watchdog.spawn(self._link.send(self._queue.add_prompt(), text, as_text=as_text, images=images))
        problem = await self._queue.turn_ended()
        if not self._turns.is_stopped:
            await self._charging.settle(MAIN)
        await self._calls.checkpointed()
        if problem:
            raise problem

    async def _start_failed(self, error: Exception) -> str:
        cause = str(error)
        if hasattr(self, "_link"):
            await self._link.close(gently=False)
            cause = self._link.explain(error)
        if self._conversation.id and "No conversation found" in cause:
            self._host.notify(errors.CONVERSATION_GONE)
            self._conversation.forget()
            return await self.start()
        raise AgentError(f"Claude Code did not start ({cause}).", "Check its settings, then try again.") from error

    async def _shut_down(self) -> None:
        try:
            if hasattr(self, "_link"):
                await self._end_process()
        finally:
            self._queue.drop_steering()
            self._replies.background.close()
            self._plugin.close()
            self._meter.close()

    async def _end_process(self) -> None:
        if self._watchdog.tasks and not self._turns.fault and self._is_busy:
            await asyncio.wait([self._turns.halt()])
            await self._stop_tasks(self._calls.tasks)
        if self._stopped_tasks and not self._turns.fault:
            # A stopped task's notice wakes the model, and once the input is closed no hook can hold that back.
            # So it writes out its conversation while the hooks still answer, and is then killed.
            await asyncio.sleep(FLUSH_SECONDS)
        for task in self._watchdog.tasks:
            task.cancel()
        await self._link.close(gently=not (self._turns.fault or self._stopped_tasks))
        await self._calls.close()

    def _relay(self) -> None:
        self._unprompted.begin()
        self._watchdog.spawn(self._link.send(str(uuid4()), RELAY, as_text=True))

    def _refused(self, refusal: BudgetReached | AgentError) -> None:
        if self._model.is_trying:
            self._model.refused(refusal)
        elif isinstance(refusal, AgentError):
            self._turns.fail(refusal)
        else:
            self._turns.halt_at_budget()

    async def _check_continuation(self) -> None:
        await self._charging.settle(MAIN)
        await self._hooks.may_spend()

    def _read(self, frame: Frame) -> None:
        self._replies.read(frame)
        self._heartbeat.read(frame)
        match frame:
            case {"type": "system", "subtype": "init", "session_id": conversation}:
                self._conversation.note_id(conversation)
            case {"type": "system", "subtype": "commands_changed", "commands": listed}:
                self._commands = runnable_commands(listed)
            case {"type": "system", "subtype": "compact_boundary"}:
                self._watchdog.spawn(self._estimate_context())
            case {"type": "command_lifecycle", "command_uuid": message_id, "state": state}:
                self._queue.read_state(message_id, state)
            case {"type": "system", "subtype": "status", "status": "requesting"}:
                if not self._hooks.heard:
                    self._turns.fail(errors.unsupervised())
                elif not self._queue.is_answering:
                    self._unprompted.begin()
            case {"subtype": "api_retry", "error_status": 401, "attempt": attempt} if attempt > 1:
                # One retry lets Claude Code refresh a login.
                self._turns.fail(errors.turn_failed("its key or login was refused (HTTP 401)", "", 401))
            case {"type": "system", "subtype": "session_state_changed", "state": "idle"}:
                self._unprompted.end_if_done()
            case {"type": "stream_event", "event": {"delta": {"stop_reason": "max_tokens" | "pause_turn"}}} if (
                not self._meter.is_held
            ):
                # Claude Code asks for the rest with no hook in between.
                self._watchdog.spawn(self._check_continuation())
            case {"type": "result"}:
                self._turn_ended(frame)

    async def _estimate_context(self) -> None:
        # Only the gauge needs it, so a failure stops nothing.
        with suppress(AgentError):
            self._replies.context.estimated(*await errors.declinable(self._link.context()))

    def _turn_ended(self, result: Frame) -> None:
        self._charging.read_result(result)
        self._calls.abandon(MAIN)
        problem = None
        if result["is_error"] and not self._turns.is_stopped:
            cause = result.get("result") or "; ".join(result.get("errors") or [result["subtype"]])
            problem = errors.turn_failed(cause, self._replies.error_kind, result.get("api_error_status"))
            if self._replies.error_kind == "rate_limit" and self._plan.limit_reached:
                problem = self._plan.limit_reached
        self._replies.error_kind = ""
        if not self._queue.read_result(result, problem) and problem and self._unprompted.is_running:
            self._turns.fail(problem)
        # While a sub-agent works on, the person must see that, and be able to stop it.
        if self._calls.subagents:
            self._unprompted.begin()
        self._unprompted.end_if_done()

    async def _interrupt(self) -> None:
        """Stops all that runs, prompted or not: the turn and its sub-agents. Background commands go on."""
        if not self._watchdog.tasks:
            return
        tasks = self._calls.tasks - self._replies.background.tasks
        await self._watchdog.answered(self._link.interrupt())
        self._queue.drop_steering()
        await self._stop_tasks(tasks)
        await self._watchdog.answered(self._queue.turn_ended())
        await self._meter.settle_all()
        self._calls.abandon()
        await self._calls.checkpointed()
        self._hooks.is_relaying = False
        self._unprompted.end_if_done()

    async def _stop_tasks(self, tasks: set[str]) -> None:
        if tasks and not self._turns.fault:
            self._stopped_tasks = True
            await self._watchdog.answered(asyncio.gather(*map(self._link.stop_task, tasks)))

    async def _watch_exit(self) -> None:
        self._turns.fail(errors.exited(await self._link.ended()))

    async def _ping(self) -> None:
        if self._is_busy:
            await self._watchdog.answered(self._link.ping())

    def _kill(self) -> None:
        """At once, before a waiting hook is answered: Claude Code would store or send what the fault is about."""
        if hasattr(self, "_link"):
            self._link.kill()
        self._queue.end_turn()
