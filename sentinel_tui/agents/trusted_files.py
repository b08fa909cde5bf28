"""Reads the trusted copies of a repository's set-up."""

from pathlib import Path, PurePosixPath
from typing import Any

from sentinel_tui.agent_setup.documents import parse
from sentinel_tui.agent_setup.trusted import AgentSetup, Item
from sentinel_tui.agents.markdown_files import Document, read_markdown

MAX_DOCUMENT = 200_000
_TABLES = {"command": "command", "sub-agent": "agent"}
"""Where OpenCode's settings define each kind."""


def trusted_settings(agent_setup: AgentSetup, path: str) -> dict[str, Any]:
    copy = agent_setup.path(path)
    if copy is None:
        return {}
    return parse(copy.read_text(encoding="utf-8-sig", errors="replace"), Path(path.lower()), dict[str, Any])


def trusted_document(agent_setup: AgentSetup, item: Item) -> Document:
    """A skill, a command or a sub-agent, in whichever form it is written. Raises SettingsError."""
    suffix = PurePosixPath(item.path).suffix.lower()
    if suffix == ".md":
        copy = agent_setup.path(item.path)
        return Document.parse(read_markdown(copy, Path("/"), MAX_DOCUMENT) if copy else "")
    fields = trusted_settings(agent_setup, item.path)
    if suffix != ".toml":
        fields = fields[_TABLES[item.kind]][item.name]
    if not isinstance(fields, dict):
        return Document({}, "")
    return Document(fields, str(fields.get("prompt") or fields.get("template") or ""))


def trusted_subagents(agent_setup: AgentSetup) -> dict[str, Document]:
    """By name. A document's body is that sub-agent's system prompt."""
    items = [item for item in agent_setup.of_kind("sub-agent") if not item.path.lower().endswith(".toml")]
    documents = {item.name: trusted_document(agent_setup, item) for item in items}
    return {each.line("name", 64) or name: each for name, each in documents.items() if each.body}
