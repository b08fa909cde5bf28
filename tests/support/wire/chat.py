"""OpenAI's Chat Completions API. Cached tokens are inside the prompt count, and reasoning is inside the output."""

import time

from msgspec.structs import replace

from sentinel_tui.agents.script import Call, Message, Request
from sentinel_tui.spend.usage import Usage
from tests.support.wire.answer import CONTENT_SENT, arguments_of, event, pieces, text_of

SYSTEM_ROLES = ("system", "developer")
ERROR_CODES = {401: "invalid_api_key", 404: "model_not_found", 429: "rate_limit_exceeded"}


def parse(body):
    system, messages = [], []
    for message in body["messages"]:
        text = text_of(message.get("content"))
        functions = [call["function"] for call in message.get("tool_calls") or ()]
        if message["role"] in SYSTEM_ROLES:
            system.append(text)
        else:
            calls = tuple(Call(function["name"], arguments_of(function["arguments"])) for function in functions)
            messages.append(Message(message["role"], text, calls))
    tools = tuple(tool["function"]["name"] for tool in body.get("tools") or ())
    return Request("\n".join(system), tuple(messages), tools, body.get("max_completion_tokens", body.get("max_tokens")))


def reported(answer, finished):
    usage = answer.usage
    if not (finished and answer.usage_wanted):
        return Usage()
    return replace(usage, cache_write=usage.cache_write + usage.cache_write_1h, cache_write_1h=0)


def stream(answer):
    head = _head(answer, "chat.completion.chunk")

    def chunk(delta, finish_reason=None):
        return event(head | {"choices": [{"index": 0, "delta": delta, "finish_reason": finish_reason}]})

    yield chunk({"role": "assistant", "content": ""})
    for piece in pieces(answer.text):
        yield chunk({"content": piece})
    for index, call in enumerate(answer.calls):
        yield chunk({"tool_calls": [{"index": index, **_tool_call(call, "")}]})
        for piece in pieces(call.arguments):
            yield chunk({"tool_calls": [{"index": index, "function": {"arguments": piece}}]})
    yield CONTENT_SENT
    yield chunk({}, _finish_reason(answer))
    if answer.usage_wanted:
        yield event(head | {"choices": [], "usage": usage_fields(answer.usage, "prompt", "completion")})
    yield "data: [DONE]\n\n"


def whole(answer):
    message = {"role": "assistant", "content": answer.text or None}
    if answer.calls:
        message["tool_calls"] = [_tool_call(call, call.arguments) for call in answer.calls]
    return _head(answer, "chat.completion") | {
        "choices": [{"index": 0, "message": message, "finish_reason": _finish_reason(answer)}],
        "usage": usage_fields(answer.usage, "prompt", "completion"),
    }


def error(status, message):
    kind = "server_error" if status >= 500 else "invalid_request_error"
    return {"error": {"message": message, "type": kind, "param": None, "code": ERROR_CODES.get(status)}}


def usage_fields(usage, sent, received):
    written = usage.cache_write + usage.cache_write_1h
    return {
        f"{sent}_tokens": usage.prompt,
        f"{sent}_tokens_details": {"cached_tokens": usage.cache_read, "cache_write_tokens": written},
        f"{received}_tokens": usage.output,
        f"{received}_tokens_details": {"reasoning_tokens": usage.reasoning},
        "total_tokens": usage.total,
    }


def _head(answer, kind):
    return {"id": f"chatcmpl-{answer.id}", "object": kind, "created": int(time.time()), "model": answer.model}


def _tool_call(call, arguments):
    return {"id": f"call_{call.id}", "type": "function", "function": {"name": call.tool, "arguments": arguments}}


def _finish_reason(answer):
    return "length" if answer.cut else "tool_calls" if answer.calls else "stop"
