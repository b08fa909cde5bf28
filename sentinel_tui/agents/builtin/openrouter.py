"""OpenRouter's form of Chat Completions, which marks what to cache, returns reasoning and reports each cost."""

from urllib.parse import urlsplit

from openai import AsyncOpenAI
from pydantic_ai.models.openrouter import OpenRouterModel
from pydantic_ai.profiles.openai import OpenAIModelProfile
from pydantic_ai.providers.openrouter import OpenRouterProvider

from sentinel_tui.agents.builtin.endpoint import Endpoint

_ROUTED_MODELS = ("anthropic/claude", "google/gemini")


def serves(endpoint: Endpoint) -> bool:
    """Whether it is OpenRouter, or a gateway that has OpenRouter's name for a model that needs this form."""
    host = f".{urlsplit(endpoint.url).hostname}"
    if host.endswith(".openrouter.ai"):
        return "/" in endpoint.model
    return endpoint.model.startswith(_ROUTED_MODELS)


def model(name: str, client: AsyncOpenAI) -> OpenRouterModel:
    profile = OpenAIModelProfile(
        openai_chat_streaming_requires_finish_reason=True, openai_chat_streaming_repeats_usage_totals=True
    )
    return OpenRouterModel(name, provider=OpenRouterProvider(openai_client=client), profile=profile)
