"""Parses an agent's settings file."""

import json
import re
from pathlib import Path
from typing import Any, TypeVar

from msgspec import ValidationError, convert

from sentinel_tui.errors import SessionError
from sentinel_tui.repo.lazy_re import lazy
from sentinel_tui.repo.user_files import tables_in

MAX_FILE = 5_000_000
_STRING = r'("(?>(?:[^"\\]|\\.)*)"?)'
_COMMENT = lazy(rf"{_STRING}|//[^\n]*|/\*.*?(?:\*/|\Z)", re.DOTALL)
_LAST_COMMA = lazy(rf"{_STRING}|,(?=\s*+[\]}}])", re.DOTALL)

Shape = TypeVar("Shape")


class SettingsError(SessionError):
    """Names the file, and what is wrong with it."""


def parse(text: str, path: Path, shape: type[Shape]) -> Shape:
    """For TOML, or JSON that may have comments and trailing commas."""
    try:
        document = tables_in(text, path, SettingsError) if path.suffix == ".toml" else _json(text)
        return convert(document, shape)
    except json.JSONDecodeError as error:
        raise SettingsError(f"{path}, line {error.lineno}: {error.msg}.") from error
    except (ValidationError, ValueError, RecursionError) as error:
        raise SettingsError(f"{path}: {error}.") from error


def _json(text: str) -> Any:
    # A comment leaves its line breaks, so that an error names the right line.
    text = _COMMENT.sub(lambda found: found[1] or "\n" * found[0].count("\n"), text)
    return json.loads(_LAST_COMMA.sub(r"\1", text).rstrip() or "{}")
