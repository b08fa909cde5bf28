"""What a person may ask of the agent itself: another model or effort, its commands, and a fresh conversation."""

from collections.abc import AsyncIterator, Callable, Sequence
from contextlib import asynccontextmanager, suppress
from dataclasses import dataclass
from typing import cast

from msgspec import structs

from sentinel_tui.agents.catalog import AgentKind
from sentinel_tui.agents.controls import ChoosesEffort, ChoosesModel, Control, HasCommands, Offer
from sentinel_tui.agents.protocol import Agent, AgentError
from sentinel_tui.errors import SessionError
from sentinel_tui.journal.bus import EventBus
from sentinel_tui.journal.events import ContextMeasured, TodosListed
from sentinel_tui.journal.options import Options
from sentinel_tui.session.agent_lifecycle import AgentLifecycle
from sentinel_tui.session.budget import BudgetEnforcer
from sentinel_tui.session.loading.loader import SetupLoader
from sentinel_tui.session.notes import Notes

MAX_MODEL_NAME = 200
_ABILITIES: dict[Control, str] = {
    "model": "change its model within a session",
    "effort": "be given a level of effort",
    "compact": "be asked to compact its conversation",
    "images": "be sent images",
}


def why_lacking(kind: AgentKind, control: Control) -> str:
    """A sentence for the person if the agent does not have this control, or ''."""
    if control in kind.controls:
        return ""
    return f"{kind.title} cannot {_ABILITIES[control]} under Sentinel."


@dataclass(frozen=True, kw_only=True)
class AgentControls:
    """Each method raises SessionError, with words for the person, where it cannot do what was asked."""

    kind: AgentKind
    bus: EventBus
    lifecycle: AgentLifecycle
    budget_enforcer: BudgetEnforcer
    notes: Notes
    loader: SetupLoader
    options: Callable[[], Options]
    store_options: Callable[[Options], None]
    is_busy: Callable[[], bool]

    def require(self, control: Control) -> None:
        if why := why_lacking(self.kind, control):
            raise SessionError(why)

    async def commands(self) -> Sequence[Offer]:
        """The repository's, then the agent's own if it has started and can list them."""
        async with self.lifecycle.launching:
            agent = self.lifecycle.agent
        offers = {offer.name: offer for offer in self.loader.commands()}
        if agent and "commands" in self.kind.controls:
            with suppress(AgentError):
                for offer in await cast(HasCommands, agent).commands():
                    offers.setdefault(offer.name, offer)
        return list(offers.values())

    async def models(self) -> Sequence[Offer]:
        async with self._idle_agent("model") as agent:
            return await cast(ChoosesModel, agent).models()

    async def set_model(self, name: str) -> None:
        if len(name) > MAX_MODEL_NAME or not name.isprintable():
            raise SessionError(f"A model's name is one line of at most {MAX_MODEL_NAME} characters.")
        async with self._idle_agent("model") as agent:
            model = await cast(ChoosesModel, agent).set_model(name)
            if why := await self.budget_enforcer.why_uncountable(model):
                await self.lifecycle.drop()  # The next prompt starts it again, on the model that it had.
                raise SessionError(f"{why} The model stays as it was.")
            options = structs.replace(self.options(), model=name)
            if self.budget_enforcer.leave_given_price_behind(model):
                options = structs.replace(options, price=None)
                self.bus.notice("info", f"Your --price was for the earlier model. {model} is charged at its own.")
            self.store_options(options)
            await self.budget_enforcer.expect(model)
            await self._drop_unknown_effort(agent)
            self.lifecycle.announce_change(model)
            self.bus.notice("info", f"The model is now {model}.")

    async def efforts(self) -> Sequence[str]:
        async with self._idle_agent("effort") as agent:
            return await _efforts_of(agent)

    async def set_effort(self, level: str) -> None:
        level = level.lower()
        async with self._idle_agent("effort") as agent:
            levels = await _efforts_of(agent)
            if level not in levels:
                raise SessionError(f"This model has no effort {level[:40]!r}. Choose one of: {', '.join(levels)}.")
            await cast(ChoosesEffort, agent).set_effort(level)
            self.store_options(structs.replace(self.options(), effort=level))
            self.lifecycle.announce_change()
            self.bus.notice("info", f"The effort is now {level}.")

    async def clear(self) -> None:
        """Empties the agent's conversation. What was granted, spent and checkpointed stays."""
        self._require_idle()
        await self.lifecycle.forget()
        await self.bus.run(lambda: self.bus.journal.forget(self.bus.session))
        self.notes.take()
        self.bus.emit(ContextMeasured(0))
        self.bus.emit(TodosListed(()))
        self.bus.notice("info", "Cleared: the agent remembers nothing above. What you allowed stays; /new drops that.")
        await self.lifecycle.start()

    async def _drop_unknown_effort(self, agent: Agent) -> None:
        """A restart would fail on a level that the new model does not take."""
        options = self.options()
        if options.effort and options.effort not in await cast(ChoosesEffort, agent).efforts():
            self.store_options(structs.replace(options, effort=None))

    def _require_idle(self) -> None:
        if self.is_busy():
            raise SessionError("The agent is at work. Wait for its turn to end, or interrupt it.")

    @asynccontextmanager
    async def _idle_agent(self, control: Control) -> AsyncIterator[Agent]:
        """A prompt that is sent meanwhile waits."""
        self.require(control)
        self._require_idle()
        await self.lifecycle.start()
        async with self.lifecycle.held() as agent:
            self._require_idle()
            if agent is None:
                raise SessionError("The agent is not running.")
            try:
                yield agent
            except AgentError as error:
                raise SessionError(str(error)) from error


async def _efforts_of(agent: Agent) -> Sequence[str]:
    levels = await cast(ChoosesEffort, agent).efforts()
    if not levels:
        raise SessionError("This model has no levels of effort.")
    return levels
