"""The repository's slash commands and skills. Each becomes an ordinary prompt, so it can do nothing by itself."""

import re
from pathlib import Path

from sentinel_tui.agent_setup.documents import SettingsError
from sentinel_tui.agent_setup.trusted import AgentSetup
from sentinel_tui.agents.skills import trusted_skills
from sentinel_tui.agents.templates import Template
from sentinel_tui.agents.trusted_files import trusted_document

_INLINE_COMMAND = re.compile(
    r"(?<!\S)!`([^`]+)`|!\{((?>(?:\{\{args\}\}|[^}])+))\}|^```!\n(.+?)\n```", re.DOTALL | re.MULTILINE
)


def trusted_commands(agent_setup: AgentSetup, root: Path) -> tuple[dict[str, Template], list[str]]:
    """By name. Also says which cannot be read."""
    templates, left_out = {}, []
    for item in agent_setup.of_kind("command"):
        try:
            document = trusted_document(agent_setup, item)
        except SettingsError as error:
            left_out.append(f"the command /{item.name} ({str(error).removesuffix('.')})")
            continue
        description = document.line("description") or document.body.partition("\n")[0]
        templates[item.name] = _template(item.name, item.path, document.body, description)
    for skill in trusted_skills(agent_setup, root):
        if skill.is_for_person:
            path = str(skill.file.relative_to(root))
            templates[skill.name] = _template(skill.name, path, skill.text(), skill.document.line("description"))
    return templates, left_out


def _template(name: str, path: str, text: str, description: str) -> Template:
    # With these words first, the text cannot pass for a command of the agent's own.
    prompt = f"The user ran the repository's command /{name}:\n\n{_INLINE_COMMAND.sub(_left_to_agent, text)}"
    return Template(prompt, description, first_number=0 if path.startswith(".claude/") else 1)


def _left_to_agent(found: re.Match[str]) -> str:
    """The agent then runs it as a call, which the monitor judges."""
    return f"(run `{found[1] or found[2] or found[3]}` to see this)"
