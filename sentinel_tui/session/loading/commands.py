"""The repository's slash commands and skills. Each becomes an ordinary prompt, so it can do nothing by itself."""

import re
import shlex
from pathlib import Path, PurePosixPath

from msgspec import Struct

from sentinel_tui.agent_setup.documents import SettingsError
from sentinel_tui.agent_setup.trusted import AgentSetup
from sentinel_tui.agents.skills import trusted_skills
from sentinel_tui.agents.trusted_files import trusted_document

_INLINE_COMMAND = re.compile(r"(?<!\S)!`([^`]+)`|!\{(.+?)\}(?!\})|^```!\n(.+?)\n```", re.DOTALL | re.MULTILINE)
_PLACEHOLDER = re.compile(r"\$ARGUMENTS\[(\d{1,3})\]|\$(\d)\b|\$ARGUMENTS\b|\$@|\{\{args\}\}")


class Command(Struct, frozen=True):
    """A prompt with places for arguments."""

    name: str
    description: str
    template: str
    first_argument: int
    """The number of the first argument: Claude Code has `$0`, and the others `$1`."""

    def prompt(self, arguments: str) -> str:
        try:
            words = shlex.split(arguments)
        except ValueError:
            words = arguments.split()

        def filled(found: re.Match[str]) -> str:
            if not (found[1] or found[2]):
                return arguments
            place = int(found[1]) if found[1] else int(found[2]) - self.first_argument
            return words[place] if 0 <= place < len(words) else found[0]

        template = _INLINE_COMMAND.sub(_left_to_agent, self.template)
        text, count = _PLACEHOLDER.subn(filled, template)
        if arguments and not count:
            text += f"\n\nArguments: {arguments}"
        return f"The user ran the repository's command /{self.name}:\n\n{text}"


def trusted_commands(agent_setup: AgentSetup, root: Path) -> tuple[dict[str, Command], list[str]]:
    """By name. Also says which cannot be read."""
    commands, left_out = [], []
    for item in agent_setup.of_kind("command"):
        try:
            document = trusted_document(agent_setup, item)
        except SettingsError as error:
            left_out.append(f"the command /{item.name} ({str(error).removesuffix('.')})")
            continue
        description = document.line("description") or document.body.partition("\n")[0]
        commands.append(Command(item.name, description, document.body, _first_argument(item.path)))
    for skill in trusted_skills(agent_setup, root):
        if skill.is_for_person:
            first = _first_argument(str(skill.file.relative_to(root)))
            commands.append(Command(skill.name, skill.document.line("description"), skill.text(), first))
    return {command.name: command for command in commands if command.template}, left_out


def _first_argument(path: str) -> int:
    return 0 if ".claude" in PurePosixPath(path).parts else 1


def _left_to_agent(found: re.Match[str]) -> str:
    """The agent then runs it as a call, which the monitor judges."""
    return f"(run `{found[1] or found[2] or found[3]}` to see this)"
