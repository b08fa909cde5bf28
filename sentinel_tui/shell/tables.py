"""The schema of the program data: a table as it is written, and a program as it is built from tables."""

import re
from typing import Any, Literal, get_args

from msgspec import Struct

from sentinel_tui.shell.types import Grade

Switch = Literal["safe", "keep", "mild", "attached", "count", "suffix"]
Role = Literal[
    "text", "pair", "word", "setting", "auto", "filter", "rev", "variable",
    "url", "endpoint", "data", "field", "graphql", "credential", "upload", "remote", "there", "mount",
    "list", "read", "search", "include", "exclude", "path", "folder",
    "write", "change", "build", "mode", "mkdir", "delete", "archive", "copy", "move", "link", "into", "dd",
    "tree", "checkout", "reset", "branch", "staged", "patch",
    "file", "task", "code", "inline", "shell", "sed", "awk", "jq", "yq", "sql",
    "command", "script", "module", "tools", "placeholder",
]  # fmt: skip
Wraps = Literal["plainly", "project", "named", "elevated", "elsewhere"]
Prints = Literal["", "number", "token", "names", "input", "cwd", "root", "temp", "basename", "dirname"]
Runner = Literal[
    "", "package", "packages", "dependencies", "make", "just", "mise", "deno", "composer", "taskfile", "compose", "rake"
]
Searches = Literal["all", "links", "visible", "unignored", "tracked"]

SWITCHES = frozenset(get_args(Switch))
ROLES = frozenset(get_args(Role))


class Traits(Struct, kw_only=True, forbid_unknown_fields=True):
    """What a table and each of its `when` entries may set. docs/reference/programs.md describes every key."""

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
    """A `when` entry: conditions on a call's words, and the traits that hold if they are met."""

    flags: str = ""
    also: str = ""
    unless: str = ""
    operand: str = ""
    value: str = ""
    leading: bool = False
    least: int = 0
    most: int | None = None


class ProgramTable(Traits):
    """The table of a program or a subcommand, as it is written."""

    replace: bool = False
    like: str = ""
    flags: dict[Switch | Role, str] = {}
    when: list[When] = []
    keep: str | None = None
    probe: str | None = None
    usual: str | None = None
    runs: str | None = None
    previews: str | None = None
    takes_prose: bool | None = None
    sends_items: bool | None = None
    dashless: str | None = None
    bundles: bool | None = None
    inherited: bool | None = None
    passes_flags: bool | None = None
    any_flag: bool | None = None
    flags_first: bool | None = None
    wraps: Wraps | None = None


class Variables(Struct, forbid_unknown_fields=True):
    """The `[variables]` table: patterns for variables that are harmless, or that choose what runs."""

    harmless: list[str] = []
    steering: list[str] = []


class Credential(Struct, forbid_unknown_fields=True):
    """The secret files and variables that some programs need."""

    programs: str
    paths: list[str] = []
    variables: list[str] = []


class SandboxTable(Struct, forbid_unknown_fields=True):
    """The `[sandbox]` table, as it is written."""

    outside: list[str] = []
    network: list[str] = []
    git: list[str] = []
    installs: list[str] = []
    checks: list[str] = []
    credentials: list[Credential] = []
    toolchains: list[str] = []
    settings: list[str] = []
    caches: list[str] = []


class Variant(Struct):
    """A `when` entry, compiled."""

    flags: frozenset[str]
    also: frozenset[str]
    unless: frozenset[str]
    operand: re.Pattern[str] | None
    value: re.Pattern[str] | None
    leading: bool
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
    previews: str = ""
    takes_prose: bool = False
    sends_items: bool = False
    dashless: str = ""
    bundles: bool = True
    inherited: bool = True
    passes_flags: bool = False
    any_flag: bool = False
    flags_first: bool = False
    wraps: Wraps = "plainly"
    has_subcommands: bool = False
