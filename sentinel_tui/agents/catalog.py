"""The agents that Sentinel can supervise, and whether each is ready on this machine. Imports none of them."""

from collections.abc import Mapping
from importlib import import_module
from importlib.util import find_spec
from pathlib import Path

from msgspec import Struct

from sentinel_tui.agents.protocol import Agent, AgentError, Host, Setup

PROVIDER_KEYS = {
    "anthropic": ("ANTHROPIC_API_KEY",),
    "openai": ("OPENAI_API_KEY",),
    "google": ("GOOGLE_API_KEY", "GEMINI_API_KEY"),
}


class AgentKind(Struct, frozen=True):
    name: str
    title: str
    adapter: str
    """`module:class`."""
    package: str = ""
    """The import name of the extra that it needs. The extra is named after the agent."""
    needs_key: bool = False
    takes_base_url: bool = False
    can_contain: bool = False
    """Its commands can be put in the sandbox."""
    login: tuple[str, ...] = ()
    """Variables, and files under the home folder, of which one shows that the agent can reach a model."""
    how_to_log_in: str = ""

    def missing(self, environment: Mapping[str, str], base_url: str | None = None) -> str:
        """What must be done before this agent can run, or ''."""
        if self.package and find_spec(self.package) is None:
            return f"install it: in Sentinel's checkout, run pip install '.[{self.name}]'"
        if base_url and not self.takes_base_url:
            return "it cannot use an OpenAI-style server. Set ANTHROPIC_BASE_URL instead, or choose the built-in agent"
        keys = [names[0] for names in PROVIDER_KEYS.values()]
        if self.needs_key and not base_url and not provider_with_key(environment):
            return f"set {', '.join(keys[:-1])} or {keys[-1]}, or give a server with --base-url"
        return ""

    def doubt(self, environment: Mapping[str, str]) -> str:
        """Advice where no login shows. It may still have one, in a keychain or its settings."""
        home = Path(environment.get("HOME", "/"))
        is_seen = not self.login or any(environment.get(sign) or (home / sign).exists() for sign in self.login)
        return "" if is_seen else f"no key or login seen: {self.how_to_log_in}"

    def build(self, setup: Setup, host: Host) -> Agent:
        module, _, name = self.adapter.partition(":")
        agent: Agent = getattr(import_module(module), name)(setup, host)
        return agent


AGENTS = {
    kind.name: kind
    for kind in (
        AgentKind(
            "claude",
            "Claude Code",
            "sentinel_tui.agents.claude.agent:ClaudeAgent",
            package="claude_agent_sdk",
            can_contain=True,
            login=(
                "ANTHROPIC_API_KEY",
                "ANTHROPIC_AUTH_TOKEN",
                "CLAUDE_CODE_OAUTH_TOKEN",
                "CLAUDE_CODE_USE_BEDROCK",
                "CLAUDE_CODE_USE_VERTEX",
                "CLAUDE_CONFIG_DIR",
                ".claude/.credentials.json",
                "Library/Keychains",
            ),
            how_to_log_in="set ANTHROPIC_API_KEY, or run `claude` and sign in",
        ),
        AgentKind(
            "builtin",
            "Built-in agent",
            "sentinel_tui.agents.builtin.agent:BuiltinAgent",
            needs_key=True,
            takes_base_url=True,
            can_contain=True,
        ),
    )
}


def provider_with_key(environment: Mapping[str, str]) -> str | None:
    return next((name for name, keys in PROVIDER_KEYS.items() if any(map(environment.get, keys))), None)


def agent_kind(name: str) -> AgentKind:
    if name not in AGENTS:
        raise AgentError(f"There is no agent named {name!r}. Choose one of: {', '.join(AGENTS)}.")
    return AGENTS[name]
