"""The user's config.toml, and a repository's .sentinel.toml, which can only tighten it."""

import re
from collections.abc import Callable
from decimal import Decimal
from pathlib import Path
from typing import Annotated, Any, Literal, TypeVar

import msgspec
from msgspec import Struct

from sentinel_tui.agents.catalog import AGENTS, AgentKind, acp_agent, agent_kind
from sentinel_tui.agents.protocol import AgentError
from sentinel_tui.errors import SessionError, UsageError
from sentinel_tui.journal.options import Options
from sentinel_tui.policy.levels import LEVELS, AskLevel
from sentinel_tui.repo.user_files import line_of, read_text, tables_in, why_unreadable
from sentinel_tui.sandbox.seal_settings import Limits
from sentinel_tui.spend.prices import Price
from sentinel_tui.workspace.options import read_budget, read_count, read_duration
from sentinel_tui.workspace.workspace import Workspace

VERSION = 1
USER_FILE = "config.toml"
REPOSITORY_FILE = ".sentinel.toml"

_READERS: dict[str, Callable[[str], Decimal | int]] = {
    "dollars": read_budget,
    "tokens": read_count,
    "turns": read_count,
    "time": read_duration,
}

Settings = TypeVar("Settings")
Name = Annotated[str, msgspec.Meta(min_length=1)]


class BudgetTable(Struct, frozen=True, forbid_unknown_fields=True):
    """The [budget] table."""

    dollars: Decimal | None = None
    tokens: int | None = None
    turns: int | None = None
    time: str | None = None
    daily_dollars: Decimal | None = None
    daily_tokens: int | None = None
    daily_turns: int | None = None
    daily_time: str | None = None

    def __post_init__(self) -> None:
        for key in self.__struct_fields__:
            self.amount(key)

    def amount(self, key: str) -> Decimal | None:
        value = getattr(self, key)
        if value is None:
            return None
        read = _READERS[key.removeprefix("daily_")]
        return Decimal(read(str(value)))


class AgentTable(Struct, frozen=True, forbid_unknown_fields=True):
    """An [agents.NAME] table."""

    command: Annotated[list[str], msgspec.Meta(min_length=1)]
    title: str = ""


class RepositoryConfig(Struct, forbid_unknown_fields=True):
    """Anyone who can commit can write this, so nothing in it may loosen anything."""

    gates: dict[str, list[str]] = {}
    budget: BudgetTable = BudgetTable()
    ask: Literal["new"] | None = None
    setup: str = ""
    """A shell command for a new worktree. It runs only after a card."""


class UserConfig(Struct, forbid_unknown_fields=True):
    """What config.toml may hold."""

    theme: str = "dark"
    agent: Name | None = None
    model: Name | None = None
    ask: AskLevel | None = None
    notify: Name | Annotated[list[str], msgspec.Meta(min_length=1)] | None = None
    """A shell command, or a program and its arguments, which hears of a loop's questions and of its end."""
    keys: dict[str, str | list[str]] = {}
    """Each rebound action's key or keys."""
    gates: dict[str, list[str]] = {}
    """What each kind of gated file is, such as 'a Terraform file', and its patterns, written as in .gitignore."""
    budget: BudgetTable = BudgetTable()
    limits: Limits = Limits()
    prices: dict[str, Price] = {}
    agents: dict[str, AgentTable] = {}
    """Further agents that speak the Agent Client Protocol."""


class Config(UserConfig):
    """The user's settings, with the repository's gates and limits added."""

    repository_budget: BudgetTable = BudgetTable()

    def known_agents(self) -> dict[str, AgentKind]:
        if taken := sorted(self.agents.keys() & AGENTS):
            raise SessionError(f"[agents.{taken[0]}] in config.toml has the name of a known agent. Give it another.")
        return AGENTS | {name: acp_agent(name, table.command, table.title) for name, table in self.agents.items()}


def load_config(workspace: Workspace) -> Config:
    """Raises SessionError, naming the file, the line and the key."""
    own = read_settings(workspace.config / USER_FILE, UserConfig)
    repository = read_settings(workspace.root / REPOSITORY_FILE, RepositoryConfig)
    config = Config(**msgspec.structs.asdict(own), repository_budget=repository.budget)
    config.ask = repository.ask or _level_in_environment(workspace) or own.ask
    for kind, patterns in repository.gates.items():
        # A pattern that starts with `!` would take a gate away.
        config.gates[kind] = [*config.gates.get(kind, ()), *(each for each in patterns if not each.startswith("!"))]
    return config


def _level_in_environment(workspace: Workspace) -> AskLevel | None:
    named = workspace.environment.get("SENTINEL_ASK")
    if named and named not in LEVELS:
        raise SessionError(f"SENTINEL_ASK is {named!r}. Set it to {' or '.join(LEVELS)}.")
    return next((level for level in LEVELS if level == named), None)


def with_default_agent(options: Options, config: Config) -> Options:
    """For a new session. The default model goes with the default agent, since another would not know its name."""
    if options.base_url or options.agent not in (None, config.agent):
        return options
    return msgspec.structs.replace(options, agent=config.agent, model=options.model or config.model)


def config_fault(workspace: Workspace, keys: list[str], why: str) -> SessionError:
    """For a value in config.toml that only the code which uses it can check."""
    path = workspace.config / USER_FILE
    ending = "."
    if why.endswith("?"):
        ending = ""
    return SessionError(f"{path}, line {line_of(read_text(path, SessionError), keys)}, {'.'.join(keys)}: {why}{ending}")


def chosen_agent(name: str, config: Config, base_url: str | None = None) -> AgentKind:
    try:
        kind = agent_kind(name, config.known_agents())
        kind.check_server(base_url)
    except AgentError as error:
        raise UsageError(str(error)) from error
    return kind


def read_settings(path: Path, kind: type[Settings]) -> Settings:
    text = read_text(path, SessionError)
    document = tables_in(text, path, SessionError)
    if why := why_unreadable(document.pop("version", VERSION), VERSION):
        raise SessionError(f"{path}, line {line_of(text, ['version'])}: {why}.")
    try:
        return msgspec.convert(document, kind)
    except msgspec.ValidationError as error:
        keys = _faulty_keys(document, kind, str(error))
        why = re.sub(r"^Object contains unknown field.*", "there is no such key", str(error).partition(" - at ")[0])
        why = re.sub(r"^Expected `str` matching regex '\^#.*", 'write a colour like "#1d5cb3"', why)
        where = f"line {line_of(text, keys)}"
        if keys:
            where += f", {'.'.join(keys)}"
        raise SessionError(f"{path}, {where}: {why}.{_hint(keys)}") from error


def _hint(keys: list[str]) -> str:
    match keys:
        case ["budget", "time" | "daily_time"]:
            return ' Write it like "90m".'
        case ["budget", key] if key not in BudgetTable.__struct_fields__:
            return f" The keys are {', '.join(BudgetTable.__struct_fields__)}."
        case ["ask"]:
            return ' Write "new", or in config.toml "irreversible".'
        case [_, *_, "theme" | "agent" | "model" | "ask" | "notify"]:
            return " Put it above the first table."
        case ["prices", name, rest] if rest[:1].isdigit():
            return f' A name with a dot needs quotes: [prices."{name}.{rest}"].'
    return ""


def _faulty_keys(document: dict[str, Any], kind: type[Any], message: str) -> list[str]:
    """msgspec does not name a table's own keys, so each is taken out in turn until the fault goes."""
    keys: list[str] = []
    if re.fullmatch(r"Object missing required field `\w+`", message):
        return keys
    table: Any = document
    while isinstance(table, dict):
        culprit = next((key for key in list(table) if _fault_without(document, table, key, kind) != message), None)
        if culprit is None:
            break
        keys.append(culprit)
        table = table[culprit]
    return keys


def _fault_without(document: dict[str, Any], table: dict[str, Any], key: str, kind: type[Any]) -> str:
    whole = dict(table)
    del table[key]
    try:
        msgspec.convert(document, kind)
    except msgspec.ValidationError as error:
        return str(error)
    finally:
        table.clear()
        table.update(whole)
    return ""
