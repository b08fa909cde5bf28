"""Reserves and charges the model requests that a plugin holds. Its other end is model_requests.mjs."""

import re
from collections import Counter
from decimal import Decimal

from msgspec import Struct

from sentinel_tui.agents.child import Message
from sentinel_tui.agents.prompt_sizes import Prompt, PromptSizes
from sentinel_tui.agents.protocol import AgentError, BudgetReached, Host
from sentinel_tui.agents.provider_usage import read_usage
from sentinel_tui.agents.turn import TurnMachine
from sentinel_tui.agents.turn_errors import TURN_STOPPED
from sentinel_tui.spend.usage import Extras, Usage

_NEVER_SENT = re.compile(
    r"ECONNREFUSED|ENOTFOUND|EAI_AGAIN|ENETUNREACH|EHOSTUNREACH|UND_ERR_CONNECT_TIMEOUT|ConnectionRefused"
    r"|FailedToOpenSocket|CERT_"
)


class _Reserved(Struct, frozen=True):
    principal: str
    model: str
    prompt: Prompt


class ModelRequests:
    """The requests of one agent process. Each is reserved before it is sent, and charged once however it ends."""

    def __init__(self, host: Host, turns: TurnMachine) -> None:
        self._host = host
        self._turns = turns
        self.sizes = PromptSizes()
        """Processes that work for one session may share it."""
        self._open: dict[str, _Reserved] = {}

    async def reserve(self, principal: str, request: Message) -> Message:
        """Waits for room in the budget, and returns the plugin's answer. Raises BudgetReached at the limit."""
        prompt = Counter((digest, size) for digest, size in request["pieces"])
        self._host.note_subscription(pays=bool(request.get("isPlan")))
        self._host.note_pricing(tier=request.get("tier") or "")
        if server := request.get("server"):
            self._host.note_server(request["model"], server)
        cap = await self._host.reserve(
            request["request"],
            request["model"],
            self.sizes.bound(prompt) + request.get("addedTokens", 0),
            request["wanted"],
            principal=principal,
            can_cap=request["canCap"],
        )
        self._open[request["request"]] = _Reserved(principal, request["model"], prompt)
        return {"cap": cap}

    async def reserve_in_turn(self, principal: str, request: Message) -> Message:
        """As `reserve`, but the limit halts the turn. Raises AgentError where the request must not be sent."""
        if not self._turns.is_running:
            raise AgentError(TURN_STOPPED)
        try:
            answer = await self.reserve(principal, request)
        except BudgetReached:
            self._turns.halt_at_budget()
            raise AgentError(TURN_STOPPED) from None
        except AgentError as fault:
            # The agent would only ask again.
            self._turns.fail(fault)
            raise
        if not self._turns.is_running:
            self.release(request)
            raise AgentError(TURN_STOPPED)
        return answer

    def release(self, request: Message) -> None:
        """Gives back the reservation of a request that will not be sent, if it has one."""
        self.charge({"request": request["request"], "isUnsent": True})

    def charge(self, reply: Message) -> None:
        """Replaces a reservation with what the provider counted, or else with what the request may have cost."""
        request = reply["request"]
        if request not in self._open:
            return
        usage = read_usage(reply.get("usage") or {})
        reserved = self._open.pop(request)
        if usage.prompt:
            self.sizes.counted(reserved.prompt, usage)
        # The counts in a stream are final only at its end.
        if usage.total and reply.get("isWhole"):
            self._host.used(request, reserved.principal, reserved.model, usage, extras=_extras(reply, reserved.model))
        elif _was_free(reply):
            self._host.used(request, reserved.principal, reserved.model, Usage())
        else:
            self._host.dropped(request, usage, reply.get("written", 0))

    def abandon(self, *, sparing: str = "") -> None:
        """Charges the requests whose end will never be reported, except those of the principal `sparing`."""
        for request, reserved in list(self._open.items()):
            if reserved.principal != sparing:
                self.charge({"request": request})


def _was_free(reply: Message) -> bool:
    """A provider bills nothing for a request that it refused, or that never reached it."""
    if reply.get("hasBegun"):
        return False
    return bool(reply.get("isUnsent") or reply.get("status") or _NEVER_SENT.search(reply.get("failure") or ""))


def _extras(reply: Message, model: str) -> Extras:
    cost = None
    if "cost" in reply:
        cost = Decimal(str(reply["cost"]))
    searches = reply.get("searches", 0)
    if "gemini-2" in model:
        searches = min(searches, 1)  # Google bills these models by the request, and later ones by the query.
    return Extras(tier=reply.get("tier") or "", searches=searches, reported_cost=cost)
