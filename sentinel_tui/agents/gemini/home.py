"""What Sentinel reads for Gemini CLI from the person's own `.gemini` folder: its login and its commands."""

import re
import tomllib
from collections.abc import Mapping
from pathlib import Path

from sentinel_tui.agents.acp.templates import Template

_ASSIGNMENT = re.compile(
    r"""^[ \t]*(?:export[ \t]+)?(\w+)[ \t]*=[ \t]*(?:"([^"\n]*)"|'([^'\n]*)'|([^#\n]*))""", re.MULTILINE
)
_FOR_THE_MODEL = re.compile(r"GEMINI_(?!CLI_)\w+|GOOGLE_\w+|CODE_ASSIST_\w+|(?i:(https?|no)_proxy)")


def own_folder(environment: Mapping[str, str]) -> Path:
    return Path(environment.get("GEMINI_CLI_HOME") or environment.get("HOME", "/")) / ".gemini"


def own_variables(environment: Mapping[str, str]) -> dict[str, str]:
    """Those in `.gemini/.env` that say how to reach the model. Gemini CLI reads that file only in a trusted folder."""
    assignments = _ASSIGNMENT.findall(_text(own_folder(environment) / ".env"))
    return {name: "".join(values).strip() for name, *values in assignments if _FOR_THE_MODEL.fullmatch(name)}


def command_templates(folder: Path) -> dict[str, Template]:
    """`git/commit.toml` is the command `git:commit`. A file that cannot be read is left out, as Gemini CLI does."""
    templates = {}
    for path in folder.rglob("*.toml"):
        try:
            fields = tomllib.loads(_text(path))
        except tomllib.TOMLDecodeError:
            continue
        if isinstance(fields.get("prompt"), str):
            name = ":".join(path.relative_to(folder).with_suffix("").parts)
            templates[name] = Template(fields["prompt"], str(fields.get("description", "")))
    return templates


def _text(path: Path) -> str:
    try:
        return path.read_text(encoding="utf-8-sig", errors="replace").replace("\0", "")
    except OSError:
        return ""
