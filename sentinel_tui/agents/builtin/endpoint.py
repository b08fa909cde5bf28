"""Which model to call, where, and with which key."""

import math
import re
from collections.abc import Mapping
from urllib.parse import urlsplit

from msgspec import Struct

from sentinel_tui.agents.builtin.network import Route, host_and_port, route_to
from sentinel_tui.agents.catalog import AGENTS, provider_with_key
from sentinel_tui.agents.protocol import AgentError, ConfigError, Setup
from sentinel_tui.repo.environment import PROVIDER_KEYS

SERVER = "server"
"""The provider of any OpenAI-style Chat Completions server."""
SERVER_KEY = "SENTINEL_API_KEY"
STALL_VARIABLE = "SENTINEL_MODEL_TIMEOUT"
STALL_SECONDS = 300.0
WINDOW_VARIABLE = "SENTINEL_CONTEXT_WINDOW"
MIN_WINDOW = 2000


class Provider(Struct, frozen=True):
    """A model provider's defaults."""

    default_model: str
    model_names: str
    url_variable: str
    url: str


PROVIDERS = {
    "anthropic": Provider("claude-sonnet-5-6", r"claude-", "ANTHROPIC_BASE_URL", "https://api.anthropic.com"),
    "openai": Provider("gpt-6.2-sol", r"gpt-|chatgpt-|codex-|o\d", "OPENAI_BASE_URL", "https://api.openai.com/v1"),
    "google": Provider(
        "gemini-4-hydrogen", r"gemini-", "GOOGLE_GEMINI_BASE_URL", "https://generativelanguage.googleapis.com"
    ),
}


class Endpoint(Struct, frozen=True):
    """Which model to use, where it is served, and with which key."""

    provider: str
    model: str
    """Empty until a server has been asked what it serves."""
    url: str = ""
    key: str = ""
    key_variable: str = ""
    stall_seconds: float = STALL_SECONDS
    route: Route = Route()
    window: int | None = None
    """The context window in tokens, where the person or the server has stated it."""
    is_ollama: bool = False

    @property
    def place(self) -> str:
        return host_and_port(self.url) or self.provider

    def __repr__(self) -> str:
        return f"Endpoint({self.model!r} at {self.place})"


def choose_endpoint(setup: Setup) -> Endpoint:
    environment, model = setup.environment, (setup.model or "").strip()
    if setup.script:
        return Endpoint("the script", model or "scripted")
    if setup.base_url:
        # A provider's key is never sent to a server that was named on the command line.
        provider, model, key_variable = SERVER, model.removeprefix("openai:"), SERVER_KEY
        url = _checked_url(setup.base_url, "--base-url").removesuffix("/chat/completions")
    else:
        provider, model = _provider_and_model(model, setup)
        known, names = PROVIDERS[provider], PROVIDER_KEYS[provider]
        key_variable = next((name for name in names if environment.get(name, "").strip()), "")
        if not key_variable:
            raise AgentError(
                f"{model} needs a key.", f"Set {' or '.join(names)}, or choose another model with --model."
            )
        url = _checked_url(environment.get(known.url_variable) or known.url, known.url_variable)
    key = environment.get(key_variable, "").strip()
    if not re.fullmatch(r"[!-~]*", key):
        raise AgentError(f"{key_variable} holds a space or a character that no key has.", "Copy the key again.")
    stall_seconds, window = _stall_seconds(environment.get(STALL_VARIABLE)), _window(environment.get(WINDOW_VARIABLE))
    return Endpoint(provider, model, url, key, key_variable, stall_seconds, route_to(url, environment), window)


def default_models(environment: Mapping[str, str]) -> list[str]:
    """Of each provider that has a key."""
    return [known.default_model for name, known in PROVIDERS.items() if any(map(environment.get, PROVIDER_KEYS[name]))]


def _provider_and_model(model: str, setup: Setup) -> tuple[str, str]:
    if not model:
        provider = provider_with_key(setup.environment)
        if provider is None:
            raise AgentError(f"The built-in agent has no model key: {AGENTS['builtin'].missing(setup.environment)}.")
        return provider, PROVIDERS[provider].default_model
    prefix, _, name = model.partition(":")
    provider = prefix.lower()
    if provider in PROVIDERS:
        return provider, name or PROVIDERS[provider].default_model
    for provider, known in PROVIDERS.items():
        if re.match(known.model_names, model.lower()):
            return provider, model.lower()
    raise ConfigError(
        f"The model {model!r} is not one whose provider Sentinel can tell.",
        f"Write it as provider:name ({', '.join(PROVIDERS)}), or give its server with --base-url.",
    )


def _checked_url(url: str, source: str) -> str:
    url = url.strip().rstrip("/")
    try:
        parts = urlsplit(url)
        if parts.scheme in ("http", "https") and parts.hostname and parts.port != 0 and url.isprintable():
            return url
    except ValueError:
        pass
    raise AgentError(f"{source} is not an http or https address.", "Write it like http://localhost:8080/v1.")


def _window(value: str | None) -> int | None:
    if not value:
        return None
    if not re.fullmatch(r"[0-9]{1,9}", value.strip()) or int(value) < MIN_WINDOW:
        raise ConfigError(f"{WINDOW_VARIABLE} must be a whole number of tokens, {MIN_WINDOW} or more, not {value!r}.")
    return int(value)


def _stall_seconds(value: str | None) -> float:
    try:
        seconds = float(value or STALL_SECONDS)
    except ValueError:
        seconds = 0
    if not 0 < seconds < math.inf:
        raise AgentError(f"{STALL_VARIABLE} must be a number of seconds above zero, not {value!r}.")
    return seconds
