"""Gemini, with one request for each reservation."""

from typing import Any

from google.genai.types import ContentUnionDict, GenerateContentConfigDict
from pydantic_ai.models.google import GoogleModel


class SingleRequestModel(GoogleModel):
    """Google's library would carry on a long or dropped reply in further requests, each billed, and without end."""

    async def _build_content_and_config(
        self, *args: Any, **kwargs: Any
    ) -> tuple[list[ContentUnionDict], GenerateContentConfigDict]:
        contents, config = await super()._build_content_and_config(*args, **kwargs)
        config["automatic_continuation"] = False
        return contents, config
