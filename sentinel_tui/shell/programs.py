"""The catalogue of what Sentinel knows of programs, from its own TOML data and the user's."""

import os
import re
import tomllib
from collections.abc import Iterator
from functools import cache, cached_property
from itertools import product
from pathlib import Path
from typing import Any

import msgspec

from sentinel_tui.shell.tables import ROLES, Program, SandboxTable, Table, Traits, Variables, Variant, When
from sentinel_tui.user_files import read_tables

DATA = Path(__file__).parent / "data"


class ProgramDataError(Exception):
    """Names the file and the table."""


class SandboxNeeds:
    def __init__(self, tables: list[SandboxTable]) -> None:
        self.outside = _any_of([pattern for table in tables for pattern in table.outside])
        self.network = _any_of([pattern for table in tables for pattern in table.network])
        self.git = _any_of([pattern for table in tables for pattern in table.git])
        self.checks = _any_of([pattern for table in tables for pattern in table.checks])
        self.credentials = [(_any_of([each.programs]), each) for table in tables for each in table.credentials]


class Catalogue:
    """Built-in tables are parsed when first needed, which keeps start-up short. The user's replace them by name."""

    def __init__(self, own_folder: Path | None = None) -> None:
        self._own: dict[str, dict[str, Table]] = {}
        """The user's tables for each program, by their whole names."""
        self._own_variables: list[Variables] = []
        self._own_needs: list[SandboxTable] = []
        self._families: dict[str, dict[str, str | Table | None]] = {}
        self._programs: dict[str, Program] = {}
        paths = sorted(path for path in own_folder.glob("*") if _is_data(path.name)) if own_folder else []
        origins = {name: path for path in paths for name in self._take(path)}
        for name, path in origins.items():
            try:
                _any_of([self[name].dashless])
                re.compile(self[name].keep)
            except (ValueError, re.error, RecursionError) as error:
                why = "its `like` leads back to itself" if isinstance(error, RecursionError) else error
                raise ProgramDataError(f"{path}, [{name!r}]: {why}.") from error

    def _take(self, path: Path) -> list[str]:
        document = read_tables(path, ProgramDataError)
        variables = _convert(document.pop("variables", {}), Variables, f"{path}, [variables]")
        needs = _convert(document.pop("sandbox", {}), SandboxTable, f"{path}, [sandbox]")
        try:
            _any_of(variables.harmless + variables.steering)
            SandboxNeeds([needs])
        except re.error as error:
            raise ProgramDataError(f"{path}: a pattern under [variables] or [sandbox] is wrong: {error}.") from error
        self._own_variables.append(variables)
        self._own_needs.append(needs)
        tables = {
            name: _convert(table, Table, f"{path}, [{key!r}]")
            for key, table in document.items()
            for name in _names(key)
        }
        for name, table in tables.items():
            self._own.setdefault(name.partition(" ")[0], {})[name] = table
        return list(tables)

    @cached_property
    def sandbox(self) -> SandboxNeeds:
        return SandboxNeeds(_sections("sandbox", SandboxTable) + self._own_needs)

    @cached_property
    def harmless_variable(self) -> re.Pattern[str]:
        return _any_of([each for table in self._variables for each in table.harmless])

    @cached_property
    def steering_variable(self) -> re.Pattern[str]:
        return _any_of([each for table in self._variables for each in table.steering])

    @cached_property
    def _variables(self) -> list[Variables]:
        return _sections("variables", Variables) + self._own_variables

    def names(self) -> list[str]:
        return [name for first in {*_built_in(), *self._own} for name, table in self._family(first).items() if table]

    def get(self, name: str) -> Program | None:
        """`name` is a program and its subcommands, with spaces between."""
        if (program := self._programs.get(name)) is None and name in self._family(name.partition(" ")[0]):
            program = self._programs[name] = self._build(name)
        return program

    def __getitem__(self, name: str) -> Program:
        if (program := self.get(name)) is None:
            raise ValueError(f"there is no table named {name!r}")
        return program

    def _family(self, first: str) -> dict[str, str | Table | None]:
        """One program's tables by name. None stands for one that only has subcommands."""
        if first not in self._families and (first in _built_in() or first in self._own):
            built_in = _built_in().get(first, ())
            tables: dict[str, str | Table | None] = {
                name: text for key, text in built_in for name in _names(first + key)
            }
            tables |= self._own.get(first, {})
            parents = (name[: space.start()] for name in tables for space in re.finditer(" ", name))
            self._families[first] = dict.fromkeys(parents) | tables
        return self._families.get(first, {})

    def _build(self, name: str) -> Program:
        family = self._family(name.partition(" ")[0])
        source = family[name] or Table(like="" if " " in name else "@unknown", operands="word")
        if isinstance(source, str):
            source = _convert(next(iter(tomllib.loads(source).values())), Table, name)
        program = Program(name, {}, [])
        if " " in name:
            parent = self[name.rpartition(" ")[0]]
            program.bundles, program.passes_flags = parent.bundles, parent.passes_flags
            program.grade = parent.grade if parent.grade == "reach" else "run"
            if parent.inherited:
                program.flags = dict(parent.flags)
        for other in filter(None, map(str.strip, source.like.split(","))):
            model = self[other]
            changed = {key: value for key, value in msgspec.structs.asdict(model).items() if value != _DEFAULTS[key]}
            changed |= {"flags": program.flags | model.flags, "variants": program.variants + model.variants}
            program = msgspec.structs.replace(program, **changed)
        program = msgspec.structs.replace(
            program, **_settings(source), name=name, has_subcommands=any(each.startswith(f"{name} ") for each in family)
        )
        for role, flags in source.flags.items():
            program.flags.update(dict.fromkeys(_flags(flags, program.bundles), role))
        for when in source.when:
            variant = _variant(when, program.bundles)
            program.variants.append(variant)
            for flag in (variant.flags | variant.also | variant.unless) - {"--"}:
                program.flags.setdefault(flag, "keep")
        return program


_DEFAULTS = msgspec.structs.asdict(Program("", {}, []))
_CONDITIONS = {"like", "when", *When.__struct_fields__} - {*Traits.__struct_fields__}


@cache
def _built_in() -> dict[str, list[tuple[str, str]]]:
    """For each program, the text of its tables, each with the rest of its name."""
    sources: dict[str, list[tuple[str, str]]] = {}
    for text in _texts():
        for table in text.split("\n[")[1:]:
            if table[0] == '"':
                firsts, space, rest = table[1 : table.index('"', 1)].partition(" ")
                entry = space + rest, "[" + table
                for first in firsts.split("|"):
                    sources.setdefault(first, []).append(entry)
    return sources


def _sections(name: str, kind: type[Any]) -> list[Any]:
    """Any file may have a `[sandbox]` or a `[variables]` beside its programs."""
    tables = ([f"[{each}" for each in text.split("\n[")[1:] if each.lstrip("[").startswith(name)] for text in _texts())
    return [_convert(tomllib.loads("\n".join(own))[name], kind, name) for own in tables if own]


@cache
def _texts() -> list[str]:
    return ["\n" + (DATA / name).read_text("utf-8") for name in sorted(os.listdir(DATA)) if _is_data(name)]


def _is_data(name: str) -> bool:
    """An editor's lock file and macOS's `._` companion end in .toml too."""
    return name.lower().endswith(".toml") and not name.startswith(".")


def _names(key: str) -> Iterator[str]:
    return map(" ".join, product(*(word.split("|") for word in key.split())))


def _flags(text: str, bundles: bool) -> Iterator[str]:
    for flag in text.split():
        if bundles and flag[0] == "-" and not flag.startswith("--") and "=" not in flag:
            yield from (f"-{letter}" for letter in flag[1:])
        else:
            yield flag


def _settings(traits: Traits) -> dict[str, Any]:
    fields = msgspec.structs.asdict(traits)
    settings = {key: value for key, value in fields.items() if value is not None and key not in _CONDITIONS}
    if traits.operands is not None:
        settings["operands"] = tuple(traits.operands.split())
        if not settings["operands"] or set(settings["operands"]) - ROLES:
            raise ValueError(f"operands = {traits.operands!r} names no role, or an unknown one")
    return settings


def _variant(when: When, bundles: bool) -> Variant:
    flags, also, unless = (frozenset(_flags(text, bundles)) for text in (when.flags, when.also, when.unless))
    operand, value = (re.compile(text) if text else None for text in (when.operand, when.value))
    return Variant(flags, also, unless, operand, value, when.leading, when.least, when.most, _settings(when))


def _any_of(patterns: list[str]) -> re.Pattern[str]:
    return re.compile("|".join(f"(?:{pattern})" for pattern in patterns), re.DOTALL)


def _convert(value: object, kind: type[Any], where: str) -> Any:
    try:
        return msgspec.convert(value, kind)
    except msgspec.ValidationError as error:
        raise ProgramDataError(f"{where}: {error}.") from error
