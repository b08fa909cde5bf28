"""The catalog of what Sentinel knows of programs, from its own TOML data and the user's."""

import os
import re
import tomllib
from collections.abc import Iterator
from functools import cache, cached_property
from itertools import product
from pathlib import Path
from typing import Any

import msgspec

from sentinel_tui.repo.user_files import read_text, tables_in
from sentinel_tui.shell.data_errors import ProgramDataError as ProgramDataError
from sentinel_tui.shell.data_errors import check, fault_at
from sentinel_tui.shell.keys import plain_name
from sentinel_tui.shell.tables import Program, ProgramTable, SandboxTable, Traits, Variables, Variant, When

DATA = Path(__file__).parent / "data"


class SandboxNeeds:
    """The patterns for commands that need the sandbox opened in some way, compiled."""

    def __init__(self, tables: list[SandboxTable]) -> None:
        self.outside = _any_of([pattern for table in tables for pattern in table.outside])
        self.network = _any_of([pattern for table in tables for pattern in table.network])
        self.git = _any_of([pattern for table in tables for pattern in table.git])
        self.installs = _any_of([pattern for table in tables for pattern in table.installs])
        self.checks = _any_of([pattern for table in tables for pattern in table.checks])
        self.toolchains = tuple(path for table in tables for path in table.toolchains)
        self.settings = tuple(path for table in tables for path in table.settings)
        self.caches = tuple(path for table in tables for path in table.caches)
        self.credentials = [(_any_of([each.programs]), each) for table in tables for each in table.credentials]


class ProgramCatalog:
    """Built-in tables are parsed when first needed, which keeps start-up short. The user's add to them by name."""

    def __init__(self, own_folder: Path | None = None) -> None:
        self._own: dict[str, dict[str, list[ProgramTable]]] = {}
        """The user's tables for each program, by their whole names, in the order read."""
        self._own_variables: list[Variables] = []
        self._own_needs: list[SandboxTable] = []
        self._families: dict[str, dict[str, str]] = {}
        self._programs: dict[str, Program] = {}
        paths = []
        if own_folder:
            paths = sorted(path for path in own_folder.glob("*") if _is_data(path.name))
        texts = {path: read_text(path, ProgramDataError) for path in paths}
        taken = [(path, key, table) for path, text in texts.items() for key, table in self._take(path, text).items()]
        for path, key, table in taken:
            why = self._why_unlike(table)
            if why:
                raise fault_at(path, texts[path], ([key, "like"], table.like, why))

    def _take(self, path: Path, text: str) -> dict[str, ProgramTable]:
        document = tables_in(text, path, ProgramDataError)
        check(document, path, text)
        self._own_variables.append(msgspec.convert(document.pop("variables", {}), Variables))
        self._own_needs.append(msgspec.convert(document.pop("sandbox", {}), SandboxTable))
        tables = msgspec.convert(document, dict[str, ProgramTable])
        for key, table in tables.items():
            for name in _names(key):
                family = self._own.setdefault(name.partition(" ")[0], {})
                if table.replace:
                    family[name] = [table]
                else:
                    family[name] = [*family.get(name, ()), table]
        return tables

    def _why_unlike(self, table: ProgramTable) -> str:
        try:
            return next((f"there is no table named {each!r}" for each in _models(table) if not self.get(each)), "")
        except RecursionError:
            return "it leads back to itself"

    @cached_property
    def floor(self) -> "ProgramCatalog | None":
        """This catalog without the user's additions to built-in programs. None if the user added none."""
        floor = ProgramCatalog()
        floor._own_variables = self._own_variables
        for first, family in self._own.items():
            kept = {name: tables[:1] for name, tables in family.items() if tables[0].replace}
            if _built_in_family(first):
                floor._own[first] = kept
            else:
                floor._own[first] = family
        if floor._own == self._own:
            return None
        return floor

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
        return [
            name
            for first in {*_built_in(), *self._own}
            for name, text in self._family(first).items()
            if text or name in self._own.get(first, ())
        ]

    def get(self, name: str) -> Program | None:
        """`name` is a program and its subcommands, with spaces between."""
        program = self._programs.get(name)
        if program is None and name in self._family(name.partition(" ")[0]):
            program = self._programs[name] = self._build(name)
        return program

    def __getitem__(self, name: str) -> Program:
        program = self.get(name)
        if program is None:
            raise ValueError(f"there is no table named {name!r}")
        return program

    def _family(self, first: str) -> dict[str, str]:
        """The names of one program's tables, each with its built-in text if it has one."""
        if first not in self._families and (first in _built_in() or first in self._own):
            tables = dict.fromkeys(self._own.get(first, ()), "")
            tables |= {name: text for key, text in _built_in_family(first) for name in _names(first + key)}
            parents = (name[: space.start()] for name in tables for space in re.finditer(" ", name))
            self._families[first] = dict.fromkeys(parents, "") | tables
        return self._families.get(first, {})

    def _tables(self, name: str) -> list[ProgramTable]:
        """All that make up one name. Each adds to those before it."""
        first = name.partition(" ")[0]
        own = self._own.get(first, {}).get(name, [])
        if own and own[0].replace:
            return own
        text = self._family(first)[name]
        if text:
            return [msgspec.convert(next(iter(tomllib.loads(text).values())), ProgramTable), *own]
        built_in = (each for key, _ in _built_in_family(first) for each in _names(first + key))
        if own and not any(each.startswith(f"{name} ") for each in built_in):
            return own
        if " " in name:
            return [ProgramTable(operands="word"), *own]
        return [ProgramTable(like="@unknown", operands="word"), *own]

    def _build(self, name: str) -> Program:
        program = Program(name, {}, [])
        if " " in name:
            parent = self[name.rpartition(" ")[0]]
            program.bundles, program.passes_flags = parent.bundles, parent.passes_flags
            program.previews = parent.previews
            if parent.grade == "reach":
                program.grade = parent.grade
            else:
                program.grade = "run"
            if parent.inherited:
                program.flags = dict(parent.flags)
        for table in self._tables(name):
            program = self._with_table(program, table)
        has_subcommands = any(each.startswith(f"{name} ") for each in self._family(name.partition(" ")[0]))
        return msgspec.structs.replace(program, name=name, has_subcommands=has_subcommands)

    def _with_table(self, program: Program, table: ProgramTable) -> Program:
        # The floor may lack a table that the user's borrow from.
        for model in filter(None, map(self.get, _models(table))):
            changed = {key: value for key, value in msgspec.structs.asdict(model).items() if value != _DEFAULTS[key]}
            changed |= {"flags": program.flags | model.flags, "variants": program.variants + model.variants}
            program = msgspec.structs.replace(program, **changed)
        program = msgspec.structs.replace(program, **_settings(table))
        for role, flags in table.flags.items():
            program.flags.update(dict.fromkeys(_flags(flags, program.bundles), role))
        for when in table.when:
            variant = _variant(when, program.bundles)
            program.variants.append(variant)
            for flag in (variant.flags | variant.also | variant.unless) - {"--"}:
                program.flags.setdefault(flag, "keep")
        return program


_DEFAULTS = msgspec.structs.asdict(Program("", {}, []))
_CONDITIONS = {"replace", "like", "when", *When.__struct_fields__} - {*Traits.__struct_fields__}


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


def _built_in_family(first: str) -> list[tuple[str, str]]:
    """A user's table for `python3.12` adds to those for `python`, which that name would otherwise get."""
    return _built_in().get(first) or _built_in().get(plain_name(first), [])


def _models(table: ProgramTable) -> list[str]:
    return [name for each in table.like.split(",") if (name := each.strip())]


def _sections(name: str, kind: type[Any]) -> list[Any]:
    """Any file may have a `[sandbox]` or a `[variables]` beside its programs."""
    tables = ([f"[{each}" for each in text.split("\n[")[1:] if each.lstrip("[").startswith(name)] for text in _texts())
    return [msgspec.convert(tomllib.loads("\n".join(own))[name], kind) for own in tables if own]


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
    return settings


def _variant(when: When, bundles: bool) -> Variant:
    flags, also, unless = (frozenset(_flags(text, bundles)) for text in (when.flags, when.also, when.unless))
    operand, value = (re.compile(text) if text else None for text in (when.operand, when.value))
    return Variant(
        flags=flags,
        also=also,
        unless=unless,
        operand=operand,
        value=value,
        leading=when.leading,
        least=when.least,
        most=when.most,
        sets=_settings(when),
    )


def _any_of(patterns: list[str]) -> re.Pattern[str]:
    return re.compile("|".join(f"(?:{pattern})" for pattern in patterns), re.DOTALL)
