"""The points at which Codex waits for Sentinel: around each tool call, and around each request."""

import asyncio
from collections.abc import Callable, Sequence

from sentinel_tui.agents.child import Message
from sentinel_tui.agents.codex import settings
from sentinel_tui.agents.codex.calls import Calls, refusal
from sentinel_tui.agents.codex.model_requests import ModelRequests
from sentinel_tui.agents.codex.plan import Plan
from sentinel_tui.agents.codex.relay import TOKEN, Relay
from sentinel_tui.agents.codex.transcript import Replacement, Transcript
from sentinel_tui.agents.open_calls import unjudged_call
from sentinel_tui.agents.protocol import Host, Setup
from sentinel_tui.agents.turn import TurnMachine
from sentinel_tui.policy.calls import MAIN


class Hooks:
    """Answers the hooks of one Codex process, whichever client drives it."""

    def __init__(
        self,
        setup: Setup,
        host: Host,
        turns: TurnMachine,
        main_thread_id: Callable[[], str],
        replace_turns: Callable[[Replacement], object],
    ) -> None:
        self._setup = setup
        self._host = host
        self._turns = turns
        self._main_thread_id = main_thread_id
        self._replace_turns = replace_turns
        self.has_url_server = False
        self.relay = Relay(self._hook, host.redact)
        self.calls = Calls(host, self.relay, self._turns.halt, setup)
        self._transcript = Transcript()
        self._requests = ModelRequests(
            host,
            MAIN,
            self._transcript,
            is_stopped=lambda: self._turns.is_stopped,
            on_limit=self._turns.halt_at_budget,
            on_fault=self._turns.fail,
            withdraws=self._withdraws_secret,
        )
        # A relay of their own, since an interrupt drops the other's hooks, and a dropped request hook kills Codex.
        self._request_relay = Relay(self._request_hook, host.redact, self.relay.token)
        self.plan = Plan(host)

    async def open(self) -> tuple[Sequence[str], dict[str, str]]:
        """Starts to listen. Returns the command and the environment of a Codex that calls these hooks."""
        setup = self._setup
        command = settings.launch_command(setup, await self.relay.open(), await self._request_relay.open_for_requests())
        environment = {**setup.environment, **settings.NO_STARTUP_FILES, TOKEN: self.relay.token}
        return command, environment

    def read(self, method: str, params: Message) -> None:
        """Takes each of Codex's notifications, for what it says of spend."""
        self._requests.read(method, params)
        if method == "account/rateLimits/updated":
            self._update_plan(params["rateLimits"])

    async def close(self) -> None:
        await self.relay.close()
        await self._request_relay.close()
        self._requests.charge_unfinished()

    async def _hook(self, details: Message) -> Message:
        is_before = details["hook_event_name"] == "PreToolUse"
        if details["session_id"] != self._main_thread_id():
            if not is_before:
                return {}
            call = unjudged_call(MAIN, details.get("tool_name"), details.get("tool_input"), str(self._setup.cwd))
            decision = await self._host.refuse(call, "Sentinel supervises only the main conversation.")
            return refusal(decision.reason)
        if not is_before:
            answer = await self.calls.after(details)
        elif self._turns.is_stopped:
            answer = {}
        else:
            answer = await self.calls.before(details)
        if self._turns.is_stopped:
            # The stop drops this hook once the turn has ended.
            await asyncio.Event().wait()
        return answer

    async def _request_hook(self, details: Message) -> Message:
        answer = await self._requests.answer(details)
        for result in self._transcript.take_results():
            self.calls.note_failure(result)
        return answer

    def _withdraws_secret(self) -> bool:
        """An error from an MCP server that Codex reaches by URL passes neither a hook nor the relay."""
        replacement = self.has_url_server and self._transcript.without_secrets(self._host.redact)
        if replacement:
            self._host.notify("A tool's error may hold a secret. Sentinel interrupts Codex, blanks it and goes on.")
            self._replace_turns(replacement)
        return bool(replacement)

    def _update_plan(self, limits: Message) -> None:
        did_pay = self.plan.pays
        self.plan.update(limits)
        if did_pay and not self.plan.pays:
            self._requests.repeat_last_charge()
