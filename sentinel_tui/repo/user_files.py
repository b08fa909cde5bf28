"""Reads the files that a person writes: settings, ledgers, themes, roles and program data."""

import os
import re
import stat
import tomllib
import unicodedata
from collections.abc import Callable, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

from sentinel_tui.repo.lazy_re import lazy

MAX_FILE = 1_000_000
_STRING_OR_COMMENT = lazy(r"""("(?>(?:[^"\\\n]|\\.)*)"|'[^'\n]*+')|#.*""")
Fault = Callable[[str], Exception]


def read_text(path: Path, fault: Fault, largest: int = MAX_FILE) -> str:
    """A missing file is empty. One that was meant to be read and cannot be raises `fault`, as it may hold a limit."""
    try:
        status = path.stat()
        if not stat.S_ISREG(status.st_mode):
            raise fault(f"{path} is not a regular file.")
        if status.st_size > largest:
            raise fault(f"{path} is larger than {largest // 1_000_000} MB.")
        return path.read_text(encoding="utf-8-sig")
    except (FileNotFoundError, NotADirectoryError):
        if os.path.islink(path):
            raise fault(f"{path} is a link to a file that is missing.") from None
        with suppress(OSError):
            for name in os.listdir(path.parent):
                if name.lower() == path.name.lower():
                    raise fault(f"{path.with_name(name)} is not read under that name. Call it {path.name}.") from None
        return ""
    except UnicodeDecodeError as error:
        line = error.object.count(b"\n", 0, error.start) + 1
        raise fault(f"{path}, line {line}: it is not UTF-8 text.") from error
    except OSError as error:
        raise fault(f"{path} cannot be read: {error.strerror}.") from error


def read_tables(path: Path, fault: Fault) -> dict[str, Any]:
    return tables_in(read_text(path, fault), path, fault)


def tables_in(text: str, path: Path, fault: Fault) -> dict[str, Any]:
    try:
        return tomllib.loads(text)
    except (tomllib.TOMLDecodeError, RecursionError) as error:
        raise fault(f"{path}, {_syntax_error(error, text)}") from error


def why_unreadable(version: object, known: int) -> str:
    """What is wrong with a file's format version, if anything."""
    if type(version) is not int:
        return "version must be a whole number, without quotes"
    if version == known:
        return ""
    return f"this Sentinel reads format {known}, not {version}; upgrade Sentinel"


def line_of(text: str, keys: Sequence[str], *, index: int = 0, value: object = None) -> int:
    """The line of a TOML text that holds the last of these nested keys, or the nearest one above it that is there.

    tomllib keeps no positions, so this searches the text for each key in turn. `index` picks one table from an
    array of tables under the first key. A `value` that is a string is looked for after the last key.
    """
    code = _STRING_OR_COMMENT.sub(r"\1", text)
    position = 0
    if keys:
        first = rf"""^[ \t\[]*["']?{re.escape(keys[0])}["']?[ \t]*[\].=]"""
        ends = [found.end() for found in re.finditer(first, code, re.MULTILINE)]
        if ends:
            position = ends[min(index, len(ends) - 1)]
    patterns = [rf"""(?<![\w-]){re.escape(key)}["']?[ \t]*[\].=]""" for key in keys[1:]]
    if isinstance(value, str):
        patterns.append(rf"""["']{re.escape(value)}["']""")
    for pattern in patterns:
        found = re.compile(pattern).search(code, position)
        if found:
            position = found.end()
    return code.count("\n", 0, position) + 1


def _syntax_error(error: Exception, text: str) -> str:
    """Like `line 3: Invalid value.` tomllib names no place for a fault at the end of the text."""
    why = str(error).partition(" (at ")[0]
    found = re.search(r"line (\d+), column (\d+)", str(error))
    if not found:
        last = text.rstrip().count("\n") + 1
        return f"line {last}: {why}."
    rest = text.split("\n")[int(found[1]) - 1][int(found[2]) - 1 :]
    if rest.startswith("```"):
        why += ": remove this Markdown fence"
    elif not rest[:1].isascii():
        # A pasted space or quote looks like the plain one.
        why += f": it has a {unicodedata.name(rest[0], 'strange character').lower()} where plain text belongs"
    return f"line {found[1]}: {why}."
