"""The variables that the person keeps in their own `.gemini` folder."""

import re
from collections.abc import Mapping
from pathlib import Path

from sentinel_tui.agent_setup.user_folders import user_folder
from sentinel_tui.repo.lazy_re import lazy

_ASSIGNMENT = lazy(r"""^[ \t]*(?:export[ \t]+)?(\w+)[ \t]*=[ \t]*(?:"([^"\n]*)"|'([^'\n]*)'|([^#\n]*))""", re.MULTILINE)
_FOR_THE_MODEL = lazy(r"GEMINI_(?!CLI_)\w+|GOOGLE_\w+|CODE_ASSIST_\w+|(?i:(https?|no)_proxy)")


def own_variables(environment: Mapping[str, str]) -> dict[str, str]:
    """Those in `.gemini/.env` that say how to reach the model. Gemini CLI reads that file only in a trusted folder."""
    assignments = _ASSIGNMENT.findall(file_text(user_folder("gemini", environment) / ".env"))
    return {name: "".join(values).strip() for name, *values in assignments if _FOR_THE_MODEL.fullmatch(name)}


def file_text(path: Path) -> str:
    try:
        return path.read_text(encoding="utf-8-sig", errors="replace").replace("\0", "")
    except OSError:
        return ""
