"""Builds the client for an endpoint. Each provider's library is imported only when it is chosen."""

import logging
import os
import warnings
from collections.abc import Awaitable, Callable
from typing import Any

from httpx2 import AsyncHTTPTransport, Timeout
from msgspec import Struct
from msgspec.structs import replace
from pydantic_ai.exceptions import DeprecatedModelWarning, UnsupportedSettingWarning
from pydantic_ai.models import Model
from pydantic_ai.settings import ModelSettings

from sentinel_tui.agents.builtin.endpoint import SERVER, Endpoint

CONNECT_SECONDS = 10.0
SERVER_OUTPUT = 16_000


class Connection(Struct, frozen=True):
    """An open client for one model, with its settings."""

    endpoint: Endpoint
    model: Model[Any]
    settings: ModelSettings
    output_limit: int = 32_000
    window: int | None = None
    close: Callable[[], Awaitable[object]] | None = None


def connect(endpoint: Endpoint) -> Connection:
    """Blocks for an import of a second or two: call it from a worker thread."""
    _keep_quiet()
    builders = {"anthropic": _anthropic, "openai": _openai, "google": _google, SERVER: _server}
    connection = builders[endpoint.provider](endpoint)
    window = endpoint.window or connection.window
    # A server may give a well-known name to anything.
    if not window and endpoint.provider != SERVER:
        window = connection.model.context_window
    if window:
        return replace(connection, window=window, output_limit=min(connection.output_limit, window // 5))
    return connection


def _keep_quiet() -> None:
    """Anything that a library prints would land on top of the TUI."""
    for category in (DeprecatedModelWarning, UnsupportedSettingWarning):
        warnings.filterwarnings("ignore", category=category)
    warnings.filterwarnings("ignore", module=r"pydantic|anthropic|openai|google|genai_prices|.*\.agents\.builtin")
    for name in ("anthropic", "openai", "google_genai"):
        logger = logging.getLogger(name)
        if not logger.handlers:
            logger.addHandler(logging.NullHandler())


def _http_options(endpoint: Endpoint) -> dict[str, Any]:
    """A redirect would take the prompt, and some keys, to a host that nobody chose. Silence is timed by the caller."""
    timeout = Timeout(None, connect=CONNECT_SECONDS)
    return {**endpoint.route.transport_options(), "follow_redirects": False, "timeout": timeout}


def _anthropic(endpoint: Endpoint) -> Connection:
    from anthropic import AsyncAnthropic, DefaultAsyncHttpxClient
    from pydantic_ai.models.anthropic import AnthropicModel, AnthropicModelSettings
    from pydantic_ai.providers.anthropic import AnthropicProvider

    http = DefaultAsyncHttpxClient(**_http_options(endpoint))
    client = AsyncAnthropic(api_key=endpoint.key, base_url=endpoint.url, max_retries=0, http_client=http)
    _ = client.beta.messages  # Imported on first use, which would be on the event loop.
    model = AnthropicModel(endpoint.model, provider=AnthropicProvider(anthropic_client=client))
    # Otherwise a tool's argument comes in one piece, and writing a long file looks like silence.
    settings = AnthropicModelSettings(cache=True, thinking_summary=True, anthropic_eager_input_streaming=True)
    return Connection(endpoint, model, settings, close=client.close)


def _google(endpoint: Endpoint) -> Connection:
    from pydantic_ai.models import create_async_httpx2_client
    from pydantic_ai.providers.google import GoogleProvider

    from sentinel_tui.agents.builtin.gemini import SingleRequestModel

    # Google's library needs a time-out, which only has to come after the caller's.
    timeout = Timeout(endpoint.stall_seconds + 600, connect=CONNECT_SECONDS)
    transport = AsyncHTTPTransport(**endpoint.route.transport_options())
    http = create_async_httpx2_client(timeout=timeout, transport=transport)
    provider = GoogleProvider(api_key=endpoint.key, base_url=endpoint.url, http_client=http)
    model = SingleRequestModel(endpoint.model, provider=provider)
    return Connection(endpoint, model, ModelSettings(thinking_summary=True), close=http.aclose)


def _openai(endpoint: Endpoint) -> Connection:
    """The Responses API, which alone carries a model's reasoning from one tool call to the next."""
    from openai import AsyncOpenAI, DefaultAsyncHttpxClient
    from pydantic_ai.models.openai import OpenAIResponsesModel, OpenAIResponsesModelSettings
    from pydantic_ai.providers.openai import OpenAIProvider

    http = DefaultAsyncHttpxClient(**_http_options(endpoint))
    client = AsyncOpenAI(api_key=endpoint.key, base_url=endpoint.url, max_retries=0, http_client=http)
    _ = client.responses
    model = OpenAIResponsesModel(endpoint.model, provider=OpenAIProvider(openai_client=client))
    # Left out, the tier is the account's own choice, which can cost twice the listed price.
    settings = OpenAIResponsesModelSettings(openai_store=False, openai_service_tier="default")
    return Connection(endpoint, model, settings, close=client.close)


def _server(endpoint: Endpoint) -> Connection:
    from openai import AsyncOpenAI, DefaultAsyncHttpxClient

    from sentinel_tui.agents.builtin import openrouter
    from sentinel_tui.agents.builtin.chat import ServerModel

    http = DefaultAsyncHttpxClient(**_http_options(endpoint))
    client = AsyncOpenAI(**_server_options(endpoint), http_client=http)
    _ = client.chat.completions
    if openrouter.serves(endpoint):
        model = openrouter.model(endpoint.model, client)
        return Connection(endpoint, model, ModelSettings(cache=True), SERVER_OUTPUT, model.context_window, client.close)
    return Connection(endpoint, ServerModel(endpoint.model, client), ModelSettings(), SERVER_OUTPUT, close=client.close)


def _server_options(endpoint: Endpoint) -> dict[str, Any]:
    """Overrides what the library would otherwise take from the user's OpenAI account variables."""
    from openai import omit

    key = endpoint.key or "no-key"
    # The library reads this variable from the process itself, whatever the session's environment is.
    inherited = [line.partition(":")[0].strip() for line in os.environ.get("OPENAI_CUSTOM_HEADERS", "").splitlines()]
    dropped = [name for name in inherited if name and name.lower() != "authorization"]
    headers = {
        **dict.fromkeys((*dropped, "OpenAI-Organization", "OpenAI-Project"), omit),
        "Authorization": f"Bearer {key}",
    }
    return {"api_key": key, "base_url": endpoint.url, "max_retries": 0, "default_headers": headers}
