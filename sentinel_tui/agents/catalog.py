"""The agents that Sentinel can supervise, and whether each is ready on this machine. Imports none of them."""

from collections.abc import Mapping
from importlib import import_module
from importlib.util import find_spec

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

    def missing(self, environment: Mapping[str, str], base_url: str | None = None) -> str:
        """What must be done before this agent can run, or ''."""
        if self.package and find_spec(self.package) is None:
            return f"install it: in Sentinel's checkout, run pip install '.[{self.name}]'"
        keys = [names[0] for names in PROVIDER_KEYS.values()]
        if self.needs_key and not base_url and not provider_with_key(environment):
            return f"set {', '.join(keys[:-1])} or {keys[-1]}, or give a server with --base-url"
        return ""

    def build(self, setup: Setup, host: Host) -> Agent:
        module, _, name = self.adapter.partition(":")
        agent: Agent = getattr(import_module(module), name)(setup, host)
        return agent


AGENTS = {
    kind.name: kind
    for kind in (
        AgentKind("claude", "Claude Code", "sentinel_tui.agents.claude.agent:ClaudeAgent", package="claude_agent_sdk"),
        AgentKind("builtin", "Built-in agent", "sentinel_tui.agents.builtin.agent:BuiltinAgent", needs_key=True),
    )
}


def provider_with_key(environment: Mapping[str, str]) -> str | None:
    return next((name for name, keys in PROVIDER_KEYS.items() if any(map(environment.get, keys))), None)


def agent_kind(name: str) -> AgentKind:
    if name not in AGENTS:
        raise AgentError(f"There is no agent named {name!r}. Choose one of: {', '.join(AGENTS)}.")
    return AGENTS[name]
