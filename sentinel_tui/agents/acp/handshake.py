"""The start of a conversation with an ACP agent: the greeting and the session."""

from contextlib import suppress
from typing import TYPE_CHECKING

from sentinel_tui.agents.child import Message
from sentinel_tui.agents.protocol import AgentError

if TYPE_CHECKING:
    from sentinel_tui.agents.acp.link import Link

PROTOCOL_VERSION = 1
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


def takes_images(about: Message) -> bool:
    abilities = about.get("agentCapabilities") or {}
    return bool((abilities.get("promptCapabilities") or {}).get("image"))
