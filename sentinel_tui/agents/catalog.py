"""The agents that Sentinel can supervise, and whether each is ready on this machine. Imports none of them."""

import os
import re
import shlex
import shutil
import tomllib
from collections.abc import Mapping, Sequence
from importlib import import_module
from importlib.util import find_spec
from pathlib import Path
from typing import Literal

import msgspec
from msgspec import Struct

from sentinel_tui.agents.controls import Control
from sentinel_tui.agents.extras import how_to_add
from sentinel_tui.agents.protocol import Agent, AgentError, ConfigError, Host, Setup
from sentinel_tui.errors import UsageError
from sentinel_tui.repo.environment import PROVIDER_KEYS
from sentinel_tui.repo.npm import npm_install, npm_version, version_numbers

_USAGE = {
    "reserved": "each request is reserved first",
    "none": "spend is not counted, and no budget can hold it",
}


class Enforcement(Struct, frozen=True, forbid_unknown_fields=True):
    """What Sentinel can enforce for an agent."""

    every_call: bool
    """False where the agent may act without asking."""
    subagents: bool
    """Each sub-agent has its own store. False where spawning is refused, or cannot be seen."""
    sandbox: bool
    usage: Literal["reserved", "none"]

    def describe(self, sandbox_text: str = "") -> str:
        """`sandbox_text` says which sandbox holds on this machine, where that is known."""
        if not sandbox_text:
            sandbox_text = "sandboxed" if self.sandbox else "no sandbox"
        if not self.every_call:
            return f"supervised only as far as it asks; {sandbox_text}; {_USAGE[self.usage]}"
        subagents = "no sub-agents"
        if self.subagents:
            subagents = "sub-agents have their own stores"
        return f"every call is judged; {sandbox_text}; {subagents}; {_USAGE[self.usage]}"


class AgentKind(Struct, frozen=True, forbid_unknown_fields=True):
    """One entry of the catalog: what an agent needs, and which adapter drives it."""

    name: str
    title: str
    adapter: str
    """`module:class`."""
    enforces: Enforcement
    native: str = ""
    """`module:class` of the adapter for the agent's own screen, if it has one."""
    controls: frozenset[Control] = frozenset()
    """What its adapter offers beyond prompts."""
    package: str = ""
    """The import name of what it needs from an extra."""
    extra: str = ""
    """That extra, where it is not named after the agent."""
    command: tuple[str, ...] = ()
    """The program that the user installs, with any arguments."""
    npm_package: str = ""
    oldest_node: str = ""
    tested_version: str = ""
    needs_key: bool = False
    takes_base_url: bool = False
    server_setting: str = "its server in its own settings"
    login: tuple[str, ...] = ()
    """Variables, and files under the home folder, of which one shows that the agent can reach a model.
    `FILE:WORD` is a file that holds that word."""
    how_to_log_in: str = ""

    @property
    def how_to_install(self) -> str:
        """The command that installs the tested version, or ''."""
        if not self.npm_package:
            return ""
        node = f" (needs Node {self.oldest_node} or later)" if self.oldest_node else ""
        return npm_install(f"{self.npm_package}@{self.tested_version}") + node

    def program(self, environment: Mapping[str, str]) -> str | None:
        """The program's path. Relative folders on PATH are skipped, since the repository could supply those."""
        folders = [folder for folder in environment.get("PATH", "").split(os.pathsep) if os.path.isabs(folder)]
        if not self.command:
            return None
        return shutil.which(self.command[0], path=os.pathsep.join(folders))

    def missing(self, environment: Mapping[str, str], base_url: str | None = None) -> str:
        """What must be done before this agent can run, or ''."""
        if self.command and self.program(environment) is None:
            if self.how_to_install:
                return f"install it: {self.how_to_install}"
            return f"{self.command[0]} is not on PATH"
        if self.package and find_spec(self.package) is None:
            return f"install it: `{how_to_add(self.extra or self.name)}`"
        if why := self._why_no_server(base_url):
            return why
        keys = [names[0] for names in PROVIDER_KEYS.values()]
        if self.needs_key and not base_url and not provider_with_key(environment):
            return f"set {', '.join(keys[:-1])} or {keys[-1]}, or give a server with --base-url"
        return ""

    def check_server(self, base_url: str | None) -> None:
        if why := self._why_no_server(base_url):
            raise ConfigError(f"{self.title} cannot start: {why}.")

    def check_native(self) -> None:
        if not self.native:
            able = ", ".join(name for name, each in AGENTS.items() if each.native)
            raise UsageError(f"{self.title} runs only in Sentinel's screen. For an agent's own, choose one of: {able}.")

    def _why_no_server(self, base_url: str | None) -> str:
        advice = f"it cannot use --base-url. Set {self.server_setting} instead, or choose the built-in agent"
        if base_url and not self.takes_base_url:
            return advice
        return ""

    def doubt(self, environment: Mapping[str, str]) -> str:
        """Advice where no login shows. It may still have one, in a keychain or its settings."""
        home = Path(environment.get("HOME", "/"))
        is_seen = not self.login or any(environment.get(sign) or _shows(home, sign) for sign in self.login)
        if is_seen:
            return ""
        return f"no key or login seen: {self.how_to_log_in}"

    def installed_version(self, environment: Mapping[str, str]) -> str:
        """'' where it was not installed with npm."""
        return npm_version(self.program(environment), self.npm_package)

    def advice(self, environment: Mapping[str, str]) -> str:
        """The first thing to see to before this agent is used, or ''."""
        warning = self.version_warning(self.installed_version(environment))
        return self.missing(environment) or self.doubt(environment) or warning

    def is_outdated(self, version: str) -> bool:
        return () < version_numbers(version) < version_numbers(self.tested_version)

    def version_warning(self, version: str) -> str:
        """'' for the tested version and its later patches."""
        tested = self.tested_version
        if self.is_outdated(version):
            warning = f"{self.title} {version} is older than {tested}, the oldest that Sentinel supports."
        elif tested and version_numbers(version)[:2] > version_numbers(tested)[:2]:
            warning = f"{self.title} {version} is newer than {tested}, which Sentinel was tested with."
        else:
            return ""
        if self.npm_package:
            warning += f" For the tested version: {self.how_to_install}"
        return warning

    def build(self, setup: Setup, host: Host) -> Agent:
        module, _, name = self.adapter.partition(":")
        program = self.program(setup.environment)
        command: tuple[str, ...] = ()
        if program:
            command = (program, *self.command[1:])
        setup = msgspec.structs.replace(setup, command=command)
        agent: Agent = getattr(import_module(module), name)(setup, host)
        return agent


AGENTS = {
    name: msgspec.convert({"name": name, **table}, AgentKind)
    for name, table in tomllib.loads(Path(__file__).with_suffix(".toml").read_text()).items()
}


def acp_agent(name: str, command: Sequence[str], title: str = "") -> AgentKind:
    """Any agent that speaks the Agent Client Protocol, in which asking and reporting usage are optional."""
    enforces = Enforcement(every_call=False, subagents=False, sandbox=False, usage="none")
    adapter = "sentinel_tui.agents.acp.agent:AcpAgent"
    controls: frozenset[Control] = frozenset(("model", "effort", "commands", "images", "context", "todos"))
    return AgentKind(
        name, title or name, adapter, enforces, controls=controls, package="acp", extra="acp", command=(*command,)
    )


def provider_with_key(environment: Mapping[str, str]) -> str | None:
    return next((name for name, keys in PROVIDER_KEYS.items() if any(map(environment.get, keys))), None)


def agent_kind(name: str, known: Mapping[str, AgentKind] = AGENTS) -> AgentKind:
    """A name that holds a space or a slash is the command of an ACP agent."""
    if kind := known.get(name) or known.get(name.lower()):
        return kind
    if re.search(r"[\s/]", name.strip()):
        try:
            words = shlex.split(name)
        except ValueError as error:
            raise AgentError(f"Cannot read the agent's command {name!r}: {error}.") from error
        return acp_agent(name, words, os.path.basename(words[0]))
    raise AgentError(
        f"There is no agent named {name!r}.",
        f"Choose one of: {', '.join(known)}; or give an ACP agent's whole command.",
    )


def _shows(home: Path, sign: str) -> bool:
    name, _, word = sign.partition(":")
    try:
        return word.encode() in (home / name).read_bytes() if word else (home / name).exists()
    except OSError:
        return False
