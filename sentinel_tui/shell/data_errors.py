"""Finds a mistake in a user's program file, and says where it is and what may stand there."""

import re
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any, get_args

from msgspec import inspect

from sentinel_tui.repo.user_files import line_of
from sentinel_tui.shell.tables import ROLES, SWITCHES, ProgramTable, Role, SandboxTable, Switch, Variables

SECTIONS = {"variables": Variables, "sandbox": SandboxTable}
_PATTERNS = {
    "keep",
    "dashless",
    "operand",
    "value",
    "harmless",
    "steering",
    "outside",
    "network",
    "git",
    "installs",
    "checks",
    "programs",
}
_PLAIN: dict[type, tuple[type, str]] = {
    inspect.StrType: (str, "text in quotes"),
    inspect.BoolType: (bool, "true or false"),
    inspect.IntType: (int, "a whole number"),
    inspect.ListType: (list, "a list, in square brackets"),
    inspect.DictType: (dict, "a table"),
    inspect.StructType: (dict, "a table"),
}

Mistake = tuple[list[str], object, str]
"""The nested keys, the value there, and what is wrong."""


class ProgramDataError(Exception):
    """Names the file, the line and the key."""


def check(document: dict[str, Any], path: Path, text: str) -> None:
    for name, table in document.items():
        if not name.split():
            raise fault_at(path, text, ([name], None, "a table needs a program's name"))
        for mistake in _mistakes(table, inspect.type_info(SECTIONS.get(name, ProgramTable)), [name]):
            raise fault_at(path, text, mistake)


def fault_at(path: Path, text: str, mistake: Mistake) -> ProgramDataError:
    (table, *keys), value, why = mistake
    line = line_of(text, [table, *keys], value=value)
    where = " ".join([f'["{table}"]', ".".join(keys)]).rstrip()
    return ProgramDataError(f"{path}, line {line}, {where}: {why}.")


def _mistakes(value: Any, kind: inspect.Type, keys: list[str]) -> Iterator[Mistake]:
    if isinstance(kind, inspect.UnionType):  # Only ever with None, which TOML cannot write.
        kind = kind.types[0]
    given = type(value)
    if isinstance(kind, inspect.LiteralType):
        if value not in kind.values:
            yield keys, value, _not_among(value, kind.values)
    elif given is not _PLAIN[type(kind)][0]:
        yield keys, value, f"it must be {_PLAIN[type(kind)][1]}"
    elif isinstance(kind, inspect.ListType):
        for each in value:
            yield from _mistakes(each, kind.item_type, keys)
    elif isinstance(kind, inspect.DictType):  # Only `flags`.
        for role, flags in value.items():
            if role not in ROLES | SWITCHES:
                yield [*keys, role], flags, _not_among(role, [*get_args(Switch), *get_args(Role)])
            yield from _mistakes(flags, kind.value_type, [*keys, role])
    elif isinstance(kind, inspect.StructType):
        yield from _in_table(value, kind, keys)
    elif isinstance(value, str) and (why := _in_text(value, keys)):
        yield keys, value, why


def _in_table(table: dict[str, Any], kind: inspect.StructType, keys: list[str]) -> Iterator[Mistake]:
    fields = {field.name: field for field in kind.fields}
    for key, value in table.items():
        if key in fields:
            yield from _mistakes(value, fields[key].type, [*keys, key])
        else:
            yield [*keys, key], value, f"there is no such key. The keys are {', '.join(sorted(fields))}"
    for name, field in fields.items():
        if field.required and name not in table:
            yield keys, None, f"it needs `{name}`"


def _in_text(text: str, keys: list[str]) -> str:
    if keys[-1] == "operands":
        return next((_not_among(word, get_args(Role)) for word in text.split() or [""] if word not in ROLES), "")
    if keys[-1] in ("toolchains", "settings", "caches") and not text.startswith(("~/", "/", "$")):
        return "a path must start with ~/, / or a $VARIABLE"
    if keys[-1] in _PATTERNS and keys[-2] != "flags":
        try:
            re.compile(text)
            if keys[0] in SECTIONS:  # These are joined into one.
                re.compile(f"(?:{text})")
        except re.error as error:
            return f"it is not a regular expression: {error.msg}"
    return ""


def _not_among(value: object, choices: Sequence[object]) -> str:
    return f"{value!r} is not known. Choose one of: {', '.join(str(each) for each in choices if each)}"
