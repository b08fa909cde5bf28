"""Google's generateContent API. Thoughts are counted beside the output, and there are no cache writes.

A call comes whole or not at all, so one that was cut is left out.
"""

import json

from msgspec.structs import replace

from sentinel_tui.agents.script import Call, Message, Request
from sentinel_tui.spend.usage import Usage
from tests.support.wire.answer import CONTENT_SENT, event, pieces, text_of

ERROR_STATUSES = {
    400: "INVALID_ARGUMENT",
    401: "UNAUTHENTICATED",
    403: "PERMISSION_DENIED",
    404: "NOT_FOUND",
    429: "RESOURCE_EXHAUSTED",
    503: "UNAVAILABLE",
}


def parse(body):
    messages = []
    for content in body["contents"]:
        parts = content.get("parts", ())
        text = text_of(parts)
        if content.get("role") == "model":
            calls = [part["functionCall"] for part in parts if "functionCall" in part]
            messages.append(Message("assistant", text, tuple(Call(c["name"], c.get("args", {})) for c in calls)))
            continue
        results = [part["functionResponse"]["response"] for part in parts if "functionResponse" in part]
        messages += [Message("tool", "\n".join(map(str, result.values()))) for result in results]
        if text:
            messages.append(Message("user", text))
    tools = tuple(f["name"] for tool in body.get("tools", ()) for f in tool.get("functionDeclarations", ()))
    system = text_of(body.get("systemInstruction", {}).get("parts"))
    return Request(system, tuple(messages), tools, body.get("generationConfig", {}).get("maxOutputTokens"))


def reported(answer, finished):
    usage = answer.usage
    if not finished:
        return Usage()
    return replace(usage, input=usage.prompt - usage.cache_read, cache_write=0, cache_write_1h=0)


def stream(answer):
    for part in [{"text": piece} for piece in pieces(answer.text)] + _calls(answer):
        yield event(_response(answer, [part]))
    yield CONTENT_SENT
    yield event(_last_response(answer, [{"text": ""}]))


def whole(answer):
    return _last_response(answer, ([{"text": answer.text}] if answer.text else []) + _calls(answer))


def error(status, message):
    return {"error": {"code": status, "message": message, "status": ERROR_STATUSES.get(status, "INTERNAL")}}


def _calls(answer):
    return [{"functionCall": {"name": c.tool, "args": json.loads(c.arguments)}} for c in answer.calls if c.whole]


def _response(answer, parts, **ending):
    candidate = {"index": 0, "content": {"role": "model", "parts": parts}, **ending}
    return {"candidates": [candidate], "modelVersion": answer.model, "responseId": answer.id}


def _last_response(answer, parts):
    usage = answer.usage
    return _response(answer, parts, finishReason="MAX_TOKENS" if answer.cut else "STOP") | {
        "usageMetadata": {
            "promptTokenCount": usage.prompt,
            "cachedContentTokenCount": usage.cache_read,
            "candidatesTokenCount": usage.output - usage.reasoning,
            "thoughtsTokenCount": usage.reasoning,
            "totalTokenCount": usage.total,
        }
    }
