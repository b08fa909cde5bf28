"""The slash commands that people write for Gemini CLI, which does not run them over ACP."""

import tomllib
from pathlib import Path

from sentinel_tui.agents.gemini_home import file_text
from sentinel_tui.agents.templates import Template


def command_templates(folder: Path) -> dict[str, Template]:
    """`git/commit.toml` is the command `git:commit`. A file that cannot be read is left out, as Gemini CLI does."""
    templates = {}
    for path in folder.rglob("*.toml"):
        try:
            fields = tomllib.loads(file_text(path))
        except tomllib.TOMLDecodeError:
            continue
        if isinstance(fields.get("prompt"), str):
            name = ":".join(path.relative_to(folder).with_suffix("").parts)
            templates[name] = Template(fields["prompt"], str(fields.get("description", "")))
    return templates
