"""The sub-agents that the repository's trusted set-up defines."""

from pathlib import PurePosixPath

from sentinel_tui.agent_setup.trusted import AgentSetup
from sentinel_tui.agents.markdown_files import Document
from sentinel_tui.agents.skills import trusted_text


def trusted_subagents(agent_setup: AgentSetup) -> dict[str, Document]:
    """By name. A document's body is that sub-agent's system prompt."""
    found = {}
    for item in agent_setup.of_kind("sub-agent"):
        if text := trusted_text(agent_setup, item.path):
            document = Document.parse(text)
            found[document.line("name", 64) or PurePosixPath(item.path).stem] = document
    return found
