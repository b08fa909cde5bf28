"""Changing Claude Code's model and effort between turns."""

from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING

from sentinel_tui.agents.claude import errors
from sentinel_tui.agents.claude.requests import plain_name
from sentinel_tui.agents.controls import Offer
from sentinel_tui.agents.protocol import AgentError, BudgetReached, Host

if TYPE_CHECKING:
    from sentinel_tui.agents.claude.connection import Connection


class ModelChoice:
    """Knows the model in use, and changes it."""

    def __init__(self, host: Host, link: Callable[[], "Connection"]) -> None:
        self._host = host
        self._link = link
        self._refusal: AgentError | None = None
        self.name = ""
        self.is_trying = False
        """Claude Code may be trying a model with a request. That needs no turn, and its refusal ends nothing."""

    async def offers(self) -> Sequence[Offer]:
        return [Offer(model["value"], model["description"]) for model in await errors.declinable(self._link().models())]

    async def choose(self, name: str) -> None:
        is_on_menu = plain_name(name) in {plain_name(offer.name) for offer in await self.offers()}
        if not is_on_menu and (why := await self._host.why_uncountable(plain_name(name))):
            raise AgentError(why, "The model stays as it was.")
        self.is_trying, self._refusal = True, None
        try:
            await errors.declinable(self._link().set_model(name))
        except AgentError as error:
            raise self._refusal or error from None
        finally:
            self.is_trying = False
        self.name = await errors.declinable(self._link().model())

    def refused(self, refusal: BudgetReached | AgentError) -> None:
        if isinstance(refusal, BudgetReached):
            refusal = AgentError("The limit is spent, so Claude Code cannot try that model.", "Raise the limit first.")
        self._refusal = refusal

    async def efforts(self) -> Sequence[str]:
        for model in await errors.declinable(self._link().models()):
            if plain_name(model.get("resolvedModel", "")) == plain_name(self.name):
                return list(model.get("supportedEffortLevels", ()))
        return ()

    async def set_effort(self, level: str) -> None:
        in_force = await errors.declinable(self._link().set_effort(level))
        if in_force != level:
            raise AgentError(f"Claude Code keeps its effort at {in_force}.", "Check CLAUDE_CODE_EFFORT_LEVEL.")
