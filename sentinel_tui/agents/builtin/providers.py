"""Builds the client for an endpoint. Each provider's library is imported only when it is chosen."""

import logging
import os
import ssl
import warnings
from collections.abc import Awaitable, Callable
from functools import cache
from typing import Any

from httpx2 import Timeout, create_ssl_context
from msgspec import Struct
from msgspec.structs import replace
from pydantic_ai.exceptions import DeprecatedModelWarning, UnsupportedSettingWarning
from pydantic_ai.models import Model
from pydantic_ai.settings import ModelSettings

from sentinel_tui.agents.builtin.endpoint import SERVER, SERVER_KEY, Endpoint
from sentinel_tui.agents.protocol import AgentError, EndpointUnreachable

CONNECT_SECONDS = 10.0
_LISTING_SECONDS = 15
_WINDOW_FIELDS = ("max_model_len", "context_length", "context_window")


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
    if endpoint.provider == SERVER:
        return connection  # A server may give a well-known name to anything.
    return replace(connection, window=connection.model.context_window)


def _keep_quiet() -> None:
    """Anything that a library prints would land on top of the TUI."""
    for category in (DeprecatedModelWarning, UnsupportedSettingWarning):
        warnings.filterwarnings("ignore", category=category)
    warnings.filterwarnings("ignore", module=r"pydantic|anthropic|openai|google|genai_prices|.*\.agents\.builtin")
    for name in ("anthropic", "openai", "google_genai"):
        logger = logging.getLogger(name)
        if not logger.handlers:
            logger.addHandler(logging.NullHandler())


@cache
def _tls() -> ssl.SSLContext:
    """Shared, since a loop builds a client each round, and a closed one keeps its certificates until a full GC."""
    return create_ssl_context()


def _http_options() -> dict[str, Any]:
    """A redirect would take the prompt, and some keys, to a host that nobody chose. Silence is timed by the caller."""
    return {"verify": _tls(), "follow_redirects": False, "timeout": Timeout(None, connect=CONNECT_SECONDS)}


def _anthropic(endpoint: Endpoint) -> Connection:
    from anthropic import AsyncAnthropic, DefaultAsyncHttpxClient
    from pydantic_ai.models.anthropic import AnthropicModel
    from pydantic_ai.providers.anthropic import AnthropicProvider

    http = DefaultAsyncHttpxClient(**_http_options())
    client = AsyncAnthropic(api_key=endpoint.key, base_url=endpoint.url, max_retries=0, http_client=http)
    _ = client.beta.messages  # Imported on first use, which would be on the event loop.
    model = AnthropicModel(endpoint.model, provider=AnthropicProvider(anthropic_client=client))
    return Connection(endpoint, model, ModelSettings(cache=True, thinking_summary=True), close=client.close)


def _google(endpoint: Endpoint) -> Connection:
    from pydantic_ai.models import create_async_httpx2_client
    from pydantic_ai.providers.google import GoogleProvider

    from sentinel_tui.agents.builtin.gemini import SingleRequestModel

    # Google's library needs a time-out, which only has to come after the caller's.
    http = create_async_httpx2_client(timeout=Timeout(endpoint.stall_seconds + 600, connect=CONNECT_SECONDS))
    provider = GoogleProvider(api_key=endpoint.key, base_url=endpoint.url, http_client=http)
    model = SingleRequestModel(endpoint.model, provider=provider)
    return Connection(endpoint, model, ModelSettings(thinking_summary=True), close=http.aclose)


def _openai(endpoint: Endpoint) -> Connection:
    """The Responses API, which alone carries a model's reasoning from one tool call to the next."""
    from openai import AsyncOpenAI, DefaultAsyncHttpxClient
    from pydantic_ai.models.openai import OpenAIResponsesModel, OpenAIResponsesModelSettings
    from pydantic_ai.providers.openai import OpenAIProvider

    http = DefaultAsyncHttpxClient(**_http_options())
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

    window = None
    if not endpoint.model:
        name, window = _served_model(endpoint)
        endpoint = replace(endpoint, model=name)
    http = DefaultAsyncHttpxClient(**_http_options())
    client = AsyncOpenAI(**_server_options(endpoint), http_client=http)
    _ = client.chat.completions
    output_limit = 16_000
    if window:
        output_limit = min(16_000, window // 5)
    if openrouter.serves(endpoint):
        model = openrouter.model(endpoint.model, client)
        return Connection(endpoint, model, ModelSettings(cache=True), output_limit, model.context_window, client.close)
    return Connection(
        endpoint, ServerModel(endpoint.model, client), ModelSettings(), output_limit, window, client.close
    )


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


def _served_model(endpoint: Endpoint) -> tuple[str, int | None]:
    """The one model that a server offers, and its context window if it says."""
    import openai

    http = openai.DefaultHttpxClient(**_http_options())
    try:
        with openai.OpenAI(**_server_options(endpoint), timeout=_LISTING_SECONDS, http_client=http) as client:
            models = {str(model.id): model.model_extra or {} for model in client.models.list().data}
    except openai.APIConnectionError as error:
        advice = "Start the server, or check --base-url."
        raise EndpointUnreachable(f"Cannot reach {endpoint.place}.", advice, transient=True) from error
    except (openai.RateLimitError, openai.InternalServerError) as error:
        cause = f"{endpoint.place} failed (HTTP {error.status_code})."
        raise AgentError(cause, "Try again later.", transient=True) from error
    except (openai.AuthenticationError, openai.PermissionDeniedError) as error:
        raise AgentError(f"{endpoint.place} did not accept the key.", f"Set {SERVER_KEY} to its key.") from error
    except (openai.OpenAIError, AttributeError, TypeError, ValueError) as error:
        raise AgentError(
            f"{endpoint.place} did not list its models.",
            "Name one with --model, and check that --base-url ends in /v1.",
        ) from error
    names = [name for name in models if "embed" not in name.lower()]
    if len(names) != 1:
        offer = "no model"
        if names:
            offer = f"several models ({', '.join(names[:8])})"
        raise AgentError(f"{endpoint.place} lists {offer}.", "Name one with --model.")
    sizes = map(models[names[0]].get, _WINDOW_FIELDS)
    return names[0], next((size for size in sizes if isinstance(size, int) and size > 1000), None)
