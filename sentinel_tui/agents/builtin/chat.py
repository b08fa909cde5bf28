"""Chat Completions as other servers speak it, where they differ from OpenAI in what the budget depends on."""

from collections.abc import AsyncIterator
from decimal import Decimal
from urllib.parse import urlsplit

from openai import AsyncOpenAI
from openai.types.chat import ChatCompletionChunk
from pydantic_ai.models.openai import OpenAIChatModel, OpenAIStreamedResponse
from pydantic_ai.profiles.openai import OpenAIModelProfile
from pydantic_ai.providers.openai import OpenAIProvider
from pydantic_ai.usage import RequestUsage


class _Stream(OpenAIStreamedResponse):
    """A streamed reply from such a server."""

    async def validate_chunks(self) -> AsyncIterator[ChatCompletionChunk]:
        async for chunk in super().validate_chunks():
            # xAI and Gemini bill reasoning, but leave it out of the completion's count.
            usage = chunk.usage
            if usage and usage.total_tokens and usage.prompt_tokens:
                usage.completion_tokens = max(usage.completion_tokens or 0, usage.total_tokens - usage.prompt_tokens)
            yield chunk

    def _map_usage(self, response: ChatCompletionChunk) -> RequestUsage:
        usage = super()._map_usage(response)
        # A gateway in front of OpenRouter passes on what it billed.
        cost = getattr(response.usage, "cost", None)
        if isinstance(cost, int | float):
            usage.cost = Decimal(str(cost))
        return usage


class ServerModel(OpenAIChatModel):
    """A model on an OpenAI-compatible server."""

    def __init__(self, name: str, client: AsyncOpenAI) -> None:
        host = str(urlsplit(str(client.base_url)).hostname)
        profile = OpenAIModelProfile(
            # Without this, a stream that closes in the middle of a tool call counts as complete.
            openai_chat_streaming_requires_finish_reason=True,
            # Some servers put the totals so far in every chunk, and the library would add them up.
            openai_chat_streaming_repeats_usage_totals=True,
            # Only so is an effort that the person chose sent.
            supports_thinking=True,
            # Several servers ignore the newer field.
            openai_chat_supports_max_completion_tokens=host.endswith((".openai.com", ".azure.com")),
        )
        super().__init__(name, provider=OpenAIProvider(openai_client=client), profile=profile)

    @property
    def streamed_response_cls(self) -> type[OpenAIStreamedResponse]:
        return _Stream
