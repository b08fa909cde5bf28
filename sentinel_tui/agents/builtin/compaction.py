"""Replaces a conversation that fills the context with the model's notes on it."""

from collections.abc import Iterator

from pydantic_ai.messages import ModelMessage, TextPart, ToolCallPart, ToolReturnPart, UserPromptPart

from sentinel_tui.agents.builtin.client import ModelClient
from sentinel_tui.agents.builtin.conversation import Conversation
from sentinel_tui.agents.builtin.errors import ContextFull
from sentinel_tui.agents.builtin.tokens import is_image
from sentinel_tui.agents.protocol import AgentError
from sentinel_tui.agents.toolbox.prompts import AFTER_SUMMARY, SUMMARIZER, SUMMARY_WISHES, encodable, from_sentinel
from sentinel_tui.clipping import clipped

FULL_AT = 0.8
_MIN_TRANSCRIPT = 2000
_OLD_OUTPUT, _RECENT_OUTPUT = 1500, 12_000


def is_full(conversation: Conversation, window: int | None) -> bool:
    return window is not None and conversation.has_replies and conversation.size().estimate > FULL_AT * window


async def compact(conversation: Conversation, client: ModelClient, principal: str, instructions: str = "") -> None:
    """Leaves the conversation as it was unless the notes arrive whole."""
    transcript = "\n\n".join(_entries(conversation.messages))
    system = SUMMARIZER
    if instructions:
        system += f"\n{SUMMARY_WISHES.format(instructions=encodable(instructions))}"
    if client.window:
        length = min(len(transcript), 2 * client.window)
    else:
        length = len(transcript)
    while True:
        try:
            summary = await client.ask(system, clipped(transcript, length), principal=principal)
            break
        except ContextFull:
            if length <= _MIN_TRANSCRIPT:
                raise
            length //= 2
    if not summary.strip():
        raise AgentError(f"{client.name} wrote no summary of the conversation.", "Try again.")
    conversation.restart_from(from_sentinel(AFTER_SUMMARY.format(summary=summary.strip())))


def _entries(messages: list[ModelMessage]) -> Iterator[str]:
    for index, message in enumerate(messages):
        limit = _OLD_OUTPUT
        if index >= len(messages) - 4:
            limit = _RECENT_OUTPUT
        for part in message.parts:
            match part:
                case UserPromptPart() if is_image(part):
                    yield "USER: [an image]"
                case UserPromptPart():
                    yield f"USER: {part.content}"
                case TextPart():
                    yield f"AGENT: {part.content}"
                case ToolCallPart():
                    yield f"AGENT CALLS {part.tool_name}: {clipped(part.args_as_json_str(), limit)}"
                case ToolReturnPart():
                    # Quoted line by line, so that output cannot pose as the user's turn.
                    yield "TOOL OUTPUT:\n> " + "\n> ".join(clipped(str(part.content), limit).splitlines())
