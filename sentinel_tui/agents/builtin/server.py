"""What a server given with --base-url says of its models: their names and their context windows."""

import asyncio
from contextlib import suppress

import httpx2
import msgspec
from msgspec import Struct
from msgspec.structs import replace

from sentinel_tui.agents.builtin import errors
from sentinel_tui.agents.builtin.endpoint import SERVER_KEY, Endpoint
from sentinel_tui.agents.protocol import AgentError

_ANSWER_SECONDS = 15
_WINDOW_FIELDS = ("max_model_len", "context_length", "context_window")


class _Listing(Struct):
    data: list[dict[str, object]]


class _OllamaModel(Struct):
    name: str
    context_length: int = 0


class _OllamaLoaded(Struct):
    models: list[_OllamaModel]


async def described(endpoint: Endpoint) -> Endpoint:
    """The endpoint with what its server adds: the model if none was named, and that model's window."""
    windows: dict[str, int | None] = {}
    try:
        windows = await list_models(endpoint)
    except AgentError:
        # Not every server has a list, and a request will meet any other fault too.
        if not endpoint.model:
            raise
    endpoint = replace(endpoint, model=endpoint.model or _only_model(list(windows), endpoint))
    if window := windows.get(endpoint.model):
        return replace(endpoint, window=endpoint.window or window)
    if windows and (window := await _ollama_window(endpoint)):
        return replace(endpoint, window=min(window, endpoint.window or window), is_ollama=True)
    return endpoint


async def list_models(endpoint: Endpoint) -> dict[str, int | None]:
    """Each chat model's name, with its context window if the server says."""
    try:
        async with await _client(endpoint) as client:
            response = (await client.get(f"{endpoint.url}/models")).raise_for_status()
        listed = {str(model["id"]): model for model in msgspec.json.decode(response.content, type=_Listing).data}
    except httpx2.TransportError as error:
        raise errors.unreachable(error, endpoint).error() from error
    except (httpx2.HTTPError, msgspec.DecodeError, KeyError) as error:
        raise _not_listed(error, endpoint) from error
    return {name: _stated_window(model) for name, model in listed.items() if "embed" not in name.lower()}


def _not_listed(error: Exception, endpoint: Endpoint) -> AgentError:
    status = error.response.status_code if isinstance(error, httpx2.HTTPStatusError) else 0
    if status == 429 or status >= 500:
        return AgentError(f"{endpoint.place} failed (HTTP {status}).", "Try again later.", transient=True)
    if status in (401, 403):
        return AgentError(f"{endpoint.place} did not accept the key.", f"Set {SERVER_KEY} to its key.")
    advice = "Name one with --model, and check that --base-url ends in /v1."
    return AgentError(f"{endpoint.place} did not list its models.", advice)


def _only_model(names: list[str], endpoint: Endpoint) -> str:
    if len(names) == 1:
        return names[0]
    offer = f"several models ({', '.join(names[:8])})" if names else "no model"
    raise AgentError(f"{endpoint.place} lists {offer}.", "Name one with --model.")


def _stated_window(model: dict[str, object]) -> int | None:
    return next((size for size in map(model.get, _WINDOW_FIELDS) if isinstance(size, int) and size > 1000), None)


async def _ollama_window(endpoint: Endpoint) -> int | None:
    """Ollama chooses a window when it loads a model. None for any other server."""
    api = f"{endpoint.url.removesuffix('/v1')}/api"
    names = (endpoint.model.lower(), f"{endpoint.model.lower()}:latest")

    async def loaded_window(client: httpx2.AsyncClient) -> int | None:
        loaded = msgspec.json.decode((await client.get(f"{api}/ps")).content, type=_OllamaLoaded)
        return next((model.context_length for model in loaded.models if model.name.lower() in names), None)

    with suppress(httpx2.HTTPError, msgspec.DecodeError):
        async with await _client(endpoint) as client:
            if window := await loaded_window(client):
                return window
            # With no prompt, this only loads the model.
            await client.post(f"{api}/generate", json={"model": endpoint.model}, timeout=endpoint.stall_seconds)
            return await loaded_window(client)
    return None


async def _client(endpoint: Endpoint) -> httpx2.AsyncClient:
    options = await asyncio.to_thread(endpoint.route.transport_options)
    headers = {"Authorization": f"Bearer {endpoint.key or 'no-key'}"}
    return httpx2.AsyncClient(**options, headers=headers, timeout=_ANSWER_SECONDS)
