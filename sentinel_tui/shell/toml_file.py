"""Reads a small TOML file that a person wrote."""

import tomllib
from pathlib import Path
from typing import Any

from sentinel_tui.toml_faults import syntax_fault

LARGEST_FILE = 1_000_000


def read_tables(path: Path, fault: type[Exception]) -> dict[str, Any]:
    """Raises `fault`, naming the file and the line."""
    try:
        if path.stat().st_size > LARGEST_FILE:
            raise fault(f"{path} is larger than {LARGEST_FILE // 1_000_000} MB.")
        text = path.read_text(encoding="utf-8-sig")
        return tomllib.loads(text)
    except (tomllib.TOMLDecodeError, RecursionError) as error:
        raise fault(f"{path}, {syntax_fault(error, text)}") from error
    except (OSError, UnicodeDecodeError) as error:
        why = error.strerror if isinstance(error, OSError) else "it is not UTF-8 text"
        raise fault(f"Cannot read {path}: {why}.") from error
