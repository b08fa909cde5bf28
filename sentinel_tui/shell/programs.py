"""What Sentinel knows of programs: the schema of its TOML data, and the catalogue that loads it."""

import re
import tomllib
from collections.abc import Iterator
from functools import cache, cached_property
from itertools import product
from pathlib import Path
from typing import Any, Literal, get_args

import msgspec
from msgspec import Struct

from sentinel_tui.shell.reading import Grade

DATA = Path(__file__).parent / "data"
LARGEST_FILE = 1_000_000

Switch = Literal["safe", "keep", "attached", "suffix"]
Role = Literal[
    "text", "pair", "word", "setting", "auto", "filter", "rev", "variable",
    "url", "endpoint", "data", "field", "credential", "upload", "remote", "branch", "staged", "there", "mount",
    "list", "read", "search", "include", "exclude", "path", "folder",
    "write", "change", "build", "mode", "mkdir", "delete", "tree", "checkout", "patch", "copy", "move", "link", "into",
    "file", "task", "code", "inline", "shell", "sed", "awk", "jq", "sql",
    "command", "script", "module", "tools", "placeholder",
]  # fmt: skip
Wraps = Literal["plainly", "project", "named", "elevated", "elsewhere"]
Prints = Literal["", "number", "token", "names", "input", "cwd", "root", "temp", "basename", "dirname"]
Runner = Literal[
    "", "package", "packages", "dependencies", "make", "just", "mise", "deno", "composer", "taskfile", "compose", "rake"
]
Searches = Literal["all", "links", "visible", "unignored", "tracked"]

SWITCHES = frozenset(get_args(Switch))
_ROLES = frozenset(get_args(Role))
_TABLE = re.compile(r'^\["([^"]+)"\]', re.MULTILINE)


class ProgramDataError(Exception):
    """Names the file and the table."""


class Traits(Struct, kw_only=True, forbid_unknown_fields=True):
    """What a table and each of its `when` entries may set. docs/programs.md describes every key."""

    grade: Grade | None = None
    why: str | None = None
    shape: str | None = None
    operands: str | None = None
    implied: str | None = None
    stdin: Literal["", "code", "shell", "sql", "patch", "fed"] | None = None
    prints: Prints | None = None
    prints_path: str | None = None
    searches: Searches | None = None
    defined_in: Runner | None = None
    lasting: str | None = None
    off_limits: bool | None = None


class When(Traits):
    flags: str = ""
    also: str = ""
    unless: str = ""
    operand: str = ""
    value: str = ""
    least: int = 0
    most: int | None = None


class Table(Traits):
    like: str = ""
    flags: dict[Switch | Role, str] = {}
    when: list[When] = []
    keep: str | None = None
    probe: str | None = None
    usual: str | None = None
    runs: str | None = None
    bundles: bool | None = None
    inherited: bool | None = None
    passes_flags: bool | None = None
    any_flag: bool | None = None
    flags_first: bool | None = None
    wraps: Wraps | None = None


class Variables(Struct, forbid_unknown_fields=True):
    harmless: list[str] = []
    steering: list[str] = []


class Credential(Struct, forbid_unknown_fields=True):
    programs: str
    paths: list[str] = []
    variables: list[str] = []


class SandboxTable(Struct, forbid_unknown_fields=True):
    outside: list[str] = []
    network: list[str] = []
    git: list[str] = []
    credentials: list[Credential] = []


class SandboxNeeds:
    def __init__(self, tables: list[SandboxTable]) -> None:
        self.outside = _any_of([pattern for table in tables for pattern in table.outside])
        self.network = _any_of([pattern for table in tables for pattern in table.network])
        self.git = _any_of([pattern for table in tables for pattern in table.git])
        self.credentials = [(_any_of([each.programs]), each) for table in tables for each in table.credentials]


class Variant(Struct):
    flags: frozenset[str]
    also: frozenset[str]
    unless: frozenset[str]
    operand: re.Pattern[str] | None
    value: re.Pattern[str] | None
    least: int
    most: int | None
    sets: dict[str, Any]


class Program(Struct):
    """A table with all that it inherits."""

    name: str
    flags: dict[str, str]
    variants: list[Variant]
    grade: Grade = "run"
    why: str = ""
    shape: str = ""
    operands: tuple[str, ...] = ("auto",)
    implied: str = ""
    stdin: str = ""
    prints: Prints = ""
    prints_path: str = ""
    searches: Searches = "all"
    defined_in: Runner = ""
    lasting: str = ""
    off_limits: bool = False
    keep: str = ""
    probe: str = ""
    usual: str = ""
    runs: str = ""
    bundles: bool = True
    inherited: bool = True
    passes_flags: bool = False
    any_flag: bool = False
    flags_first: bool = False
    wraps: Wraps = "plainly"
    has_subcommands: bool = False


class Catalogue:
    """Built-in tables are parsed when first needed, which keeps start-up short. The user's replace them by name."""

    def __init__(self, own_folder: Path | None = None) -> None:
        self._sources: dict[str, str | Table] = dict(_built_in())
        variables = [_convert(tomllib.loads((DATA / "variables.toml").read_text()), Variables, "variables.toml")]
        self._own_sandbox_tables: list[SandboxTable] = []
        for path in sorted(own_folder.glob("*.[tT][oO][mM][lL]")) if own_folder else ():
            document = _load(path)
            variables.append(_convert(document.pop("variables", {}), Variables, f"{path}, [variables]"))
            own_needs = _convert(document.pop("sandbox", {}), SandboxTable, f"{path}, [sandbox]")
            SandboxNeeds([own_needs])
            self._own_sandbox_tables.append(own_needs)
            for key, table in document.items():
                self._sources.update(dict.fromkeys(_names(key), _convert(table, Table, f"{path}, [{key!r}]")))
        self._parents = {name[: space.start()] for name in self._sources for space in re.finditer(" ", name)}
        self._programs: dict[str, Program] = {}
        self.harmless_variable = _any_of([pattern for each in variables for pattern in each.harmless])
        self.steering_variable = _any_of([pattern for each in variables for pattern in each.steering])
        for name, source in self._sources.items():
            if isinstance(source, Table):
                self._check(name, own_folder)

    @cached_property
    def sandbox(self) -> SandboxNeeds:
        built_in = _convert(tomllib.loads((DATA / "sandbox.toml").read_text()), SandboxTable, "sandbox.toml")
        return SandboxNeeds([built_in, *self._own_sandbox_tables])

    def names(self) -> list[str]:
        return list(self._sources)

    def get(self, name: str) -> Program | None:
        """`name` is a program and its subcommands, with spaces between."""
        if (program := self._programs.get(name)) is None and (name in self._sources or name in self._parents):
            program = self._programs[name] = self._build(name)
        return program

    def __getitem__(self, name: str) -> Program:
        if (program := self.get(name)) is None:
            raise ValueError(f"there is no table named {name!r}")
        return program

    def _check(self, name: str, folder: Path | None) -> None:
        try:
            self.get(name)
        except (ValueError, re.error, RecursionError) as error:
            raise ProgramDataError(f"The table [{name!r}] in {folder} is wrong: {error}.") from error

    def _build(self, name: str) -> Program:
        source = self._sources.get(name) or Table(like="" if " " in name else "@unknown", operands="word")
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
            program, **_settings(source), name=name, has_subcommands=name in self._parents
        )
        for role, flags in source.flags.items():
            program.flags.update(dict.fromkeys(_flags(flags, program.bundles), role))
        for when in source.when:
            variant = _variant(when, program.bundles)
            program.variants.append(variant)
            for flag in (variant.flags | variant.also | variant.unless) - {"--"}:
                program.flags.setdefault(flag, "keep")
        re.compile(program.keep)
        return program


_DEFAULTS = msgspec.structs.asdict(Program("", {}, []))
_CONDITIONS = {"like", "when", *When.__struct_fields__} - {*Traits.__struct_fields__}


@cache
def _built_in() -> dict[str, str]:
    sources: dict[str, str] = {}
    for path in sorted(DATA.glob("*.toml")):
        text = path.read_text()
        starts = list(_TABLE.finditer(text))
        for start, end in zip(starts, [*(each.start() for each in starts[1:]), len(text)], strict=False):
            sources.update(dict.fromkeys(_names(start[1]), text[start.start() : end]))
    return sources


def _names(key: str) -> Iterator[str]:
    return map(" ".join, product(*(word.split("|") for word in key.split())))


def _flags(text: str, bundles: bool) -> Iterator[str]:
    for flag in text.split():
        if bundles and flag[0] == "-" and not flag.startswith("--"):
            yield from (f"-{letter}" for letter in flag[1:])
        else:
            yield flag


def _settings(traits: Traits) -> dict[str, Any]:
    fields = msgspec.structs.asdict(traits)
    settings = {key: value for key, value in fields.items() if value is not None and key not in _CONDITIONS}
    if traits.operands is not None:
        settings["operands"] = tuple(traits.operands.split())
        if not settings["operands"] or set(settings["operands"]) - _ROLES:
            raise ValueError(f"operands = {traits.operands!r} names no role, or an unknown one")
    return settings


def _variant(when: When, bundles: bool) -> Variant:
    flags, also, unless = (frozenset(_flags(text, bundles)) for text in (when.flags, when.also, when.unless))
    operand, value = (re.compile(text) if text else None for text in (when.operand, when.value))
    return Variant(flags, also, unless, operand, value, when.least, when.most, _settings(when))


def _any_of(patterns: list[str]) -> re.Pattern[str]:
    try:
        return re.compile("|".join(f"(?:{pattern})" for pattern in patterns), re.DOTALL)
    except re.error as error:
        raise ProgramDataError(f"A pattern under [variables] or [sandbox] is wrong: {error}.") from error


def _load(path: Path) -> dict[str, Any]:
    try:
        if path.stat().st_size > LARGEST_FILE:
            raise ProgramDataError(f"{path} is larger than {LARGEST_FILE // 1_000_000} MB.")
        return tomllib.loads(path.read_text(encoding="utf-8-sig"))
    except (OSError, ValueError) as error:
        raise ProgramDataError(f"Cannot read {path}: {error}.") from error


def _convert(value: object, kind: type[Any], where: str) -> Any:
    try:
        return msgspec.convert(value, kind)
    except msgspec.ValidationError as error:
        raise ProgramDataError(f"{where}: {error}.") from error
