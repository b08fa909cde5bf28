"""The models that Codex lists, and their levels of effort."""

from sentinel_tui.agents.child import Message
from sentinel_tui.agents.codex.link import Link
from sentinel_tui.agents.controls import Offer

_DELEGATING_EFFORT = "ultra"
"""It has the model start sub-agents, which are switched off."""


async def offered_models(link: Link) -> list[Offer]:
    return [Offer(model["model"], model["description"]) for model in await _listed(link) if not model["hidden"]]


async def efforts_of(link: Link, name: str) -> list[str]:
    """Empty for a model that Codex does not know."""
    models = [model for model in await _listed(link) if model["model"] == name]
    levels = [each["reasoningEffort"] for model in models for each in model["supportedReasoningEfforts"]]
    return [level for level in levels if level != _DELEGATING_EFFORT]


async def _listed(link: Link) -> list[Message]:
    return list((await link.request("model/list", includeHidden=True))["data"])
