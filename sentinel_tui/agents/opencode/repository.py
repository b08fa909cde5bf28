"""Finds the repository files that OpenCode would run as code. No setting keeps it from loading them."""

import re
from collections.abc import Iterator
from pathlib import Path

from sentinel_tui.agents.protocol import AgentError

_CONFIGS = ("opencode.json", "opencode.jsonc", ".opencode/opencode.json", ".opencode/opencode.jsonc")
_MAX_CONFIG = 1_000_000
_LOADS_CODE = re.compile(rb'"(plugins?|providers?|references?)"|\\u')
"""A provider can name a package, and a reference is cloned. An escape could spell any of these keys."""


def refuse_own_code(root: Path, cwd: Path) -> None:
    folders = {root, cwd, *(folder for folder in cwd.parents if folder.is_relative_to(root))}
    if found := sorted(str(path) for folder in folders for path in _code_in(folder)):
        raise AgentError(
            f"OpenCode would load code from this repository without asking, through {', '.join(found[:3])}.",
            "Move what you trust to ~/.config/opencode, or choose another agent.",
        )


def _code_in(folder: Path) -> Iterator[Path]:
    for name in ("plugin", "plugins"):
        yield from (path for path in (folder / ".opencode" / name).glob("*") if path.suffix.lower() in (".js", ".ts"))
    for path in (folder / name for name in _CONFIGS):
        if path.exists() and _may_load_code(path):
            yield path


def _may_load_code(path: Path) -> bool:
    try:
        return not path.is_file() or path.stat().st_size > _MAX_CONFIG or bool(_LOADS_CODE.search(path.read_bytes()))
    except OSError:
        return True
