"""Reads hooks and MCP servers from the trusted settings. Only the keys named here have any effect."""

import re
import shlex
from collections.abc import Iterator, Mapping
from fnmatch import fnmatchcase
from functools import partial
from typing import Any, Literal

import msgspec
from msgspec import Struct

from sentinel_tui.agent_setup.trusted import AgentSetup, Kind
from sentinel_tui.agents.trusted_files import trusted_settings
from sentinel_tui.policy.calls import ToolCall

Moment = Literal["start", "prompt", "before", "after", "failure", "stop"]

DEFAULT_SECONDS = 600.0
_MOMENTS: dict[str, Moment] = {
    "SessionStart": "start",
    "UserPromptSubmit": "prompt",
    "BeforeAgent": "prompt",
    "PreToolUse": "before",
    "BeforeTool": "before",
    "PostToolUse": "after",
    "AfterTool": "after",
    "PostToolUseFailure": "failure",
    "Stop": "stop",
    "AfterAgent": "stop",
}
_OTHER_NAMES = {"apply_patch": ("Edit", "Write"), "Agent": ("Task",)}
_LIST_OF_NAMES = re.compile(r"[\w|, -]+")
_VARIABLE = re.compile(r"\$\{(?P<name>[A-Za-z_]\w*)(?::-(?P<default>[^}]*))?\}|\{env:(?P<env>[A-Za-z_]\w*)\}", re.ASCII)


class Hook(Struct, frozen=True):
    """A command that runs at some moment of a turn."""

    event: str
    """The agent's own name for that moment."""
    moment: Moment
    command: str
    matcher: str = ""
    condition: str = ""
    """A rule such as `Bash(git *)`, which the call must match too."""
    seconds: float = DEFAULT_SECONDS
    blocks_on_failure: bool = False

    @property
    def can_refuse(self) -> bool:
        """Whether something waits for its answer, and so must not go ahead without one."""
        return self.moment in ("prompt", "before")

    def matches(self, name: str) -> bool:
        if self.matcher in ("", "*"):
            return True
        names = (name, *_OTHER_NAMES.get(name, ()))
        if _LIST_OF_NAMES.fullmatch(self.matcher):
            return any(each.strip() in names for each in re.split("[|,]", self.matcher))
        return any(re.search(self.matcher, each) for each in names)

    def is_for(self, call: ToolCall) -> bool:
        tool, _, pattern = self.condition.removesuffix(")").partition("(")
        if not self.matches(call.tool) or tool not in ("", call.tool):
            return False
        # It may match anywhere, so that a guard also runs for one part of a longer command.
        return fnmatchcase(call.summary, f"*{pattern.removesuffix(':*').removesuffix(' *').replace('**/', '')}*")


class McpServer(Struct, frozen=True):
    """It has a `command`, as shell text, or else a `url`. Variables are written `${NAME}` or `${NAME:-default}`."""

    name: str
    command: str = ""
    url: str = ""
    headers: dict[str, str] = {}
    is_sse: bool = False

    @property
    def variables(self) -> list[str]:
        """Those whose values would go to its address."""
        found = _VARIABLE.finditer(" ".join((self.url, *self.headers.values())))
        return sorted({each["name"] or each["env"] for each in found})


class _Handler(Struct, rename="camel"):
    type: str = "command"
    command: str = ""
    args: list[str] | None = None
    timeout: float | None = None
    on_failure: str = ""
    condition: str = msgspec.field(default="", name="if")


class _Group(Struct):
    hooks: list[_Handler]
    matcher: str | None = None


class _Server(Struct):
    """As any of the agents spells it."""

    type: str = ""
    command: str | list[str] = ""
    args: list[str] = []
    cwd: str = ""
    env: dict[str, str | int] = {}
    environment: dict[str, str] = {}
    env_vars: list[str] = []
    url: str = ""
    headers: dict[str, str] = {}
    http_headers: dict[str, str] = {}
    env_http_headers: dict[str, str] = {}
    bearer_token_env_var: str = ""
    enabled: bool = True


class Definitions:
    """The hooks and MCP servers of one trusted set-up, and what of them cannot be used."""

    def __init__(self, agent_setup: AgentSetup, environment: Mapping[str, str]) -> None:
        self._environment = environment
        self._agent_setup = agent_setup
        self.hooks: list[Hook] = []
        self.servers: list[McpServer] = []
        self.left_out: list[str] = []
        for path, settings in self._settings("hook"):
            for event, groups in _table(settings, "hooks").items():
                self._add_hooks(path, event, groups)
        for path, settings in self._settings("MCP server"):
            for name, fields in _table(settings, "mcpServers", "mcp_servers", "mcp").items():
                self._add_server(path, name, fields)

    def _settings(self, kind: Kind) -> Iterator[tuple[str, Mapping[str, Any]]]:
        for path in dict.fromkeys(item.path for item in self._agent_setup.of_kind(kind)):
            yield path, trusted_settings(self._agent_setup, path)

    def _add_hooks(self, path: str, event: str, groups: object) -> None:
        if event not in _MOMENTS:
            self.left_out.append(f"{event} hooks, which Sentinel does not run")
            return
        try:
            for group in msgspec.convert(groups, list[_Group]):
                if group.matcher and group.matcher != "*":
                    re.compile(group.matcher)
                for handler in group.hooks:
                    if handler.type == "command" and handler.command:
                        self.hooks.append(_hook(path, event, group, handler, self._environment))
                    else:
                        self.left_out.append(f"a {event} hook that is no command")
        except (msgspec.ValidationError, re.error) as error:
            self.left_out.append(f"{event} hooks in {path} that cannot be read ({error})")

    def _add_server(self, path: str, name: str, fields: object) -> None:
        try:
            server = msgspec.convert(fields, _Server)
        except msgspec.ValidationError as error:
            self.left_out.append(f"the MCP server {name} in {path}, which cannot be read ({error})")
            return
        if not server.enabled:
            return
        if server.command:
            self.servers.append(McpServer(name, _server_command(server, self._environment)))
        elif server.url and server.type != "ws":
            headers = server.headers | server.http_headers
            headers |= {header: f"${{{variable}}}" for header, variable in server.env_http_headers.items()}
            if server.bearer_token_env_var:
                headers["Authorization"] = f"Bearer ${{{server.bearer_token_env_var}}}"
            self.servers.append(McpServer(name, url=server.url, headers=headers, is_sse=server.type == "sse"))
        else:
            self.left_out.append(f"the MCP server {name}, which has no command and no HTTP address")


def expanded(text: str, environment: Mapping[str, str]) -> str:
    return _VARIABLE.sub(lambda found: environment.get(found["name"] or found["env"]) or found["default"] or "", text)


def _table(settings: Mapping[str, Any], *keys: str) -> Mapping[str, object]:
    return next((settings[key] for key in keys if isinstance(settings.get(key), dict)), {})


def _hook(path: str, event: str, group: _Group, handler: _Handler, environment: Mapping[str, str]) -> Hook:
    command = handler.command
    if handler.args is not None:
        command = " ".join(_shell_word(word, environment) for word in (command, *handler.args))
    seconds = handler.timeout or DEFAULT_SECONDS
    if handler.timeout and path.startswith(".gemini/"):
        seconds = handler.timeout / 1000
    blocks = handler.on_failure == "block"
    return Hook(event, _MOMENTS[event], command, group.matcher or "", handler.condition, seconds, blocks)


def _server_command(server: _Server, environment: Mapping[str, str]) -> str:
    """Its variables are set by the text, inside the sandbox. Outside, one such as LD_PRELOAD would run code."""
    quoted = partial(_shell_word, environment=environment)
    words = [server.command] if isinstance(server.command, str) else server.command
    variables = {name: f"${{{name}}}" for name in server.env_vars} | server.env | server.environment
    settings = [f"{name}={quoted(str(value))}" for name, value in variables.items() if name.isidentifier()]
    command = " ".join([*settings, *map(quoted, (*words, *server.args))])
    if server.cwd:
        return f"cd {quoted(server.cwd)} && {command}"
    return command


def _shell_word(text: str, environment: Mapping[str, str]) -> str:
    """Quotes all but the variables, so that the monitor sees which secrets the command names."""
    word, position = "", 0
    for found in _VARIABLE.finditer(text):
        if found.start() > position:
            word += shlex.quote(text[position : found.start()])
        name, position = found["name"] or found["env"], found.end()
        if found["default"] is None or environment.get(name):
            word += f'"${{{name}}}"'
        else:
            word += shlex.quote(found["default"])
    if position < len(text) or not word:
        word += shlex.quote(text[position:])
    return word
