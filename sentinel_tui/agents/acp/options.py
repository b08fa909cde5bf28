"""The choices that an ACP session offers: its model and its effort."""

from difflib import get_close_matches
from typing import TYPE_CHECKING

from sentinel_tui.agents.child import Message
from sentinel_tui.agents.controls import Offer
from sentinel_tui.agents.protocol import AgentError

if TYPE_CHECKING:
    from sentinel_tui.agents.acp.link import Link

MAX_NAMED = 8
MODEL, EFFORT = "model", "thought_level"


class SessionOptions:
    """Follows what is offered and chosen, which a change of model may alter."""

    def __init__(self, link: "Link", session: Message) -> None:
        self._link = link
        self._place = {"sessionId": session["sessionId"]}
        self._options: list[Message] = session.get("configOptions") or []
        self._listed_models: Message = dict(session.get("models") or {})
        """Agents older than the model option list their models apart."""

    def update(self, message: Message) -> None:
        self._options = message.get("configOptions") or self._options

    @property
    def model(self) -> str:
        return str(self._option(MODEL).get("currentValue") or self._listed_models.get("currentModelId") or "")

    def models(self) -> list[Offer]:
        if self._option(MODEL):
            return self._choices(MODEL)
        listed = self._listed_models.get("availableModels") or ()
        return [Offer(each["modelId"], each.get("description") or "") for each in listed]

    def efforts(self) -> list[str]:
        return [choice.name for choice in self._choices(EFFORT)]

    async def choose_model(self, model: str) -> None:
        """Raises AgentError unless the agent offers it."""
        if model != self.model:
            self._check_offered("model", model, [each.name for each in self.models()])
            await self.set_model(model)

    async def set_model(self, model: str) -> None:
        if self._option(MODEL):
            await self._set(MODEL, model)
        else:
            await self._link.request("session/set_model", {**self._place, "modelId": model})
            self._listed_models["currentModelId"] = model

    async def choose_effort(self, level: str) -> None:
        self._check_offered("effort", level, self.efforts())
        await self._set(EFFORT, level)

    def _check_offered(self, kind: str, name: str, offered: list[str]) -> None:
        title = self._link.title
        if not offered:
            raise AgentError(f"{title} offers no choice of {kind}.", "Set it in the agent's own settings instead.")
        if name not in offered:
            nearest = get_close_matches(name, offered, n=MAX_NAMED, cutoff=0)
            raise AgentError(f"{title} has no {kind} named {name!r}.", f"It offers: {', '.join(nearest)}.")

    async def _set(self, category: str, value: str) -> None:
        option = self._option(category)
        change = {**self._place, "configId": option["id"], "value": value}
        response = await self._link.request("session/set_config_option", change)
        option["currentValue"] = value
        self.update(response)

    def _option(self, category: str) -> Message:
        return next((each for each in self._options if category in (each.get("category"), each.get("id"))), {})

    def _choices(self, category: str) -> list[Offer]:
        # The choices may come in groups.
        entries = self._option(category).get("options") or ()
        choices = [each for entry in entries for each in entry.get("options", [entry])]
        return [Offer(each["value"], each.get("description") or each.get("name") or "") for each in choices]
