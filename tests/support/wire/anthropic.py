"""Anthropic's Messages API. Its three input counts do not overlap."""

from msgspec.structs import replace

from sentinel_tui.agents.script import Call, Message, Request
from tests.support.wire.answer import CONTENT_SENT, arguments_of, event, pieces, text_of

ERROR_TYPES = {
    400: "invalid_request_error",
    401: "authentication_error",
    403: "permission_error",
    404: "not_found_error",
    413: "request_too_large",
    429: "rate_limit_error",
    529: "overloaded_error",
}


def parse(body):
    messages = []
    for message in body["messages"]:
        text = text_of(message["content"])
        blocks = [] if isinstance(message["content"], str) else message["content"]
        if message["role"] == "assistant":
            calls = tuple(Call(block["name"], block["input"]) for block in blocks if block["type"] == "tool_use")
            messages.append(Message("assistant", text, calls))
            continue
        messages += [Message("tool", text_of(b.get("content"))) for b in blocks if b["type"] == "tool_result"]
        if text:
            messages.append(Message("user", text))
    tools = tuple(tool["name"] for tool in body.get("tools", ()))
    return Request(text_of(body.get("system")), tuple(messages), tools, body.get("max_tokens"))


def reported(answer, finished):
    return answer.usage if finished else replace(answer.usage, output=1, reasoning=0)


def stream(answer):
    def named(kind, **fields):
        return event({"type": kind, **fields}, named=True)

    opening = {"content": [], "stop_reason": None, "usage": _usage(reported(answer, finished=False))}
    yield named("message_start", message=whole(answer) | opening)
    yield named("ping")
    blocks = [({"type": "text", "text": ""}, "text_delta", "text", answer.text)] if answer.text else []
    blocks += [(_tool_use(call, {}), "input_json_delta", "partial_json", call.arguments) for call in answer.calls]
    for index, (block, kind, field, content) in enumerate(blocks):
        if index:
            yield named("content_block_stop", index=index - 1)
        yield named("content_block_start", index=index, content_block=block)
        for piece in pieces(content):
            yield named("content_block_delta", index=index, delta={"type": kind, field: piece})
    yield CONTENT_SENT
    if blocks:
        yield named("content_block_stop", index=len(blocks) - 1)
    usage = _usage(answer.usage)
    del usage["cache_creation"]  # The split by lifetime comes only at the start.
    yield named("message_delta", delta={"stop_reason": _stop_reason(answer), "stop_sequence": None}, usage=usage)
    yield named("message_stop")


def whole(answer):
    content = [{"type": "text", "text": answer.text}] if answer.text else []
    content += [_tool_use(call, arguments_of(call.arguments) if call.whole else {}) for call in answer.calls]
    return {
        "id": f"msg_{answer.id}",
        "type": "message",
        "role": "assistant",
        "model": answer.model,
        "content": content,
        "stop_reason": _stop_reason(answer),
        "stop_sequence": None,
        "usage": _usage(answer.usage),
    }


def error(status, message):
    return {"type": "error", "error": {"type": ERROR_TYPES.get(status, "api_error"), "message": message}}


def _tool_use(call, arguments):
    return {"type": "tool_use", "id": f"toolu_{call.id}", "name": call.tool, "input": arguments}


def _stop_reason(answer):
    return "max_tokens" if answer.cut else "tool_use" if answer.calls else "end_turn"


def _usage(usage):
    return {
        "input_tokens": usage.input,
        "cache_read_input_tokens": usage.cache_read,
        "cache_creation_input_tokens": usage.cache_write + usage.cache_write_1h,
        "cache_creation": {
            "ephemeral_5m_input_tokens": usage.cache_write,
            "ephemeral_1h_input_tokens": usage.cache_write_1h,
        },
        "output_tokens": usage.output,
        "output_tokens_details": {"thinking_tokens": usage.reasoning},
    }
