"""The start of a conversation with an ACP agent: the greeting, the session and the model."""

from contextlib import suppress
from difflib import get_close_matches
from typing import TYPE_CHECKING

from sentinel_tui.agents.child import Message
from sentinel_tui.agents.protocol import AgentError

if TYPE_CHECKING:
    from sentinel_tui.agents.acp.link import Link

PROTOCOL_VERSION = 1
MAX_NAMED = 8
LOADED = "sentinelLoaded"
NOT_ACP = "Check that its command starts it in ACP mode."


async def greet(link: "Link") -> Message:
    about = await link.request("initialize", {"protocolVersion": PROTOCOL_VERSION, "clientCapabilities": {}})
    if about.get("protocolVersion") != PROTOCOL_VERSION:
        raise AgentError(f"{link.title} does not speak version {PROTOCOL_VERSION} of ACP.")
    return about


async def open_session(link: "Link", about: Message, cwd: str, earlier: str | None) -> Message:
    """Loads the earlier session where it can. The result then has the key LOADED."""
    place = {"cwd": cwd, "mcpServers": []}
    if earlier and (about.get("agentCapabilities") or {}).get("loadSession"):
        with suppress(AgentError):
            loaded = await link.request("session/load", {**place, "sessionId": earlier})
            return loaded | {"sessionId": earlier, LOADED: True}
    session = await link.request("session/new", place)
    if not session.get("sessionId"):
        raise AgentError(f"{link.title} opened no session.", NOT_ACP)
    return session


def current_model(session: Message) -> str:
    return str(_model_option(session).get("currentValue") or (session.get("models") or {}).get("currentModelId") or "")


def offered_models(session: Message) -> list[str]:
    if option := _model_option(session):
        # The choices may come in groups.
        return [each["value"] for entry in option["options"] for each in entry.get("options", [entry])]
    return [each["modelId"] for each in (session.get("models") or {}).get("availableModels") or ()]


async def choose_model(link: "Link", session: Message, model: str) -> None:
    if model == current_model(session):
        return
    offered = offered_models(session)
    if not offered:
        raise AgentError(
            f"{link.title} offers no choice of model.", "Drop --model, and set it in the agent's settings."
        )
    if model not in offered:
        nearest = get_close_matches(model, offered, n=MAX_NAMED, cutoff=0)
        raise AgentError(f"{link.title} has no model named {model!r}.", f"It offers: {', '.join(nearest)}.")
    place = {"sessionId": session["sessionId"]}
    if option := _model_option(session):
        await link.request("session/set_config_option", {**place, "configId": option["id"], "value": model})
    else:
        await link.request("session/set_model", {**place, "modelId": model})


def _model_option(session: Message) -> Message:
    """Agents older than this option list their models apart."""
    options = session.get("configOptions") or ()
    return next((each for each in options if "model" in (each.get("category"), each.get("id"))), {})
